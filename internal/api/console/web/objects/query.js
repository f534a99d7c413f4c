// One read on every object of a prefix.
import { ApiError, pathSegment } from "../lib/api.js";
import { checkbox, field, textInput } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { count, plural } from "../lib/format.js";
import { link, remember } from "../lib/links.js";
import { failureTable } from "../lib/parts.js";
import { kept } from "../lib/store.js";
import { editor } from "../sql/editor.js";
import { readTable } from "../sql/plain.js";
import { section } from "../sql/results.js";

/** @import { Failure } from "../lib/types.js" */

const maxFailures = 100;

/** @param {Failure[]} failures @param {boolean} withheld */
const failed = (failures, withheld) => [
  h("p", { class: "note bad", role: "alert" }, `${plural(failures.length, "object")} failed. `,
    withheld ? "The second query would leave them out, so it did not run." : "Their rows are missing from the result.", failures.length > maxFailures && ` The first ${maxFailures} are listed.`),
  failureTable(failures.slice(0, maxFailures)),
];

/** @param {AbortSignal} page @param {URLSearchParams} place */
export function queryPage(page, place) {
  const last = kept(sessionStorage, "query", { prefix: "", then: "" });
  const runOnEnter = (/** @type {KeyboardEvent} */ event) => event.key === "Enter" && !event.repeat && sql.run();
  const prefix = textInput({ value: place.get("prefix") ?? last.get().prefix, placeholder: "tenant-", oninput: keep, onkeydown: runOnEnter });
  const then = textInput({ value: last.get().then, placeholder: "SELECT sum(n) FROM results", oninput: keep, onkeydown: runOnEnter });
  const partial = checkbox("Even if some objects fail");

  function keep() {
    last.set({ prefix: prefix.value, then: then.value });
    remember(link("query", { prefix: prefix.value.trim() }));
  }

  /** @type {import("../sql/editor.js").Runner} */
  async function run({ script, signal, progress }) {
    const [name, second] = [prefix.value.trim(), then.value.trim()];
    if (!name) throw new ApiError("BAD_REQUEST", "Give the prefix of the objects to read.");
    if (script.length > 1) throw new ApiError("BAD_REQUEST", "A query of many objects is one statement. Select the one to run.");
    const path = `prefixes/${pathSegment(name)}/sql`;
    const question = { sql: script[0].sql, ...(second && { then: second, partial: partial.input.checked }) };
    /** @type {Failure[]} */
    const failures = [];
    let objects = 0;

    /** @param {{failure?: Failure, done?: number, total?: number, objects?: number}} line */
    function each(line) {
      if (line.failure) failures.push(line.failure);
      if (line.total) progress(`Read ${count(line.done ?? 0)} of ${plural(line.total, "object")}…`);
      objects = line.objects ?? objects;
    }

    /** A file must not lack objects that the page did not name. @param {string} _ @param {number} maxRows */
    const again = (_, maxRows) =>
      readTable(path, question, {
        maxRows,
        signal: page,
        each({ failure }) {
          if (failure && !failures.some((known) => known.name === failure.name)) throw new ApiError(failure.code, `${failure.name} failed: ${failure.message}`);
        },
      });

    const result = await readTable(path, question, { signal: AbortSignal.any([page, signal]), each });
    const answered = result.columns.length > 0;
    return {
      word: failures.length > 0 ? "Ran with failures" : "Ran",
      where: result.more ? "the first objects only" : plural(objects, "object"),
      output: [...(failures.length > 0 ? failed(failures, Boolean(second) && !answered) : []), answered && section(result, { name: `${name}results`, again }, { repeatable: true })],
    };
  }

  const sql = editor({
    draft: "query",
    where: () => `prefix ${prefix.value.trim()}`,
    example: "SELECT count(*) AS n FROM orders",
    run,
    above: h("div", { class: "part" }, field("Then, on all those rows as the table “results” (optional)", then), partial.element),
  });
  return [
    h("h1", {}, "Query a prefix"),
    h("section", { class: "card query" }, h("div", { class: "part" }, field("On every object whose name begins with", prefix, "It only reads, and wakes none of them. To write, use covey sql --prefix --write.")), sql.element),
  ];
}
