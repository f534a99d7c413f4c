// Reads what a database is made of.
import { quoteName } from "./text.js";
import { spell, text } from "./values.js";

/**
 * @import { Result, Source } from "./source.js"
 * @typedef {{name: string, type: string, required: boolean, initial: string | null, key: number, generated: boolean}} Column
 * @typedef {{name: string, unique: boolean, columns: string[], sql: string}} Index
 * @typedef {{from: string[], table: string, to: string[], onUpdate: string, onDelete: string}} ForeignKey
 * @typedef {{name: string, sql: string}} Trigger
 * @typedef {object} Table
 * @property {string} name
 * @property {string} kind "table", "view" or "virtual"
 * @property {string} sql
 * @property {Column[]} columns
 * @property {string[]} key SQL that tells its rows apart, if anything does
 * @property {Index[]} indexes
 * @property {ForeignKey[]} foreignKeys
 * @property {Trigger[]} triggers
 * @property {Error} [error] why its columns cannot be read
 */

const maxRows = 200_000;
const users = "t.name NOT GLOB 'sqlite_*' AND t.name NOT GLOB 'libsql_covey_*'";
const stored = `t.schema = 'main' AND t.type = 'table' AND ${users}`;
const columnFields = `c.name, c.type, c."notnull", c.dflt_value, c.pk, c.hidden`;

// A virtual table's own tables are left out, and tools' tables, such as _covey_migrations, come last.
const queries = [
  `SELECT t.name, t.type, t.wr FROM pragma_table_list t WHERE t.schema = 'main' AND t.type <> 'shadow' AND ${users} ORDER BY t.name GLOB '_*', t.name COLLATE NOCASE`,
  `SELECT t.tbl_name, t.type, t.name, t.sql FROM sqlite_schema t WHERE ${users} ORDER BY t.name`,
  `SELECT t.name, ${columnFields} FROM pragma_table_list t, pragma_table_xinfo(t.name) c WHERE ${stored} ORDER BY c.cid`,
  `SELECT t.name, i.name, i."unique", coalesce(c.name, '(expression)') || iif(c.desc, ' DESC', '') FROM pragma_table_list t, pragma_index_list(t.name) i, pragma_index_xinfo(i.name) c
    WHERE ${stored} AND c.key ORDER BY i.name, c.seqno`,
  `SELECT t.name, f.id, f."table", f."from", f."to", f.on_update, f.on_delete FROM pragma_table_list t, pragma_foreign_key_list(t.name) f WHERE ${stored} ORDER BY f.id, f.seq`,
];

/** @param {Result} result */
function texts(result) {
  if (result.error) throw result.error;
  return result.rows.map((row) => row.map(spell));
}

/** Groups rows by their first field, without it. A trigger may spell its table in another case. @param {string[][]} rows */
function byFirst(rows) {
  const fold = (/** @type {string} */ name) => name.replace(/[A-Z]/g, (letter) => letter.toLowerCase());
  const groups = Map.groupBy(rows, ([first]) => fold(first));
  return (/** @type {string} */ name) => (groups.get(fold(name)) ?? []).map((row) => row.slice(1));
}

/** @param {string[][]} rows */
const runs = (rows) => [...Map.groupBy(rows, ([first]) => first).values()];

/** @param {string[][]} rows @returns {Column[]} */
const columnsOf = (rows) =>
  rows.filter((row) => row[5] !== "1").map(([name, type, required, initial, key, hidden]) => ({ name, type, required: required === "1", initial: initial || null, key: Number(key), generated: hidden !== "0" }));

/** @param {string} kind @param {boolean} withoutRowid @param {Column[]} columns */
function keyOf(kind, withoutRowid, columns) {
  if (kind === "view") return [];
  if (withoutRowid) return columns.filter((column) => column.key > 0).sort((a, b) => a.key - b.key).map((column) => quoteName(column.name));
  // A column can take each of the rowid's names.
  return ["rowid", "_rowid_", "oid"].filter((alias) => !columns.some((column) => column.name.toLowerCase() === alias)).slice(0, 1);
}

/** @param {Source} source @param {AbortSignal} signal @returns {Promise<Table[]>} */
export async function readSchema(source, signal) {
  const [list, ...details] = (await source.run(queries.map((sql) => ({ sql })), { maxRows, signal })).results.map(texts);
  const [entries, columns, indexes, foreignKeys] = details.map(byFirst);
  // Each by itself: a view of a dropped table, or a table whose module is missing, fails its whole query.
  const fragile = list.filter(([, kind]) => kind === "view" || kind === "virtual").map(([name]) => name);
  const script = fragile.map((name) => ({ sql: `SELECT ${columnFields} FROM pragma_table_xinfo(?) c`, args: [text(name)] }));
  const apart = script.length > 0 ? (await source.run(script, { maxRows, signal, keepGoing: true })).results : [];

  return list.map(([name, kind, withoutRowid]) => {
    const own = apart[fragile.indexOf(name)];
    const all = columnsOf(!own ? columns(name) : own.error ? [] : texts(own));
    const definition = (/** @type {string} */ part) => entries(name).find(([type, entry]) => entry === part && type !== "trigger")?.[2] ?? "";
    return {
      name, kind, sql: definition(name), columns: all, key: keyOf(kind, withoutRowid === "1", all), error: own?.error,
      indexes: runs(indexes(name)).map((rows) => ({ name: rows[0][0], unique: rows[0][1] === "1", columns: rows.map((row) => row[2]), sql: definition(rows[0][0]) })),
      foreignKeys: runs(foreignKeys(name)).map((rows) => ({ table: rows[0][1], from: rows.map((row) => row[2]), to: rows.map((row) => row[3]).filter(Boolean), onUpdate: rows[0][4], onDelete: rows[0][5] })),
      triggers: entries(name).filter(([type]) => type === "trigger").map(([, trigger, sql]) => ({ name: trigger, sql })),
    };
  });
}
