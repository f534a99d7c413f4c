// The list of an object's tables, beside a tab's content.
import { fill, h } from "../lib/dom.js";
import { objectLink } from "../lib/links.js";
import { empty, problem } from "../lib/parts.js";

/**
 * @import { Child } from "../lib/dom.js"
 * @import { Table } from "../sql/schema.js"
 * @import { Database } from "./database.js"
 */

const maxOpenTables = 4;

/** @param {Table} table */
export const kindTag = (table) => table.kind !== "table" && h("small", {}, table.kind);

/** What stands in for the tables while there are none to show. @param {Database} database */
export function noTables({ tables, error, at, subject }) {
  if (error) return problem(error);
  if (!tables) return empty("Reading the schema…");
  return tables.length === 0 && empty("No tables yet", !at && h("p", {}, "Run ", h("a", { href: objectLink(subject.name, "sql") }, "CREATE TABLE"), ", or drop a CSV file here."));
}

/** @param {Database} database */
export function tableTree(database) {
  const list = h("div", { class: "tables" });
  /** @type {unknown} */
  let drawn;
  /** Which the user has opened or closed. @type {Map<string, boolean>} */
  const opened = new Map();

  /** @param {Table} table @param {number} all @returns {Child} */
  const branch = (table, all) =>
    h("details", { open: opened.get(table.name) ?? all <= maxOpenTables, ontoggle: (event) => opened.set(table.name, event.target.open) },
      h("summary", {}, table.name, kindTag(table)),
      h("ul", {}, ...table.columns.map((column) => h("li", {}, h("span", {}, column.name), h("small", {}, [column.type.toLowerCase(), column.key && "key"].filter(Boolean).join(" · "))))),
      h("a", { href: objectLink(database.subject.name, "data", { table: table.name, at: database.at }), "aria-label": `Show rows of ${table.name}` }, "Show rows"),
    );

  function draw() {
    if (drawn === (database.error ?? database.tables)) return;
    drawn = database.error ?? database.tables;
    const tables = database.tables ?? [];
    const instead = noTables(database);
    fill(list, ...(instead ? [instead] : tables.map((table) => branch(table, tables.length))));
  }

  return { element: h("aside", { class: "side", "aria-label": "Tables" }, list), draw };
}
