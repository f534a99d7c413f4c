// What a script did. Whatever went wrong comes first.
import { hasCode } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, plural, shorten } from "../lib/format.js";
import { button, pill } from "../lib/parts.js";
import { grid } from "./cells.js";
import { isPlan, plan } from "./plan.js";
import { saveButtons } from "./save.js";
import { onlyReads, setsInVain, transactions } from "./text.js";

/**
 * @import { Child } from "../lib/dom.js"
 * @import { Result, Run } from "./source.js"
 * @typedef {{name: string, again: (sql: string, maxRows: number) => Promise<Result>}} Saving how to get the rows that a run did not keep
 */

const previewLength = 200;
const maxResults = 50;

/** @param {Run} run */
export function verdict({ results }) {
  const error = results.at(-1)?.error;
  const succeeded = error ? results.slice(0, -1) : results;
  const unknown = hasCode(error, "OUTCOME_UNKNOWN");
  // A COMMIT whose outcome is unknown may have ended the transaction well.
  return { error, unknown, succeeded, ...transactions(unknown ? results : succeeded) };
}

/** @param {Result} result */
export function outcome(result) {
  if (result.more) return `The first ${plural(result.rows.length, "row")}: there are more`;
  if (result.columns.length > 0) return plural(result.rows.length, "row");
  return result.changed > 0 ? `${plural(result.changed, "row")} changed` : "Done";
}

/** @param {Result} result @param {Saving} saving @param {boolean} repeatable whether the statement alone would give the same rows again */
function saver(result, { name, again }, repeatable) {
  if (result.more && !repeatable) return h("span", {}, "Run a query by itself to save all of its rows.");
  return saveButtons(name, async (maxRows) => (result.more ? again(result.sql, maxRows) : result));
}

/** @param {Result} result @param {Saving} saving @param {{repeatable: boolean, undone?: boolean}} about */
export function section(result, saving, { repeatable, undone }) {
  const [planned, tabular] = [isPlan(result), result.columns.length > 0];
  return h("div", { class: "result" },
    h("div", { class: "row" },
      h("code", { class: "clip" }, shorten(result.sql, previewLength)),
      undone && pill("warn", "Rolled back"),
      !planned && !(undone && !tabular) && h("span", {}, outcome(result)),
      tabular && !planned && saver(result, saving, repeatable),
    ),
    planned ? plan(result) : tabular && grid(result),
  );
}

/** @param {Run} run @param {number} sent how many statements there were @param {{line: number, show: () => void} | null} place of the last one that ran */
export function alarms(run, sent, place) {
  const { error, unknown, opened, undone, succeeded } = verdict(run);
  const skipped = sent - run.results.length;
  const stay = succeeded.some((result, i) => !undone[i] && !onlyReads(result));
  return [
    opened >= 0 && h("div", { class: "note bad", role: "alert" },
      h("strong", {}, "The transaction was rolled back."),
      h("span", {}, `Nothing from statement ${count(opened + 1)} on was saved. `, error ? "The script stopped before its COMMIT." : "It was still open at the end: put BEGIN and COMMIT in the same run."),
    ),
    !error && setsInVain(succeeded) && h("div", { class: "note warn", role: "alert" },
      h("strong", {}, "The PRAGMA ended with this run."),
      h("span", {}, "The next one will not have it: put it in the same run as the statements that need it."),
    ),
    error && h("div", { class: unknown ? "note warn" : "note bad", role: "alert" },
      h("code", {}, error.code), h("span", {}, error.message),
      sent > 1 && h("div", { class: "whole muted" },
        `Statement ${count(run.results.length)} of ${count(sent)}${place ? `, on line ${count(place.line)}` : ""}. `,
        stay && "What ran before it stays. ",
        skipped > 0 && `${plural(skipped, "later statement")} did not run. `,
        place && button("Show it", place.show, { class: "link" }),
      ),
    ),
  ];
}

/** @param {Run} run @param {Saving} saving @returns {Child[]} */
export function sections(run, saving) {
  const { undone, succeeded } = verdict(run);
  const [hidden, repeatable] = [Math.max(0, succeeded.length - maxResults), succeeded.every(onlyReads)];
  return [
    hidden > 0 && h("p", { class: "note" }, `The results of ${plural(hidden, "earlier statement")} are not shown.`),
    ...succeeded.slice(hidden).map((result, i) => section(result, saving, { repeatable, undone: undone[hidden + i] })),
  ];
}
