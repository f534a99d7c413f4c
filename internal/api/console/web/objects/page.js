// The list of objects, from the catalog. It follows them as they change.
import { nodeName } from "../cluster/watch.js";
import { nodeURL, poll, turns } from "../lib/api.js";
import { textInput } from "../lib/dialog.js";
import { h, patch } from "../lib/dom.js";
import { bytes, count, millis } from "../lib/format.js";
import { link, objectLink, pageNumber, remember } from "../lib/links.js";
import { pager } from "../lib/pager.js";
import { ago, button, empty, numberCell, objectName, pill, problem, sortHead, table } from "../lib/parts.js";
import { importButton } from "../object/import.js";
import { readTable } from "../sql/plain.js";
import { spell, text } from "../sql/values.js";
import { createObject } from "./create.js";

/** @typedef {Record<string, string>} Entry a row of the catalog, in which NULL is empty */

const pageSize = 20;
const typingPauseMs = 150;
const pauseMs = 2000;

/** @type {Record<string, [import("../lib/parts.js").Tone, string]>} */
const states = { resident: ["good", "Awake"], sealed: ["idle", "Asleep"], orphan: ["bad", "No owner"], damaged: ["bad", "Damaged"], unreadable: ["bad", "Unreadable"] };

/** @param {(n: number) => string} format */
const figure = (format) => (/** @type {string} */ value) => (value ? format(Number(value)) : "–");

/** Each is a column of the catalog. Those with `show` are figures, whose largest come first. @type {{key: string, title: string, show?: (value: string) => import("../lib/dom.js").Child}[]} */
const columns = [
  { key: "name", title: "Name" },
  { key: "state", title: "State" },
  { key: "owner", title: "Owner" },
  { key: "size_bytes", title: "Size", show: figure(bytes) },
  { key: "calls", title: "Calls", show: figure(count) },
  { key: "rows_written", title: "Rows written", show: figure(count) },
  { key: "pages_read", title: "Pages read", show: figure(count) },
  { key: "run_seconds", title: "Time in SQL", show: figure((seconds) => millis(1000 * seconds)) },
  { key: "last_write_at", title: "Last write", show: (time) => ago(`${time.replace(" ", "T")}Z`) },
];

/** @param {Entry} entry */
const row = (entry) =>
  h("tr", { "data-name": entry.name },
    h("th", { scope: "row" }, objectName(entry.name), ...Object.entries(JSON.parse(entry.labels || "{}")).map(([key, value]) => h("span", { class: "mark" }, `${key}=${value}`))),
    h("td", {}, pill(...(states[entry.state] ?? ["idle", entry.state])), " ", entry.migration_error && pill("bad", "Migration failed")),
    h("td", {}, entry.owner ? nodeName(entry.owner) : "–"),
    ...columns.map(({ key, show }) => show && numberCell(show(entry[key]))),
  );

/** @param {string} prefix @param {boolean} paged */
function nothing(prefix, paged) {
  if (paged) return empty("There are no objects on this page");
  if (prefix) return empty(`No name begins with “${prefix}”`, h("p", {}, h("a", { href: objectLink(prefix) }, `Open ${prefix}`), " to restore it, if it was deleted."));
  const command = `covey sql --url ${nodeURL} hello "CREATE TABLE notes (body TEXT)"`;
  return empty("No objects yet", h("p", {}, "The first call to a name creates its database. Press New, drop a SQLite file here, or try:"), h("pre", {}, command));
}

/** @param {string} sql @param {string[]} args @param {AbortSignal} signal @returns {Promise<Entry[]>} */
async function catalog(sql, args, signal) {
  const result = await readTable("catalog", { sql, args: args.map(text) }, { signal });
  return result.rows.map((values) => Object.fromEntries(values.map((value, i) => [result.columns[i], spell(value)])));
}

/** @param {AbortSignal} signal @param {URLSearchParams} place */
export function objectsPage(signal, place) {
  let sort = columns.find((column) => column.key === place.get("sort")) ?? columns[0];
  let [reversed, page, timer] = [place.has("reversed"), pageNumber(place), 0];
  const nextTurn = turns(signal);
  const search = textInput({ type: "search", id: "search", placeholder: "Names that begin with…", "aria-label": "Search by the beginning of a name", value: place.get("prefix") ?? "", oninput: typed });
  const list = h("div", { class: "objects live" }, empty("Reading the catalog…", h("p", {}, "The first look reads every object's manifest, which takes a while if there are many.")));
  const [totals, pages] = [h("span", { class: "muted" }), pager(pageSize, "object", (to) => ((page = to), load()))];
  const prefix = () => search.value.trim().toLowerCase();
  const descending = () => Boolean(sort.show) !== reversed;
  const matching = "FROM objects WHERE name >= ?1 AND name < ?1 || char(1114111)";

  function typed() {
    clearTimeout(timer);
    timer = setTimeout(() => ((page = 1), load()), typingPauseMs);
  }

  /** @param {typeof sort} column */
  function sortBy(column) {
    [sort, reversed, page] = [column, column === sort && !reversed, 1];
    load();
  }

  /** @param {Entry[]} answer the totals are in each row, and in one with no name if the page is empty @param {string} asked */
  function show(answer, asked) {
    const [entries, total] = [answer.filter((entry) => entry.name), Number(answer[0].total)];
    const heads = columns.map((column) => sortHead(column.title, column === sort && (descending() ? "descending" : "ascending"), Boolean(column.show), () => sortBy(column)));
    patch(list, entries.length > 0 ? table("Objects", heads, entries.map(row)) : nothing(asked, total > 0));
    patch(totals, total > 0 && `${bytes(Number(answer[0].total_bytes))} in all`);
    pages.show(page, entries.length, total);
  }

  function load() {
    if (signal.aborted) return;
    const [turn, asked] = [nextTurn(), prefix()];
    remember(link("objects", { prefix: search.value.trim(), sort: sort !== columns[0] && sort.key, reversed: reversed && "true", page: page > 1 && page }));
    const order = `ORDER BY ${sort.key} ${descending() ? "DESC" : "ASC"} NULLS LAST, name`;
    const sql = `SELECT * FROM (SELECT count(*) AS total, total(size_bytes) AS total_bytes ${matching})
      LEFT JOIN (SELECT * ${matching} ${order} LIMIT ${pageSize} OFFSET ${(page - 1) * pageSize}) ${order}`;
    poll(pauseMs, turn, () => catalog(sql, [asked], turn).then((answer) => turn.aborted || show(answer, asked), (error) => turn.aborted || patch(list, problem(error))));
  }

  // An address from the first release names the last object of the page before.
  const after = place.get("after");
  const located = after && catalog(`SELECT count(*) AS n ${matching} AND name <= ?2`, [prefix(), after], signal).then(([{ n }]) => (page = Math.floor(Number(n) / pageSize) + 1));
  if (located) located.then(load, load);
  else load();

  return [
    h("div", { class: "title" }, h("h1", {}, "Objects"), h("div", { class: "buttons actions" }, importButton(signal), button("New", () => createObject(prefix()), { class: "primary" }))),
    h("section", { class: "card" }, h("header", {}, h("label", { class: "search" }, search, h("kbd", { "aria-hidden": "true" }, "/")), totals), list, pages.element),
  ];
}
