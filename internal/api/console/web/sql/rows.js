// The statements behind the table browser. Names are quoted, and values are always arguments.
import { quoteName } from "./text.js";
import { number, text } from "./values.js";

/**
 * @import { Value } from "../lib/types.js"
 * @import { Column, Table } from "./schema.js"
 * @import { Statement } from "./source.js"
 * @typedef {{sort: string, descending: boolean, filters: Map<string, string>}} View
 * @typedef {{sql: string, args: Value[]}} Clause
 * @typedef {{key: Value[], values: Value[], sizes: (number | undefined)[]}} Row a size is that of a value which was cut short
 */

/** A page reads only the beginning of a longer value. */
const longBytes = 4096;

/** By SQLite's rules for a declared type. @param {Column} column */
export function affinity({ type }) {
  if (/INT/i.test(type)) return "integer";
  if (/CHAR|CLOB|TEXT/i.test(type)) return "text";
  if (/BLOB/i.test(type)) return "blob";
  return /REAL|FLOA|DOUB/i.test(type) ? "real" : "any";
}

/** SQLite puts every number before every text, so to order one by the other would pass all rows or none. @param {Column} column @param {string} operand */
function checkOrdered(column, operand) {
  if (["integer", "real"].includes(affinity(column)) && !number(operand)) throw new Error(`${column.name}: “${operand}” is no number. Write it as in 1234.5, or put text in quotes.`);
  if (/DATE|TIME/i.test(column.type) && affinity(column) === "any" && /^\d{4}$/.test(operand)) throw new Error(`${column.name}: “${operand}” would be compared as a number. Give a date, as in ${operand}-01-01.`);
}

/** @param {Column} column @param {string} typed @returns {Clause} */
function condition(column, typed) {
  const name = quoteName(column.name);
  const [, operator, operand] = /^(<=|>=|!=|<>|=|<|>)?\s*(.*)$/s.exec(typed.trim().replace(/^==/, "=")) ?? [];
  const negated = operator === "!=" || operator === "<>";
  if (operand.toLowerCase() === "null" && (!operator || operator === "=" || negated)) return { sql: `${name} IS ${negated ? "NOT " : ""}NULL`, args: [] };
  const quoted = /^'(.*)'$/s.exec(operand)?.[1];
  if (operator && operator !== "=" && !negated && operand && quoted === undefined) checkOrdered(column, operand);
  const value = quoted !== undefined ? text(quoted) : (affinity(column) !== "text" && number(operand)) || text(operand);
  if (operator) return { sql: `${name} ${negated ? "IS NOT" : operator} ?`, args: [value] };
  if (value.type !== "text" && ["integer", "real"].includes(affinity(column))) return { sql: `${name} = ?`, args: [value] };
  return { sql: `${name} LIKE ? ESCAPE '\\'`, args: [text(`%${(quoted ?? operand).replace(/[\\%_]/g, "\\$&")}%`)] };
}

/** @param {Table} table @param {Clause[]} conditions @returns {Clause} */
const from = (table, conditions) => ({
  sql: `FROM ${quoteName(table.name)}${conditions.length > 0 ? ` WHERE ${conditions.map((c) => c.sql).join(" AND ")}` : ""}`,
  args: conditions.flatMap((c) => c.args),
});

/** @param {Table} table @param {View} view */
const filtered = (table, { filters }) =>
  from(table, table.columns.flatMap((column) => (filters.get(column.name)?.trim() ? [condition(column, filters.get(column.name) ?? "")] : [])));

/** The key breaks ties, so that no row is on two pages. @param {Table} table @param {View} view @param {string[]} fields @param {string} [limit] @returns {Statement} */
function select(table, view, fields, limit = "") {
  const sorted = table.columns.some((column) => column.name === view.sort);
  const terms = [...(sorted ? [quoteName(view.sort)] : []), ...table.key].map((term) => `${term}${sorted && view.descending ? " DESC" : ""}`);
  const { sql, args } = filtered(table, view);
  return { sql: `SELECT ${fields.join(", ")} ${sql}${terms.length > 0 ? ` ORDER BY ${terms.join(", ")}` : ""}${limit}`, args };
}

/** @param {Table} table */
const names = (table) => table.columns.map((column) => quoteName(column.name));

/** @param {Table} table @param {View} view */
export const allRows = (table, view) => select(table, view, names(table));

/** @param {Table} table @param {View} view @returns {Statement} */
export function countRows(table, view) {
  const { sql, args } = filtered(table, view);
  return { sql: `SELECT count(*) ${sql}`, args };
}

/** With a size beside each value, a wider table would pass SQLite's 2,000 columns. @param {Table} table */
const isSized = (table) => table.columns.length < 900;

