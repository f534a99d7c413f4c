// A SQL input with its buttons and its output. It decides what runs, and that it runs once.
import { ApiError } from "../lib/api.js";
import { ask } from "../lib/dialog.js";
import { fill, h } from "../lib/dom.js";
import { millis, plural, shorten } from "../lib/format.js";
import { button, problem } from "../lib/parts.js";
import { kept } from "../lib/store.js";
import { record, showHistory } from "./history.js";
import { sqlInput } from "./input.js";
import { onlyReads, statements } from "./text.js";

/**
 * @import { Child } from "../lib/dom.js"
 * @import { Piece } from "./text.js"
 * @typedef {{script: Piece[], signal: AbortSignal, blame: (piece: Piece) => {line: number, show: () => void}, progress: (text: string) => void}} Order
 * @typedef {(order: Order) => Promise<{word: string, where?: string, output: Child[]}>} Runner
 */

const previewLength = 300;

/**
 * @param {object} options
 * @param {string} options.draft the name under which what is typed is kept
 * @param {() => string} options.where for the history
 * @param {string} options.example
 * @param {Runner} options.run
 * @param {Runner} [options.explain]
 * @param {Child} [options.above] what goes between the input and its buttons
 */
export function editor({ draft, where, example, run, explain, above }) {
  /** @type {AbortController | null} */
  let running = null;
  const typed = kept(sessionStorage, `draft:${draft}`, "");
  const input = sqlInput({ label: "SQL", text: typed.get(), example, changed, run: runChosen });
  const [output, status, selected] = [h("div", { class: "output" }), h("span", { class: "muted", role: "status" }), h("p", { class: "selected", hidden: true })];
  const go = button("Run", runChosen, { class: "primary", title: "Ctrl+Enter" });
  const goAll = button("Run all", () => start(run, statements(input.text())), { hidden: true });
  const stop = button("Stop", () => running?.abort(), { hidden: true });

  /** @param {boolean} edited */
  function changed(edited) {
    if (edited && !typed.set(input.text())) fill(status, "This is too long to outlast a reload.");
    const span = input.selection();
    selected.hidden = goAll.hidden = !span;
    fill(go, span ? "Run selection" : "Run");
    fill(selected, "Selected: ", span && h("code", {}, shorten(input.text().slice(span.from, span.to), previewLength)));
  }

  /** The statements of the selection, or else of all the text. */
  function chosen() {
    const { from, to } = input.selection() ?? { from: 0, to: undefined };
    return statements(input.text().slice(from, to)).map((piece) => ({ ...piece, from: from + piece.from, to: from + piece.to }));
  }

  function runChosen() {
    const [script, whole] = [chosen(), statements(input.text())];
    const cut = script.find((piece) => !onlyReads(piece) && !whole.some(({ from, to }) => from === piece.from && to === piece.to));
    if (!cut || running) return start(run, script);
    ask({
      title: "Run part of a statement?",
      verb: "Run only this",
      danger: true,
      local: true,
      body: [h("p", {}, "The selection is only a part of a statement or a comment, and may change more than you meant."), h("pre", { class: "shown" }, cut.sql)],
      submit: async () => void start(run, script),
    });
  }

  /** @param {AbortController | null} now */
  function setRunning(now) {
    running = now;
    if (document.activeElement === stop) go.focus();
    stop.hidden = !now;
    go.ariaDisabled = goAll.ariaDisabled = output.ariaBusy = String(Boolean(now));
  }

  /** @param {Runner} runner @param {Piece[]} script */
  async function start(runner, script) {
    if (running) return;
    if (script.length === 0) return fill(status, "There is no SQL to run.");
    const [mine, text, began] = [new AbortController(), input.text(), performance.now()];

    /** @param {Piece} piece */
    function blame(piece) {
      const show = () => input.text() === text && input.markFailed(piece);
      show();
      return { line: text.slice(0, piece.from).split("\n").length, show };
    }

    setRunning(mine);
    input.markFailed(null);
    if (runner === run) record(text.slice(script[0].from, script[script.length - 1].to), where());
    fill(status, `Running ${plural(script.length, "statement")}…`);
    try {
      const done = await runner({ script, signal: mine.signal, blame, progress: (now) => fill(status, now) });
      fill(output, ...done.output);
      fill(status, `${done.word} in ${millis(performance.now() - began)}`, done.where && ` on ${done.where}`);
    } catch (error) {
      const harmless = runner !== run || script.every(onlyReads);
      fill(output, problem(mine.signal.aborted ? new ApiError("STOPPED", harmless ? "The query was stopped." : "Stopped waiting. Some or all of the SQL may have run.") : error));
      fill(status, mine.signal.aborted ? "Stopped" : "Failed");
    }
    setRunning(null);
    output.querySelector(":scope > .note:is(.bad, .warn)")?.scrollIntoView({ block: "nearest" });
  }

  const bar = h("div", { class: "toolbar" },
    go, goAll, explain && button("Plan", () => start(explain, chosen())), button("History", () => showHistory(input.replace)), stop,
    h("span", { class: "keys muted" }, h("kbd", {}, "Ctrl"), " ", h("kbd", {}, "Enter")), status,
  );
  // Below the buttons, so that they do not move under the pointer when a selection is made.
  return { element: h("div", { class: "editor" }, input.element, above, bar, selected, output), input, run: runChosen };
}
