// Saves rows as CSV or JSON, with the values that `covey sql --format` gives.
import { ApiError } from "../lib/api.js";
import { download } from "../lib/download.js";
import { fill, h } from "../lib/dom.js";
import { count, plural } from "../lib/format.js";
import { button } from "../lib/parts.js";
import { spell, text, toPlain } from "./values.js";

/**
 * @import { Value } from "../lib/types.js"
 * @import { Result } from "./source.js"
 */

const maxRows = 500_000;
// Spreadsheets pass over leading space, and some take the full-width signs too.
const formula = /^[\t\r]|^\s*[=+\-@＝＋－＠]/;
const signedNumber = /^[+-](\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i;
// Where semicolons or tabs separate fields, a spreadsheet begins a cell after each, quoted or not.
const innerFormula = /([;\t])(?=[\s"]*[=+\-@＝＋－＠])/g;

/** @param {Value} value */
function csvField(value) {
  if (value.type !== "text") return spell(value).replace("Inf", "9e999");
  const inert = `${formula.test(value.value) && !signedNumber.test(value.value) ? "'" : ""}${value.value.replace(innerFormula, "$1'")}`;
  return inert === "" || /[",;\s]/.test(inert) ? `"${inert.replaceAll('"', '""')}"` : inert;
}

/** The byte order mark tells Excel that it is UTF-8. @param {Result} result */
const csv = ({ columns, rows }) => ["\ufeff", ...[columns.map(text), ...rows].map((row) => `${row.map(csvField).join(",")}\r\n`)];

/** @param {Result} result */
function json({ columns, rows }) {
  /** @type {string[]} */
  const keys = [];
  for (const name of columns) {
    let key = name;
    for (let n = 1; keys.includes(key); n++) key = `${name}:${n}`;
    keys.push(key);
  }
  // An object would put keys that are numbers first.
  const line = (/** @type {Value[]} */ row) => `{${row.map((value, i) => `${JSON.stringify(keys[i])}:${JSON.stringify(toPlain(value))}`).join(",")}}`;
  return ["[", ...rows.map((row, i) => `${i > 0 ? "," : ""}\n${line(row)}`), "\n]\n"];
}

/** @param {string} name of the file @param {(maxRows: number) => Promise<Result>} fetchAll */
export function saveButtons(name, fetchAll) {
  const status = h("span", { class: "muted", role: "status" });
  let saving = false;

  /** @param {string} extension @param {(result: Result) => string[]} format */
  async function save(extension, format) {
    if (saving) return;
    saving = true;
    fill(status, "Reading the rows…");
    try {
      const result = await fetchAll(maxRows);
      if (result.more) throw new ApiError("LIMIT_EXCEEDED", `The console saves at most ${count(maxRows)} rows or 100 MB. Use covey sql --format ${extension}.`);
      download(`${name}.${extension}`, new Blob(format(result)));
      fill(status, `Saved ${plural(result.rows.length, "row")}.`);
    } catch (error) {
      fill(status, h("span", { class: "bad toned" }, `Nothing was saved. ${/** @type {Error} */ (error).message}`));
    }
    saving = false;
  }

  const saver = (/** @type {string} */ label, /** @type {typeof csv} */ format) => button(label, () => save(label.toLowerCase(), format), { class: "small", "aria-label": `Save as ${label}` });
  return h("span", { class: "save" }, status, saver("CSV", csv), saver("JSON", json));
}
