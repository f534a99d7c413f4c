// The Schema tab: each table and view, with its columns, keys, indexes and triggers.
import { fill, h } from "../lib/dom.js";
import { objectLink } from "../lib/links.js";
import { head, pill, problem, table as grid } from "../lib/parts.js";
import { kindTag, noTables } from "./tables.js";

/**
 * @import { Child } from "../lib/dom.js"
 * @import { Column, ForeignKey, Index, Table } from "../sql/schema.js"
 */

/** @param {Column} column */
const columnRow = (column) =>
  h("tr", {},
    h("th", { scope: "row", class: "mono" }, column.name),
    h("td", { class: "mono" }, column.type),
    h("td", {}, column.key > 0 && pill("good", "primary key"), " ", column.required && pill("idle", "not null"), " ", column.generated && pill("idle", "generated")),
    h("td", { class: "mono prose" }, column.initial),
  );

/** @param {ForeignKey} key */
function foreignKey(key) {
  const actions = [["update", key.onUpdate], ["delete", key.onDelete]].filter(([, action]) => action !== "NO ACTION").map(([event, action]) => `on ${event} ${action.toLowerCase()}`);
  return h("li", {}, h("code", {}, `${key.from.join(", ")} → ${key.table}${key.to.length > 0 ? ` (${key.to.join(", ")})` : ""}`), " ", h("small", {}, actions.join(", ")));
}

/** @param {Child[]} summary @param {string} sql */
const withSQL = (summary, sql) => (sql ? h("details", {}, h("summary", {}, ...summary), h("pre", { class: "shown" }, sql)) : h("div", {}, ...summary));

/** @param {Index} index */
const indexItem = (index) =>
  h("li", {}, withSQL([h("code", {}, `${index.sql ? index.name : "from a constraint"} (${index.columns.join(", ")})`), " ", index.unique && pill("idle", "unique")], index.sql));

/** @param {string} title @param {Child[]} items */
const part = (title, items) => items.length > 0 && h("div", { class: "part" }, h("h3", {}, title), h("ul", { "aria-label": title }, ...items));

/** @param {Table} table @param {string} rows the address of its rows */
const tableCard = (table, rows) =>
  h("section", { class: "card", "aria-label": table.name },
    h("header", {}, h("h2", { class: "name" }, table.name, " ", kindTag(table)), h("a", { href: rows }, "Show rows")),
    h("div", {}, table.error ? problem(table.error) : grid(`Columns of ${table.name}`, ["Column", "Type", "Constraints", "Default"].map(head), table.columns.map(columnRow))),
    part("Foreign keys", table.foreignKeys.map(foreignKey)),
    part("Indexes", table.indexes.map(indexItem)),
    part("Triggers", table.triggers.map((trigger) => h("li", {}, withSQL([h("code", {}, trigger.name)], trigger.sql)))),
    h("div", { class: "part" }, withSQL(["Definition"], table.sql)),
  );

/** @param {import("./database.js").Database} database @returns {import("./page.js").Panel} */
export function schemaTab(database) {
  const element = h("div", { class: "stack schema" });
  /** @type {unknown} */
  let drawn;

  function update() {
    database.follow();
    if (drawn === (database.error ?? database.tables)) return;
    drawn = database.error ?? database.tables;
    const instead = noTables(database);
    const tables = database.tables ?? [];
    const cards = tables.map((table) => tableCard(table, objectLink(database.subject.name, "data", { table: table.name, at: database.at })));
    fill(element, ...(instead ? [h("section", { class: "card" }, h("div", {}, instead))] : cards));
  }

  return { element, update };
}
