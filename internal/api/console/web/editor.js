// The SQL editor: a real textarea, with its text drawn again in colour behind it.
import { ApiError } from "./api.js";
import { fill, h } from "./dom.js";
import { millis } from "./format.js";
import { runScript } from "./hrana.js";
import { card, problem } from "./parts.js";
import { results } from "./results.js";
import { schema } from "./schema.js";
import { keywords, onlyReads, statements, tokens } from "./sqltext.js";

const maxColouredLength = 20_000;

/** What was typed for each object, while the page is open. @type {Map<string, string>} */
const drafts = new Map();

/** @param {string} sql */
function coloured(sql) {
  if (sql.length > maxColouredLength) return [sql];
  return tokens(sql).map(({ kind, text }) => {
    if (kind === "word" && keywords.has(text.toUpperCase())) return h("span", { class: "sql-keyword" }, text);
    return ["comment", "string", "number"].includes(kind) ? h("span", { class: `sql-${kind}` }, text) : text;
  });
}

/** @param {string} name @param {() => void} run */
function sqlInput(name, run) {
  const backdrop = h("pre", { "aria-hidden": "true" });
  const input = h("textarea", { "aria-label": "SQL", placeholder: "SELECT * FROM sqlite_schema", spellcheck: "false", autocapitalize: "off", autocomplete: "off", oninput: typed, onkeydown: pressed });

  function typed() {
    drafts.set(name, input.value);
    // A last line that is empty would have no height.
    fill(backdrop, ...coloured(input.value), "\n");
  }

  /** @param {KeyboardEvent} event */
  function pressed(event) {
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    run();
  }

  input.value = drafts.get(name) ?? "";
  typed();
  return {
    element: h("div", { class: "code" }, h("div", {}, backdrop, input)),
    chosen: () => input.value.slice(input.selectionStart, input.selectionEnd) || input.value,
  };
}

/** @param {string} name @param {AbortSignal} signal */
export function editor(name, signal) {
  /** @type {AbortController | null} */
  let running = null;
  const input = sqlInput(name, () => run(input.chosen()));
  const tables = schema(name, signal, run);
  const [output, status] = [h("div", { class: "output" }), h("span", { class: "muted", role: "status" })];
  const stop = h("button", { hidden: true, onclick: () => running?.abort() }, "Stop");
  const go = h("button", { class: "primary", onclick: () => run(input.chosen()) }, "Run");

  /** @param {AbortController | null} now */
  function setRunning(now) {
    running = now;
    if (document.activeElement === stop) go.focus();
    [stop.hidden, go.ariaDisabled, output.ariaBusy] = [!now, String(Boolean(now)), String(Boolean(now))];
  }

  /** @param {string} sql */
  async function run(sql) {
    const script = statements(sql);
    if (running) return;
    if (script.length === 0) return fill(status, "There is no SQL to run.");
    const [mine, reads] = [new AbortController(), script.every(onlyReads)];
    setRunning(mine);
    fill(status, "Running…");
    try {
      // Leaving the page ends a query, but lets a write finish.
      const done = await runScript(name, script, { signal: reads ? AbortSignal.any([signal, mine.signal]) : mine.signal });
      fill(output, ...results(done, script.length));
      const failed = done.results.at(-1)?.error;
      fill(status, `${failed ? "Failed" : "Ran"} in ${millis(done.ms)}`, done.servedBy && ` on ${done.servedBy.replace(/; role=(\w+)$/, " ($1)")}`);
      if (!reads || !tables.isLoaded()) tables.load();
    } catch (error) {
      fill(output, problem(mine.signal.aborted ? new ApiError("STOPPED", reads ? "The query was stopped." : "Stopped waiting. Some or all of the SQL may have run.") : error));
      fill(status, "Failed");
    }
    setRunning(null);
  }

  const bar = h("div", { class: "toolbar" }, go, stop, h("span", { class: "keys muted" }, h("kbd", {}, "Ctrl"), " ", h("kbd", {}, "Enter")), status);
  return {
    element: card("SQL", "runs the selection, or all of it", h("div", { class: "sql" }, tables.element, h("div", { class: "editor" }, input.element, bar, output))),
    /** @param {boolean} awake */
    open: (awake) => (awake ? tables.load() : tables.forget()),
    /** Drops what a restore has made untrue. */
    replaced() {
      fill(output);
      fill(status);
      if (tables.isLoaded()) tables.load();
    },
  };
}
