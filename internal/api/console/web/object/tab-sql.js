// The SQL tab: an editor, with the tables beside it.
import { h, patch } from "../lib/dom.js";
import { plural, shorten } from "../lib/format.js";
import { objectLink } from "../lib/links.js";
import { failure, track } from "../lib/outcomes.js";
import { editor } from "../sql/editor.js";
import { alarms, outcome, sections, verdict } from "../sql/results.js";
import { one } from "../sql/source.js";
import { explains, onlyReads } from "../sql/text.js";
import { tableTree } from "./tables.js";

/**
 * @import { Order, Runner } from "../sql/editor.js"
 * @import { Run, Statement } from "../sql/source.js"
 */

const quotedLength = 60;

/** For one who has left the editor. @param {string} what @param {Run} run @returns {import("../lib/outcomes.js").Report} */
function report(what, run) {
  const { error, opened, succeeded } = verdict(run);
  if (opened >= 0) return { tone: "bad", text: `${what} was rolled back: ${error ? error.message : "its transaction was still open at the end."}` };
  if (error) return failure(succeeded.length > 0 ? `${what} ran ${plural(succeeded.length, "statement")}, and the next` : what, error);
  return { tone: "good", text: `${what} succeeded. ${succeeded.length > 1 ? `${plural(succeeded.length, "statement")} ran` : outcome(succeeded[0])}.` };
}

/** @param {import("./database.js").Database} database @returns {import("./page.js").Panel} */
export function sqlTab(database) {
  const { source, subject } = database;
  const { name, signal: page } = subject;
  const stale = h("div", { role: "status" });
  /** What the database was when the results that are shown were read. */
  let shown = { stamp: "", operation: 0 };
  /** The tables that the editor completes. @type {typeof database.tables} */
  let known = null;

  const now = () => ({ stamp: database.stamp, operation: subject.info?.last_operation ?? 0 });

  /** @param {Statement[]} script @param {AbortSignal} stopped */
  async function execute(script, stopped) {
    if (database.at || script.every(onlyReads)) {
      const before = now();
      const run = await source.run(script, { signal: AbortSignal.any([page, stopped]) });
      shown = before;
      return run;
    }
    // Leaving the page ends a query, but lets a write finish.
    const what = `“${shorten(script[0].sql.replace(/\s+/g, " "), quotedLength)}” on ${name}`;
    const about = { what, origin: element, link: { href: objectLink(name, "sql"), label: `Open ${name}` }, report: (/** @type {Run} */ run) => report(what, run) };
    const run = await track(about, () => source.run(script, { signal: stopped }));
    // Its own writes do not make its results old.
    const mine = (shown = { stamp: "", operation: 0 });
    subject.look().then(() => Object.assign(mine, now()));
    return run;
  }

  /** @param {Order} order @param {Statement[]} script @returns {ReturnType<Runner>} */
  async function perform(order, script) {
    const run = await execute(script, order.signal);
    const { error, unknown, opened } = verdict(run);
    const saving = { name, again: (/** @type {string} */ sql, /** @type {number} */ maxRows) => one(source, { sql }, { maxRows, signal: page }) };
    const hasRows = run.results.some((result) => result.columns.length > 0);
    patch(stale);
    return {
      word: unknown ? "Outcome unknown" : opened >= 0 ? "Rolled back" : error ? "Failed" : "Ran",
      where: run.servedBy?.replace(/; role=(\w+)$/, " ($1)"),
      output: [...alarms(run, script.length, error ? order.blame(order.script[run.results.length - 1]) : null), hasRows && stale, ...sections(run, saving)],
    };
  }

  const sql = editor({
    draft: `objects/${name}`,
    where: () => name,
    example: "SELECT * FROM sqlite_schema",
    run: (order) => perform(order, order.script),
    explain: (order) => perform(order, order.script.map(({ sql: text }) => ({ sql: explains(text) ? text : `EXPLAIN QUERY PLAN ${text}` }))),
  });
  const tree = tableTree(database);
  const element = h("section", { class: "card split", "aria-label": "Editor" }, tree.element, sql.element);

  function update() {
    database.follow();
    tree.draw();
    if (database.tables !== known) {
      known = database.tables;
      sql.input.know(Object.fromEntries((known ?? []).map((table) => [table.name, table.columns.map((column) => column.name)])));
    }
    const replaced = shown.operation !== now().operation;
    patch(stale, shown.stamp && shown.stamp !== database.stamp &&
      h("p", { class: "note warn stale-mark" }, replaced ? "These results are from before a restore or an import." : "These results may be out of date: the database has been written to."));
  }

  return { element, update };
}
