// The Data tab: the tables, and the rows of the one that is picked.
import { turns } from "../lib/api.js";
import { fill, h, patch } from "../lib/dom.js";
import { objectLink } from "../lib/links.js";
import { empty, problem } from "../lib/parts.js";
import { browser } from "./browser.js";
import { kindTag, noTables } from "./tables.js";

/** @param {import("./database.js").Database} database @returns {import("./page.js").Panel} */
export function dataTab(database) {
  const [list, content] = [h("ul", { class: "tables picks" }), h("div")];
  const nextTurn = turns(database.subject.signal);
  /** @type {ReturnType<typeof browser> | null} */
  let rows = null;
  /** @type {unknown} */
  let drawn;

  function show() {
    drawn = database.error ?? database.tables;
    // The browser keeps its sort, filters and page in the address, so they outlast a change of schema.
    const place = new URLSearchParams(location.hash.split("?")[1]);
    const [signal, wanted] = [nextTurn(), place.get("table")];
    const tables = database.tables ?? [];
    const table = wanted === null ? tables.at(0) : tables.find((t) => t.name === wanted);
    patch(list, ...tables.map((t) =>
      h("li", {}, h("a", { href: objectLink(database.subject.name, "data", { table: t.name, at: database.at }), "aria-current": t === table && "true" }, t.name, kindTag(t))),
    ));
    const instead = noTables(database) || (table?.error && problem(table.error));
    rows = table && !instead ? browser(database, table, place, signal) : null;
    fill(content, rows?.element ?? (instead || empty(`There is no table “${wanted}”`)));
    rows?.load();
  }

  function update() {
    database.follow();
    if (drawn !== (database.error ?? database.tables)) show();
    rows?.update();
  }

  return { element: h("section", { class: "card split", "aria-label": "Data" }, h("aside", { class: "side", "aria-label": "Tables" }, list), content), update, show };
}
