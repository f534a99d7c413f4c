// Reads a time as people type it.
import { parse } from "../libraries/chrono.js";

/** @type {Record<string, number>} */
const unitMs = { d: 86_400_000, h: 3_600_000, m: 60_000, s: 1000, ms: 1 };
const examples = "Try 14:30, yesterday 9am, 10 minutes ago, 2h, or 2027-01-31 14:30:05.";

/**
 * Returns RFC 3339. A time with no zone is the browser's.
 * @param {string} typed @param {number} now by the node's clock
 */
export function parseTime(typed, now) {
  const text = typed.trim().replace(/\s+/g, " ");
  // It may pick one commit, with more digits than a Date has.
  if (/^\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)$/i.test(text) && Date.parse(text)) return text.toUpperCase().replace(" ", "T");
  const age = /^-?((?:\d+(?:\.\d+)? ?(?:ms|[dhms]) ?)+)(?:ago)?$/i.exec(text)?.[1];
  if (age) {
    const parts = [...age.toLowerCase().matchAll(/([\d.]+) ?([a-z]+)/g)];
    return new Date(now - parts.reduce((sum, [, n, unit]) => sum + Number(n) * unitMs[unit], 0)).toISOString();
  }
  const [, first, second] = /(?:^|[^\d:./-])(\d\d?)[./-](\d\d?)(?:[./-]\d|\.? )/.exec(text) ?? [];
  if (Number(first) <= 12 && Number(second) <= 12 && Number(first) !== Number(second)) {
    throw new Error(`${first} and ${second} could each be the month. Name it, or put the year first, as in 2027-01-31 14:30.`);
  }
  const found = parse(text, new Date(now));
  if (found.length !== 1 || found[0].end || found[0].text.length < text.length) throw new Error(`“${text}” is no time. ${examples}`);
  const [{ start }] = found;
  if (!start.isCertain("hour") && !/\b(ago|noon|midnight)\b/i.test(text)) throw new Error(`Add a time of day, as in “${text} 14:30”.`);
  return start.date().toISOString();
}
