// Shows what SQL returned, so that no value can pass for another.
import { fill, h } from "./dom.js";
import { bytes, count, plural } from "./format.js";
import { problem, table } from "./parts.js";

/**
 * @import { Result, Run } from "./hrana.js"
 * @import { Value } from "./types.js"
 */

const previewLength = 200;
const previewBytes = 24;
const maxResults = 50;
// Control characters but for tab and newline, and those that hide or reorder text.
const invisible = /((?![\t\n])[\p{Cc}\u200b\u202a-\u202e\u2066-\u2069\ufeff])/u;

/** @param {number} n */
function real(n) {
  if (!Number.isFinite(n)) return n > 0 ? "Inf" : "-Inf";
  const digits = Object.is(n, -0) ? "-0" : String(n);
  return /[.e]/.test(digits) ? digits : `${digits}.0`;
}

/** @param {string} value */
function text(value) {
  const element = h("span");
  value.split(invisible).forEach((part, i) => {
    element.append(i % 2 ? h("span", { class: "mark" }, `U+${part.charCodeAt(0).toString(16).toUpperCase().padStart(4, "0")}`) : part);
  });
  return element;
}

/** @param {string} binary a character for each byte */
const hex = (binary) => h("span", {}, `x'${Array.from(binary, (c) => c.charCodeAt(0).toString(16).padStart(2, "0")).join("")}'`);

/** @param {string} kind @param {string} whole @param {number} limit @param {(part: string) => Node} show @param {string} size */
function longCell(kind, whole, limit, show, size) {
  const content = h("div", { class: "value" }, show(whole.slice(0, limit)));
  if (whole.length > limit) content.append(h("button", { class: "mark", onclick: () => fill(content, show(whole)) }, `… show all ${size}`));
  return h("td", { class: kind }, content);
}

/** @param {Value} value */
function cell(value) {
  switch (value.type) {
    case "null":
      return h("td", { class: "null" }, h("span", { class: "mark" }, "NULL"));
    case "integer":
      return h("td", { class: "integer number" }, value.value);
    case "float":
      return h("td", { class: "real number" }, real(value.value));
    case "text":
      return longCell("text", value.value, previewLength, text, "of it");
    case "blob": {
      const binary = atob(value.base64);
      return longCell("blob", binary, previewBytes, hex, bytes(binary.length));
    }
  }
}

/** @param {Result} result */
function grid(result) {
  const numeric = (/** @type {number} */ i) => ["integer", "float"].includes(result.rows.find((row) => row[i].type !== "null")?.[i].type ?? "");
  const heads = result.columns.map((column, i) => h("th", { scope: "col", class: numeric(i) && "number", title: column.decltype ?? undefined }, text(column.name ?? "")));
  return table("Rows", heads, result.rows.map((row) => h("tr", {}, ...row.map(cell))));
}

/** @param {Result} result */
function outcome(result) {
  if (result.error) return "Failed";
  if (result.more) return `The first ${count(result.rows.length)} rows: there are more`;
  if (result.columns.length > 0) return plural(result.rows.length, "row");
  return result.changed > 0 ? `${plural(result.changed, "row")} changed` : "Done";
}

/** @param {Result} result */
const section = (result) =>
  h("div", { class: "result" },
    h("div", { class: "row" }, h("code", { class: "clip" }, result.sql.slice(0, previewLength)), h("span", {}, outcome(result))),
    result.error ? problem(result.error) : result.columns.length > 0 && grid(result),
  );

/** @param {Run} run @param {number} sent how many statements there were */
export function results(run, sent) {
  const [skipped, hidden] = [sent - run.results.length, run.results.length - maxResults];
  return [
    run.rolledBack && h("p", { class: "note warn" }, "The transaction was still open, so it was rolled back. Put BEGIN and COMMIT in the same run."),
    hidden > 0 && h("p", { class: "note" }, `${plural(hidden, "earlier statement")} succeeded.`),
    ...run.results.slice(-maxResults).map(section),
    skipped > 0 && h("p", { class: "note" }, `${plural(skipped, "later statement")} did not run.`),
  ];
}
