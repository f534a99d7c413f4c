// Runs SQL through a Hrana cursor: integers arrive as strings, with all their bits,
// and a huge result never has to fit in the tab.
import { ApiError, request } from "./api.js";
import { onlyReads } from "./sqltext.js";

/**
 * @import { Value } from "./types.js"
 * @typedef {{sql: string, columns: {name: string | null, decltype: string | null}[], rows: Value[][], more: boolean,
 *   changed: number, ended: boolean, error?: ApiError}} Result
 * @typedef {{results: Result[], servedBy: string | null, ms: number, rolledBack: boolean}} Run
 */

/** Yields each line of JSON. @param {Response} response */
async function* entries(response) {
  const reader = /** @type {ReadableStream} */ (response.body).pipeThrough(new TextDecoderStream()).getReader();
  let partial = "";
  try {
    for (let chunk; !(chunk = await reader.read()).done; ) {
      const lines = chunk.value.split("\n");
      lines[0] = partial + lines[0];
      partial = lines.pop() ?? "";
      for (const line of lines) yield JSON.parse(line);
    }
  } catch {
    throw new ApiError("OUTCOME_UNKNOWN", "The answer was cut short. The SQL may have run.");
  } finally {
    reader.cancel().catch(() => {});
  }
}

/** @param {AsyncIterable<any>} stream @param {string[]} script @param {number} maxRows */
async function collect(stream, script, maxRows) {
  /** @type {Result[]} */
  const results = [];
  for await (const entry of stream) {
    if (entry.type === "error") throw new ApiError(entry.error.code, entry.error.message);
    const step = entry.step ?? results.length - 1;
    const result = (results[step] ??= { sql: script[step], columns: entry.cols ?? [], rows: [], more: false, changed: 0, ended: false });
    if (entry.type === "step_error") result.error = new ApiError(entry.error.code, entry.error.message);
    else if (entry.type === "step_end") Object.assign(result, { changed: entry.affected_row_count, ended: true });
    else if (entry.type === "row" && result.rows.length < maxRows) result.rows.push(entry.row);
    else if (entry.type === "row" && !result.more) {
      result.more = true;
      // The rest of a last query tells nothing. A write may still fail at its end.
      if (step === script.length - 1 && onlyReads(result.sql)) return results;
    }
  }
  if (!results.at(-1)?.error && !results[script.length - 1]?.ended) throw new ApiError("OUTCOME_UNKNOWN", "The answer ended early. The SQL may have run.");
  return results;
}

/** Ends a stream, whose open transaction would hold up every writer. Reports whether it had one. @param {string} base @param {string} baton */
async function close(base, baton) {
  const response = await request(`${base}/pipeline`, { body: { baton, requests: [{ type: "get_autocommit" }, { type: "close" }] } });
  return (await response.json()).results[0].response?.is_autocommit === false;
}

/**
 * Runs statements on one stream, up to the first that fails.
 * @param {string} name @param {string[]} script @param {{maxRows?: number, signal?: AbortSignal}} options @returns {Promise<Run>}
 */
export async function runScript(name, script, { maxRows = 1000, signal } = {}) {
  const base = `db/${encodeURIComponent(name)}/v3`;
  const steps = script.map((sql, i) => ({ stmt: { sql }, condition: i > 0 ? { type: "ok", step: i - 1 } : null }));
  const began = performance.now();
  const response = await request(`${base}/cursor`, { body: { baton: null, batch: { steps } }, signal });
  const stream = entries(response);
  const baton = (await stream.next()).value?.baton;
  /** @type {Run} */
  const run = { results: [], servedBy: response.headers.get("Covey-Served-By"), ms: 0, rolledBack: false };
  try {
    run.results = await collect(stream, script, maxRows);
    run.ms = performance.now() - began;
  } finally {
    // A stream that cannot be closed expires by itself.
    if (baton && !script.every(onlyReads)) run.rolledBack = await close(base, baton).catch(() => false);
  }
  return run;
}