/** Each row of its result is for pageRow. @param {Table} table @param {View} view @param {number} page @param {number} size */
export function pageOfRows(table, view, page, size) {
  const ifLong = (/** @type {string} */ name, /** @type {string} */ then, /** @type {string} */ otherwise) => `iif(octet_length(${name}) > ${longBytes}, ${then}, ${otherwise})`;
  const fields = !isSized(table) ? names(table) : [...names(table).map((name) => ifLong(name, `substr(${name}, 1, 200)`, name)), ...names(table).map((name) => ifLong(name, `octet_length(${name})`, "NULL"))];
  return select(table, view, [...table.key, ...fields], ` LIMIT ${size} OFFSET ${(page - 1) * size}`);
}

/** @param {Table} table @param {Value[]} fields @returns {Row} */
export function pageRow(table, fields) {
  const [values, sizes] = [table.key.length, table.key.length + table.columns.length];
  return { key: fields.slice(0, values), values: fields.slice(values, sizes), sizes: fields.slice(sizes).map((size) => (size.type === "integer" ? Number(size.value) : undefined)) };
}

/** An index of another table's text, or a module that is not known, would not change as its rows seem to. @param {Table} table */
export const isEditable = (table) =>
  table.key.length > 0 && table.name !== "_covey_migrations" && (table.kind === "table" || (/\bUSING\s+(fts5|rtree)/i.test(table.sql) && !/\bcontent\s*=/i.test(table.sql)));

/** Text that is not UTF-8 arrives with U+FFFD for its bytes, so it can be neither compared nor written back. @param {Value} value */
export const isExact = (value) => value.type !== "text" || !value.value.includes("\ufffd");

/** @param {Table} table @param {Value[]} key @returns {Clause[]} */
const byKey = (table, key) => table.key.map((term, i) => ({ sql: `${term} = ?`, args: [key[i]] }));

/** @param {Table} table @param {Value[]} key @returns {Statement} */
export function wholeRow(table, key) {
  const { sql, args } = from(table, byKey(table, key));
  return { sql: `SELECT ${names(table).join(", ")} ${sql}`, args };
}

/**
 * Finds the row only while it is as it was shown: another client may have changed it, or its rowid may now be another row's.
 * @param {Table} table @param {Value[]} key @param {Value[]} values @returns {Clause}
 */
function unchanged(table, key, values) {
  const exact = names(table).flatMap((name, i) => (isExact(values[i]) ? [{ name, value: values[i] }] : []));
  const all = [...byKey(table, key), ...(exact.length > 0 ? [{ sql: `(${exact.map((e) => e.name).join(", ")}) IS (${exact.map(() => "? COLLATE BINARY").join(", ")})`, args: exact.map((e) => e.value) }] : [])];
  return { sql: `WHERE ${all.map((c) => c.sql).join(" AND ")}`, args: all.flatMap((c) => c.args) };
}

/** It has a row while an update or a deletion would find one. @param {Table} table @param {Value[]} key @param {Value[]} values @returns {Statement} */
export function findRow(table, key, values) {
  const { sql, args } = unchanged(table, key, values);
  return { sql: `SELECT 1 FROM ${quoteName(table.name)} ${sql}`, args };
}

/** A table's own REPLACE would delete another row, unseen. Elsewhere the clause would only override those of triggers. @param {Table} table */
const onConflict = (table) => (/ON\s+CONFLICT\s+REPLACE/i.test(table.sql) ? "OR ABORT " : "");

/** @param {Table} table @param {Value[]} key @param {Value[]} values @param {Map<string, Value>} changes @returns {Statement} */
export function updateRow(table, key, values, changes) {
  const { sql, args } = unchanged(table, key, values);
  return { sql: `UPDATE ${onConflict(table)}${quoteName(table.name)} SET ${[...changes.keys()].map((name) => `${quoteName(name)} = ?`).join(", ")} ${sql}`, args: [...changes.values(), ...args] };
}

/** @param {Table} table @param {Value[]} key @param {Value[]} values @returns {Statement} */
export function deleteRow(table, key, values) {
  const { sql, args } = unchanged(table, key, values);
  return { sql: `DELETE FROM ${quoteName(table.name)} ${sql}`, args };
}

/** @param {Table} table @param {Map<string, Value>} given @returns {Statement} */
export function insertRow(table, given) {
  const columns = [...given.keys()].map(quoteName);
  const values = given.size > 0 ? `(${columns.join(", ")}) VALUES (${columns.map(() => "?").join(", ")})` : "DEFAULT VALUES";
  return { sql: `INSERT ${onConflict(table)}INTO ${quoteName(table.name)} ${values}`, args: [...given.values()] };
}
