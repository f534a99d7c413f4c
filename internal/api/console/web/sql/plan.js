// A query's plan, as a tree.
import { h } from "../lib/dom.js";
import { pill } from "../lib/parts.js";
import { spell } from "./values.js";

/** @import { Result } from "./source.js" */

/** @type {[RegExp, string][]} */
const costs = [
  [/^SCAN (?!CONSTANT ROW|\d+ CONSTANT|\d+-ROW VALUES|.*VIRTUAL TABLE)/, "reads every row"],
  [/AUTOMATIC .*INDEX/, "builds an index each time"],
  [/^USE TEMP B-TREE/, "sorts"],
];

/** @param {Result} result */
export const isPlan = (result) => result.columns.join() === "id,parent,notused,detail" && /^EXPLAIN\b/i.test(result.sql);

/** @param {Result} result */
export function plan(result) {
  const children = Map.groupBy(result.rows.map((row) => row.map(spell)), ([, parent]) => parent);
  /** @param {string} parent @returns {HTMLElement} */
  const steps = (parent) =>
    h("ul", {}, ...(children.get(parent) ?? []).map(([id, , , detail]) =>
      h("li", {}, h("div", {}, h("code", {}, detail), ...costs.filter(([sign]) => sign.test(detail)).map(([, cost]) => pill("warn", cost))), children.has(id) && steps(id)),
    ));
  return h("div", { class: "plan", role: "group", "aria-label": "Plan" }, result.rows.length > 0 ? steps("0") : h("span", { class: "muted" }, "It searches no table."));
}
