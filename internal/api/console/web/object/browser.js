// One table's rows, a page at a time, sorted and filtered.
import { isPassing, turns } from "../lib/api.js";
import { textInput } from "../lib/dialog.js";
import { fill, h, patch } from "../lib/dom.js";
import { objectLink, pageNumber, remember } from "../lib/links.js";
import { pager } from "../lib/pager.js";
import { button, empty, problem, sortHead } from "../lib/parts.js";
import { cell, holdsNumbers, visible } from "../sql/cells.js";
import { allRows, countRows, isEditable, pageOfRows, pageRow } from "../sql/rows.js";
import { saveButtons } from "../sql/save.js";
import { one } from "../sql/source.js";
import { spell } from "../sql/values.js";
import { addRow, editRow, removeRow } from "./row-form.js";
import { kindTag } from "./tables.js";

/** @import { Row, View } from "../sql/rows.js" */

const pageSize = 100;
const typingPauseMs = 250;
const filterKey = "where.";
const filterHelp = "A filter takes part of a text, or a comparison such as >5, =Oslo, !=0, null or !=null.";

/** @param {import("./database.js").Database} database @param {import("../sql/schema.js").Table} table @param {URLSearchParams} place @param {AbortSignal} signal */
export function browser(database, table, place, signal) {
  const { source, subject } = database;
  /** @type {View} */
  const view = {
    sort: place.get("sort") ?? "",
    descending: place.has("descending"),
    filters: new Map([...place].filter(([key]) => key.startsWith(filterKey)).map(([key, value]) => [key.slice(filterKey.length), value])),
  };
  let [page, stamp, timer, opening, retry] = [pageNumber(place), "", 0, false, false];
  const nextTurn = turns(signal);
  const editable = !database.at && isEditable(table);
  const context = { database, table, changed: () => void subject.look().then(load) };

  const [notice, stale, nothing, body] = [h("div", { role: "alert" }), h("span", { role: "status" }), h("div"), h("tbody")];
  const heads = table.columns.map((column) => sortHead(visible(column.name), false, false, () => sortBy(column.name)));
  const filters = table.columns.map((column) =>
    h("td", {}, textInput({ "aria-label": `Filter ${column.name}`, placeholder: "Filter", title: filterHelp, value: view.filters.get(column.name), oninput: (event) => filter(column.name, event.target.value) })),
  );
  const pages = pager(pageSize, "row", (to) => ((page = to), load()));
  const scroller = h("div", { class: "scroll" },
    h("table", { "aria-label": `Rows of ${table.name}` }, h("thead", {}, h("tr", {}, editable && h("td"), ...heads), h("tr", { class: "filters" }, editable && h("td"), ...filters)), body),
  );

  /** Up, then down, then by the key again. @param {string} name */
  function sortBy(name) {
    const again = view.sort === name;
    [view.sort, view.descending, page] = [again && view.descending ? "" : name, again && !view.descending, 1];
    load();
  }

  /** @param {string} name @param {string} typed */
  function filter(name, typed) {
    view.filters.set(name, typed);
    page = 1;
    scroller.ariaBusy = "true";
    clearTimeout(timer);
    timer = setTimeout(load, typingPauseMs);
  }

  /** @param {typeof editRow} form @param {Row} row */
  async function open(form, row) {
    if (opening) return;
    opening = true;
    await form(context, row).catch((error) => load().then(() => fill(notice, problem(error))));
    opening = false;
  }

  /** @param {Row} row */
  const line = (row) =>
    h("tr", {},
      editable && h("td", { class: "actions" }, button("Edit", () => open(editRow, row), { class: "link" }), button("Delete", () => open(removeRow, row), { class: "link" })),
      ...row.values.map((value, i) => cell(value, row.sizes[i])),
    );

  /** @param {Row[]} rows */
  function draw(rows) {
    heads.forEach((th, i) => {
      th.ariaSort = table.columns[i].name !== view.sort ? null : view.descending ? "descending" : "ascending";
      th.classList.toggle("number", holdsNumbers(rows.map((row) => row.values), i));
    });
    const filtering = [...view.filters.values()].some((typed) => typed.trim());
    const buttons = () => [...body.querySelectorAll("button")];
    const focused = buttons().findIndex((element) => element === document.activeElement);
    fill(body, ...rows.map(line));
    if (focused >= 0) (buttons()[focused] ?? buttons().at(-1))?.focus();
    fill(nothing, rows.length === 0 && (page > 1 ? empty("There are no rows on this page") : filtering ? empty("No row matches", h("p", {}, filterHelp)) : empty("No rows yet")));
    fill(notice);
  }

  const where = () => ({ table: table.name, at: database.at, sort: view.sort, descending: view.descending && "true", page: page > 1 && page, ...Object.fromEntries([...view.filters].map(([name, typed]) => [filterKey + name, typed])) });

  async function load() {
    if (signal.aborted) return;
    const turn = nextTurn();
    if (element.isConnected) remember(objectLink(subject.name, "data", where()));
    [stamp, retry, scroller.ariaBusy] = [database.stamp, false, "true"];
    update();
    try {
      // Counting a large table takes longer than reading a page of it.
      const total = one(source, countRows(table, view), { signal: turn }).then((result) => Number(spell(result.rows[0][0])), (error) => `not counted: ${error.message}`);
      const { rows } = await one(source, pageOfRows(table, view, page, pageSize), { signal: turn });
      if (turn.aborted) return;
      draw(rows.map((fields) => pageRow(table, fields)));
      pages.show(page, rows.length, "counting…");
      scroller.ariaBusy = "false";
      const counted = await total;
      if (!turn.aborted) pages.show(page, rows.length, counted);
    } catch (error) {
      if (turn.aborted) return;
      retry = isPassing(error);
      fill(body);
      fill(nothing);
      fill(notice, problem(error));
      pages.show(page, 0, "not read");
      scroller.ariaBusy = "false";
    }
  }

  /** Rows that moved with every write could not be read, or clicked, so they are only marked. */
  function update() {
    patch(stale, stamp !== database.stamp && h("span", { class: "pill warn" }, "May be out of date"));
    if (retry) load();
  }

  const element = h("div", { class: "browser" },
    h("div", { class: "toolbar" },
      h("h2", { class: "name" }, table.name, " ", kindTag(table)), stale,
      saveButtons(`${subject.name}-${table.name}`, async (maxRows) => one(source, allRows(table, view), { maxRows, signal })),
      button("Refresh", load, { class: "small" }), editable && button("Add row", () => addRow(context), { class: "small primary" }),
    ),
    notice, h("div", { class: "grid" }, scroller), nothing, pages.element,
  );
  return { element, load, update };
}
