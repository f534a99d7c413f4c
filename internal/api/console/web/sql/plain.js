// Runs SQL through the admin routes that answer with lines of a table: the catalog, a prefix, and an object's past.
import { ApiError, hasCode, lines, objectPath, request } from "../lib/api.js";
import { noRows, rowKeeper, usualMaxRows } from "./source.js";
import { fromPlain, parseExactly, toPlain } from "./values.js";

/** @import { Result, RunOptions, Source, Statement } from "./source.js" */

/**
 * It stops reading once it has enough rows.
 * @param {string} path @param {Statement & Record<string, unknown>} question
 * @param {RunOptions & {each?: (line: any) => void}} options `each` gets the lines that are not the table's
 */
export async function readTable(path, question, { maxRows = usualMaxRows, signal, each } = {}) {
  const [result, keep] = [noRows(question.sql), rowKeeper(maxRows)];
  const response = await request(`admin/${path}`, { body: { ...question, args: question.args?.map(toPlain) }, reads: true, signal });
  for await (const line of lines(response)) {
    const entry = line.startsWith('{"rows"') ? parseExactly(line) : JSON.parse(line);
    if (entry.code) throw new ApiError(entry.code, entry.message);
    if (entry.columns) result.columns = entry.columns;
    else if (entry.rows) keep(result, entry.rows.map((/** @type {any[]} */ row) => row.map(fromPlain)), line.length);
    else each?.(entry);
    if (entry.end || result.more) return result;
  }
  throw new ApiError("NO_ANSWER", "The answer was cut short.");
}

/** An object as it was at a time, which can only be read. @param {string} name @param {string} at @returns {Source} */
export const past = (name, at) => ({
  name,
  at,
  async run(script, options = {}) {
    /** @type {Result[]} */
    const results = [];
    for (const { sql, args } of script) {
      const failed = (/** @type {ApiError} */ error) => (hasCode(error, "NO_ANSWER", "UNAVAILABLE") ? Promise.reject(error) : { ...noRows(sql), error });
      results.push(await readTable(`${objectPath(name)}/sql`, { sql, args, at }, options).catch(failed));
      if (results.at(-1)?.error && !options.keepGoing) break;
    }
    return { results };
  },
});
