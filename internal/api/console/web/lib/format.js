// Numbers and times, for people.

const threeDigits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });

/** @param {number} n */
export const count = (n) => n.toLocaleString("en");

/** @param {number} n */
export const rough = (n) => threeDigits.format(n);

/** @param {number} n @param {string} noun */
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;

/** @param {number} n */
export function bytes(n) {
  const units = ["B", "KB", "MB", "GB", "TB"];
  let unit = 0;
  for (; n >= 1000 && unit < units.length - 1; unit++) n /= 1024;
  return `${rough(n)} ${units[unit]}`;
}

/** @param {number} ms */
export const millis = (ms) => (ms < 1000 ? `${rough(ms)} ms` : `${rough(ms / 1000)} s`);

/** @param {string | number} since */
export function age(since) {
  const seconds = Math.max(0, Math.floor((Date.now() - new Date(since).getTime()) / 1000));
  if (seconds < 60) return `${seconds} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min`;
  return seconds < 172_800 ? `${Math.floor(seconds / 3600)} h` : `${Math.floor(seconds / 86_400)} days`;
}

// Swedish has ISO 8601's order, which nobody misreads and the time picker takes back.
const localTime = new Intl.DateTimeFormat("sv", { dateStyle: "short", timeStyle: "medium" });
const localZone = new Intl.DateTimeFormat("en", { timeZoneName: "shortOffset" });

/** In the browser's zone. @param {string | number} time */
export const clock = (time) => localTime.format(new Date(time));

/** The same, and says which that is. @param {string | number} time */
export const moment = (time) => `${clock(time)} ${localZone.formatToParts(new Date(time)).find((part) => part.type === "timeZoneName")?.value}`;

/** @param {string} text @param {number} most */
export const shorten = (text, most) => (text.length > most ? `${text.slice(0, most)}…` : text);

/** @param {import("./types.js").Position} p */
export const position = (p) => `epoch\u00a0${p.epoch} · gen\u00a0${p.generation} · byte\u00a0${count(p.length)}`;
