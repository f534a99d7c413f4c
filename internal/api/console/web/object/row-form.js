// The forms that add, edit and delete a row.
import { ApiError, hasCode } from "../lib/api.js";
import { ask } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { objectLink } from "../lib/links.js";
import { shown } from "../sql/cells.js";
import { deleteRow, findRow, insertRow, isExact, updateRow, wholeRow } from "../sql/rows.js";
import { one } from "../sql/source.js";
import { spell } from "../sql/values.js";
import { valueFields } from "./row-fields.js";

/**
 * @import { Table } from "../sql/schema.js"
 * @import { Row } from "../sql/rows.js"
 * @import { Statement } from "../sql/source.js"
 * @typedef {{database: import("./database.js").Database, table: Table, changed: () => void}} Context
 */

/**
 * In a transaction, so that a trigger which fails leaves nothing behind.
 * @param {Context} context @param {Statement} statement @param {string} done @param {{find?: Statement, key?: string}} how find is for its row
 * @returns {Promise<import("../lib/outcomes.js").Report>}
 */
async function write({ database, table, changed }, statement, done, { find = { sql: "SELECT 1" }, key }) {
  const { results } = await database.source.run([{ sql: "BEGIN IMMEDIATE" }, find, statement, { sql: "COMMIT" }], { key }).finally(changed);
  const { error } = results[results.length - 1];
  if (error) throw error;
  if (results[1].rows.length === 0) throw new ApiError("NOT_CHANGED", "Nothing was changed: the row has changed or gone since it was read. Close this, and look again.");
  if (results[2].changed === 0) return { tone: "warn", text: `A trigger or a conflict clause of ${table.name} passed the row over. Whatever else its triggers did is saved.` };
  return { tone: "good", text: `${done} ${table.name}, in ${database.subject.name}.` };
}

/** @param {Context} context */
const linkTo = ({ database, table }) => ({ href: objectLink(database.subject.name, "data", { table: table.name }), label: "Show rows" });

/** A page may be old, and has only the beginning of long values. @param {Context} context @param {Row} row */
async function reread({ database, table }, row) {
  const [values] = (await one(database.source, wholeRow(table, row.key), { signal: database.subject.signal })).rows;
  if (!values) throw new ApiError("NOT_FOUND", row.key.every(isExact) ? "That row is gone." : "That row's key is not UTF-8, so only SQL can change it.");
  const differs = values.some((value, i) => !row.sizes[i] && (value.type !== row.values[i].type || spell(value) !== spell(row.values[i])));
  return { values, notice: differs && h("p", { class: "note warn" }, "This row has changed since the page was read, and may be another one. These are its values now.") };
}

/** Says what a deletion does to the rows of other tables, however far it cascades. @param {Table} table @param {Table[]} tables */
function consequences(table, tables) {
  const [losing, altered] = [new Set(), new Set()];
  const reached = new Set([table.name.toLowerCase()]);
  for (const parent of reached) {
    for (const { name, foreignKeys } of tables) {
      for (const { onDelete } of foreignKeys.filter((key) => key.table.toLowerCase() === parent)) {
        if (onDelete.startsWith("SET")) altered.add(name);
        if (onDelete !== "CASCADE") continue;
        losing.add(name);
        reached.add(name.toLowerCase());
      }
    }
  }
  return [
    losing.size > 0 && `Rows that depend on it are deleted too, in ${[...losing].join(", ")}.`,
    altered.size > 0 && `Rows that refer to it are changed, in ${[...altered].join(", ")}.`,
    table.triggers.length > 0 && "The table has triggers, which may do more.",
  ].filter(Boolean).join(" ");
}

/** Says which other tables follow a change of this one's keys. @param {Table} table @param {Table[]} tables */
function followers(table, tables) {
  const names = tables.filter(({ foreignKeys }) => foreignKeys.some((key) => key.table.toLowerCase() === table.name.toLowerCase() && /^(SET|CASCADE)/.test(key.onUpdate))).map(({ name }) => name);
  return names.length > 0 && h("p", { class: "note warn" }, `If you change a key that other rows refer to, those are changed too, in ${names.join(", ")}.`);
}

/** @param {Context} context */
export function addRow(context) {
  const { body, read } = valueFields(context.table);
  let [key, inDoubt] = ["", false];
  ask({
    title: `Add a row to ${context.table.name}`, verb: "Add", wide: true, body, link: linkTo(context),
    async submit() {
      // After a lost answer the key stays, so that another try adds no second row.
      if (!inDoubt) key = crypto.getRandomValues(new Uint32Array(4)).join("-");
      return write(context, insertRow(context.table, read()), "Added a row to", { key }).catch((error) => {
        inDoubt ||= hasCode(error, "OUTCOME_UNKNOWN");
        throw hasCode(error, "IDEMPOTENCY_KEY_REUSED") ? new ApiError("NOT_CHANGED", "An earlier try has run, with other values. Close this, and look at the rows.") : error;
      });
    },
  });
}

/** @param {Context} context @param {Row} row */
export async function editRow(context, row) {
  const [{ table, database }, { values, notice }] = [context, await reread(context, row)];
  const { body, read } = valueFields(table, values);
  ask({
    title: `Edit a row of ${table.name}`, verb: "Save", wide: true, body: [notice, ...body, followers(table, database.tables ?? [])], link: linkTo(context),
    async submit() {
      const changes = read();
      if (changes.size === 0) return { tone: "good", text: "The row was left as it was." };
      return write(context, updateRow(table, row.key, values, changes), "Saved a row of", { find: findRow(table, row.key, values) });
    },
  });
}

/** @param {Context} context @param {Row} row */
export async function removeRow(context, row) {
  const [{ table, database }, { values, notice }] = [context, await reread(context, row)];
  const further = consequences(table, database.tables ?? []);
  ask({
    title: `Delete a row of ${table.name}`, verb: "Delete", danger: true, wide: true, link: linkTo(context),
    body: [
      notice,
      h("div", { class: "entries" }, ...table.columns.map((column, i) => h("div", { class: "entry" }, h("span", { class: "name" }, column.name), h("div", { class: "mono" }, shown(values[i]))))),
      further && h("p", { class: "note warn" }, further),
    ],
    submit: () => write(context, deleteRow(table, row.key, values), "Deleted a row of", { find: findRow(table, row.key, values) }),
  });
}
