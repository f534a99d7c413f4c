// Runs SQL on an object through a Hrana cursor, so that a huge result never has to fit in the tab.
import { ApiError, lines, pathSegment, request } from "../lib/api.js";
import { noRows, rowKeeper, usualMaxRows } from "./source.js";
import { onlyReads } from "./text.js";
import { toHrana } from "./values.js";

/** @import { Result, RunOptions, Source, Statement } from "./source.js" */

/** @param {AsyncIterable<string>} stream @param {Statement[]} script @param {RunOptions} options */
async function collect(stream, script, { maxRows = usualMaxRows, keepGoing }) {
  /** @type {Result[]} */
  const results = [];
  const [keep, last] = [rowKeeper(maxRows), script.length - 1];
  let finished = false;
  for await (const line of stream) {
    const entry = JSON.parse(line);
    if (entry.type === "error") throw new ApiError(entry.error.code, entry.error.message);
    const step = entry.step ?? results.length - 1;
    const result = (results[step] ??= noRows(script[step].sql));
    if (entry.type === "step_begin") {
      result.columns = entry.cols.map((/** @type {{name: string | null}} */ column) => column.name ?? "");
    } else if (entry.type === "row" && !result.more) {
      keep(result, [entry.row], line.length);
      // The rest of a last query tells nothing. A write may still fail at its end.
      if (result.more && step === last && onlyReads(result)) return results;
    } else if (entry.type === "step_end") {
      [result.changed, finished] = [entry.affected_row_count, step === last];
    } else if (entry.type === "step_error") {
      [result.error, finished] = [new ApiError(entry.error.code, entry.error.message), step === last || !keepGoing];
    }
  }
  if (finished) return results;
  throw script.every(onlyReads) ? new ApiError("NO_ANSWER", "The answer was cut short.") : new ApiError("OUTCOME_UNKNOWN", "The answer was cut short. Some or all of the SQL may have run.");
}

/** An object as it is now. Each run is one stream. @param {string} name @returns {Source} */
export const present = (name) => ({
  name,
  async run(script, options = {}) {
    const [base, reads] = [`db/${pathSegment(name)}/v3`, script.every(onlyReads)];
    const steps = script.map(({ sql, args = [] }, i) => ({ stmt: { sql, args: args.map(toHrana) }, condition: i > 0 && !options.keepGoing ? { type: "ok", step: i - 1 } : null }));
    const response = await request(`${base}/cursor`, { body: { baton: null, batch: { steps } }, reads, key: options.key, signal: options.signal });
    const stream = lines(response);
    const { baton } = JSON.parse((await stream.next()).value ?? "{}");
    try {
      return { results: await collect(stream, script, options), servedBy: response.headers.get("Covey-Served-By") };
    } finally {
      // An open transaction would hold up every writer. A stream that cannot be closed expires by itself.
      if (baton && !reads) await request(`${base}/pipeline`, { body: { baton, requests: [{ type: "close" }] } }).catch(() => {});
    }
  },
});
