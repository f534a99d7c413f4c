// What SQL can be run on, and what comes of it.

/**
 * @import { ApiError } from "../lib/api.js"
 * @import { Value } from "../lib/types.js"
 * @typedef {{sql: string, args?: Value[]}} Statement
 * @typedef {{sql: string, columns: string[], rows: Value[][], more: boolean, changed: number, error?: ApiError}} Result
 * @typedef {{results: Result[], servedBy?: string | null}} Run
 * @typedef {{maxRows?: number, keepGoing?: boolean, key?: string, signal?: AbortSignal}} RunOptions a script stops at its first failure, unless keepGoing; key is an idempotency key
 * @typedef {{name: string, at?: string, run: (script: Statement[], options?: RunOptions) => Promise<Run>}} Source
 */

export const usualMaxRows = 1000;
/** Of JSON, in all the rows that one run keeps: more would bring the tab down. */
const maxLength = 100e6;

/** @param {string} sql @returns {Result} */
export const noRows = (sql) => ({ sql, columns: [], rows: [], more: false, changed: 0 });

/** Returns a function that adds rows to a result until it has enough, and then marks it. @param {number} maxRows */
export function rowKeeper(maxRows) {
  let room = maxLength;
  return (/** @type {Result} */ result, /** @type {Value[][]} */ rows, /** @type {number} */ length) => {
    if (result.more) return;
    room -= length;
    const fitting = room < 0 ? [] : rows.slice(0, maxRows - result.rows.length);
    result.rows.push(...fitting);
    result.more = fitting.length < rows.length;
  };
}

/** Runs one statement, and throws its error. @param {Source} source @param {Statement} statement @param {RunOptions} [options] */
export async function one(source, statement, options) {
  const [result] = (await source.run([statement], options)).results;
  if (result.error) throw result.error;
  return result;
}
