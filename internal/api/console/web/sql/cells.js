// Shows values so that none can pass for another.
import { fill, h } from "../lib/dom.js";
import { bytes } from "../lib/format.js";
import { table } from "../lib/parts.js";
import { hex, spell } from "./values.js";

/** @import { Value } from "../lib/types.js" */

const previewLength = 200;
const previewBytes = 24;
// Control characters but for tab and newline, and those that hide or reorder text.
const invisible = /((?![\t\n])[\p{Cc}\u200b\u202a-\u202e\u2066-\u2069\ufeff])/u;

/** @param {string} value */
export function visible(value) {
  const element = h("span");
  value.split(invisible).forEach((part, i) => {
    element.append(i % 2 ? h("span", { class: "mark" }, `U+${part.charCodeAt(0).toString(16).toUpperCase().padStart(4, "0")}`) : part);
  });
  return element;
}

/** @param {Value} value @param {number} [wholeBytes] its size, if value is only its beginning */
export function shown(value, wholeBytes) {
  if (value.type === "null") return h("span", { class: "mark" }, "NULL");
  if (value.type === "integer" || value.type === "float") return h("span", { class: "numeral" }, spell(value));
  const [whole, limit] = value.type === "blob" ? [atob(value.base64), previewBytes] : [value.value, previewLength];
  const show = (/** @type {string} */ part) => (value.type === "blob" ? h("span", { class: "blob" }, `x'${hex(part)}'`) : visible(part));
  const content = h("div", { class: "value" }, show(whole.slice(0, limit)));
  if (wholeBytes) {
    content.append(h("span", { class: "mark" }, `… ${bytes(wholeBytes)} in all`));
  } else if (whole.length > limit) {
    content.append(h("button", { type: "button", class: "mark", onclick: () => fill(content, show(whole)) }, `… show all ${value.type === "blob" ? bytes(whole.length) : "of it"}`));
  }
  return content;
}

/** @param {Value | undefined} value */
const isNumber = (value) => value?.type === "integer" || value?.type === "float";

/** @param {Value} value @param {number} [wholeBytes] */
export const cell = (value, wholeBytes) => h("td", { class: isNumber(value) && "number" }, shown(value, wholeBytes));

/** @param {Value[][]} rows @param {number} column */
export const holdsNumbers = (rows, column) => isNumber(rows.find((row) => row[column].type !== "null")?.[column]);

/** @param {import("./source.js").Result} result */
export const grid = ({ columns, rows }) =>
  h("div", { class: "grid" },
    table("Rows", columns.map((name, i) => h("th", { scope: "col", class: holdsNumbers(rows, i) && "number" }, visible(name))), rows.map((row) => h("tr", {}, ...row.map((value) => cell(value))))),
  );
