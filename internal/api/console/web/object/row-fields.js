// The fields in which a row's values are typed.
import { choice } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { shown } from "../sql/cells.js";
import { affinity, isExact } from "../sql/rows.js";
import { blob, isDecimal, number, spell, text } from "../sql/values.js";

/**
 * @import { Value } from "../lib/types.js"
 * @import { Column, Table } from "../sql/schema.js"
 */

const maxEditableLength = 200_000;
const kinds = { null: "NULL", text: "Text", number: "Number", blob: "Blob, in hex" };

/** SQLite reads TRUE and FALSE as 1 and 0. @param {string} typed */
const truthAsDigit = (typed) => typed.replace(/^\s*true\s*$/i, "1").replace(/^\s*false\s*$/i, "0");

/** What typing into an empty field makes of it. @param {Column} column @param {string} typed */
function naturalKind(column, typed) {
  const kind = affinity(column);
  if (/BOOL/i.test(column.type) && truthAsDigit(typed) !== typed) return "number";
  if (kind === "any") return /^-?(0|[1-9]\d*)(\.\d+)?$/.test(typed) && number(typed) ? "number" : "text";
  return kind === "integer" || kind === "real" ? "number" : kind;
}

/** A type that SQLite does not know, such as STRING or UUID, holds numbers too. @param {Column} column @param {string} typed */
const becomesNumber = (column, typed) =>
  !["text", "blob"].includes(affinity(column)) && !/^(any)?$/i.test(column.type) && isDecimal(typed);

/** @param {KeyboardEvent} event */
function submitOnEnter(event) {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  if (!event.repeat) /** @type {HTMLTextAreaElement} */ (event.target).form?.requestSubmit();
}

/** Says why a form cannot change a value, if it cannot. @param {Column} column @param {Value | undefined} old */
function obstacle(column, old) {
  const spelled = old ? spell(old) : "";
  if (column.generated) return "generated";
  if (spelled.length > maxEditableLength) return "too long to edit";
  if (old && !isExact(old)) return "may not be UTF-8";
  // A textarea turns every line end into LF, and only one kind can be put back.
  return /\r(?!\n)/.test(spelled) || (spelled.includes("\r\n") && /(?<!\r)\n/.test(spelled)) ? "has mixed line ends" : "";
}

/** @param {Column} column @param {Value} [old] absent for a new row */
function valueField(column, old) {
  const label = h("span", { class: "name" }, column.name, " ", h("small", {}, column.type.toLowerCase()));
  const [spelled, fixed] = [old ? spell(old) : "", obstacle(column, old)];
  if (fixed) return { element: old && h("div", { class: "entry" }, label, h("div", { class: "mono" }, shown(old)), h("small", {}, fixed)), read: () => null };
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
    if (kind.value === "text" && becomesNumber(column, input.value)) {
      throw new Error(`${column.name}: a column of the type ${column.type} would turn the text “${input.value}” into a number. Choose Number beside it, or make the column TEXT.`);
    }
    if (kind.value === "text") return text(spelled.includes("\r\n") ? input.value.replaceAll("\n", "\r\n") : input.value);
    const value = kind.value === "number" ? number(truthAsDigit(input.value)) : blob(input.value);
    const wanted = kind.value === "number" ? "no number that SQLite can hold. Write it as in -12 or 1234.5" : "not pairs of hex digits";
    if (!value) throw new Error(`${column.name}: “${input.value}” is ${wanted}, or choose Text or NULL beside it.`);
    return value;
  }

  hint();
  return { element: h("div", { class: "entry" }, label, input, kind), read };
}

/** @param {Table} table @param {Value[]} [values] */
export function valueFields(table, values) {
  const fields = table.columns.map((column, i) => ({ name: column.name, ...valueField(column, values?.[i]) }));
  return {
    body: [h("div", { class: "entries" }, ...fields.map((f) => f.element)), h("p", { class: "hint" }, "Shift+Enter begins a new line.")],
    read: () => new Map(fields.flatMap(({ name, read }) => [read()].filter((value) => value !== null).map((value) => [name, value]))),
  };
}
