// The forms that add, edit and delete a row.
import { ApiError } from "../lib/api.js";
import { ask, choice } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { objectLink } from "../lib/links.js";
import { shown } from "../sql/cells.js";
import { affinity, deleteRow, insertRow, updateRow, wholeRow } from "../sql/rows.js";
import { one } from "../sql/source.js";
import { blob, number, spell, text } from "../sql/values.js";

/**
 * @import { Value } from "../lib/types.js"
 * @import { Column, Table } from "../sql/schema.js"
 * @import { Statement } from "../sql/source.js"
 * @typedef {{database: import("./database.js").Database, table: Table, changed: () => void}} Context
 */

const maxEditableLength = 200_000;
const kinds = { null: "NULL", text: "Text", number: "Number", blob: "Blob, in hex" };

/** What typing into an empty field makes of it. @param {Column} column @param {string} typed */
function naturalKind(column, typed) {
  const kind = affinity(column);
  if (kind === "any") return /^-?(0|[1-9]\d*)(\.\d+)?$/.test(typed) && number(typed) ? "number" : "text";
  return kind === "integer" || kind === "real" ? "number" : kind;
}

/** @param {KeyboardEvent} event */
function submitOnEnter(event) {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  if (!event.repeat) /** @type {HTMLTextAreaElement} */ (event.target).form?.requestSubmit();
}

/** @param {Column} column @param {Value} [old] absent for a new row */
function valueField(column, old) {
  const label = h("span", { class: "name" }, column.name, " ", h("small", {}, column.type.toLowerCase()));
  const spelled = old ? spell(old) : "";
  if (column.generated || spelled.length > maxEditableLength) {
    return { element: old && h("div", { class: "entry" }, label, h("div", { class: "mono" }, shown(old)), h("small", {}, column.generated ? "generated" : "too long to edit")), read: () => null };
  }
  const first = !old ? "default" : old.type === "integer" || old.type === "float" ? "number" : old.type;
  let guessing = first === "default" || first === "null";
  const kind = choice(old ? kinds : { default: "Default", ...kinds }, first, { "aria-label": `Type of ${column.name}`, onchange: picked });
  const input = h("textarea", { rows: 1, "aria-label": column.name, spellcheck: "false", oninput: typed, onkeydown: submitOnEnter });
  input.value = spelled;
  const untouched = input.value;

  function hint() {
    input.placeholder = { null: "NULL", default: column.initial ?? "" }[kind.value] ?? "";
  }

  function picked() {
    guessing = kind.value === "default" || kind.value === "null";
    if (guessing) input.value = "";
    hint();
  }

  function typed() {
    if (guessing) kind.value = input.value ? naturalKind(column, input.value) : old ? "null" : "default";
    hint();
  }

  /** Returns null for a field that is left as it was. @returns {Value | null} */
  function read() {
    if (kind.value === first && input.value === untouched) return null;
    if (kind.value === "null") return { type: "null" };
    // A textarea turns every line end into LF.
    if (kind.value === "text") return text(spelled.includes("\r\n") ? input.value.replaceAll("\n", "\r\n") : input.value);
    const value = kind.value === "number" ? number(input.value) : blob(input.value);
    const wanted = kind.value === "number" ? "no number that SQLite can hold. Write it as in -12 or 1234.5" : "not pairs of hex digits";
    if (!value) throw new Error(`${column.name}: “${input.value}” is ${wanted}, or choose Text or NULL beside it.`);
    return value;
  }

  hint();
  return { element: h("div", { class: "entry" }, label, input, kind), read };
}

/** @param {Table} table @param {Value[]} [values] */
function valueFields(table, values) {
  const fields = table.columns.map((column, i) => ({ name: column.name, ...valueField(column, values?.[i]) }));
  return {
    body: [h("div", { class: "entries" }, ...fields.map((f) => f.element)), h("p", { class: "hint" }, "Shift+Enter begins a new line.")],
    read: () => new Map(fields.flatMap(({ name, read }) => [read()].filter((value) => value !== null).map((value) => [name, value]))),
  };
}

/** @param {Context} context @param {Statement} statement @param {string} done @returns {Promise<import("../lib/outcomes.js").Report>} */
async function write({ database, table, changed }, statement, done) {
  const result = await one(database.source, statement).finally(changed);
  if (result.changed === 0) throw new ApiError("NOT_CHANGED", "Nothing was changed: the row has changed or gone since it was read, or the table's own rules passed it over. Close this, and look again.");
  return { tone: "good", text: `${done} ${table.name}, in ${database.subject.name}.` };
}

/** @param {Context} context */
const linkTo = ({ database, table }) => ({ href: objectLink(database.subject.name, "data", { table: table.name }), label: "Show rows" });

/** A page may be old, and has only the beginning of long values. @param {Context} context @param {Value[]} key */
async function reread({ database, table }, key) {
  const [values] = (await one(database.source, wholeRow(table, key), { signal: database.subject.signal })).rows;
  if (!values) throw new ApiError("NOT_FOUND", "That row is gone.");
  return values;
}

/** @param {Context} context */
export function addRow(context) {
  const { body, read } = valueFields(context.table);
  ask({ title: `Add a row to ${context.table.name}`, verb: "Add", wide: true, body, link: linkTo(context), submit: async () => write(context, insertRow(context.table, read()), "Added a row to") });
}

/** @param {Context} context @param {Value[]} key */
export async function editRow(context, key) {
  const values = await reread(context, key);
  const { body, read } = valueFields(context.table, values);
  ask({
    title: `Edit a row of ${context.table.name}`, verb: "Save", wide: true, body, link: linkTo(context),
    async submit() {
      const changes = read();
      return changes.size > 0 ? write(context, updateRow(context.table, key, values, changes), "Saved a row of") : { tone: "good", text: "The row was left as it was." };
    },
  });
}

/** @param {Context} context @param {Value[]} key */
export async function removeRow(context, key) {
  const { table, database } = context;
  const values = await reread(context, key);
  const children = database.tables?.filter((other) => other.foreignKeys.some((f) => f.table.toLowerCase() === table.name.toLowerCase() && f.onDelete === "CASCADE")) ?? [];
  ask({
    title: `Delete a row of ${table.name}`, verb: "Delete", danger: true, wide: true, link: linkTo(context),
    body: [
      h("div", { class: "entries" }, ...table.columns.map((column, i) => h("div", { class: "entry" }, h("span", { class: "name" }, column.name), h("div", { class: "mono" }, shown(values[i]))))),
      children.length > 0 && h("p", { class: "note warn" }, `Its rows in ${children.map((child) => child.name).join(", ")} are deleted with it.`),
    ],
    submit: () => write(context, deleteRow(table, key, values), "Deleted a row of"),
  });
}
