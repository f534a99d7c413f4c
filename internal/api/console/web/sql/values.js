// SQLite's values, which keep the form that Hrana gives them, to and from text and plain JSON.

/** @import { Value } from "../lib/types.js" */

/** JSON's own words for a number, which TypeScript does not know yet. */
export const rawJSON = /** @type {{rawJSON: (text: string) => object}} */ (/** @type {unknown} */ (JSON)).rawJSON;

/** @param {string} value @returns {Value} */
export const text = (value) => ({ type: "text", value });

/** @param {number} n */
function real(n) {
  if (!Number.isFinite(n)) return n > 0 ? "Inf" : "-Inf";
  const digits = Object.is(n, -0) ? "-0" : String(n);
  return /[.e]/.test(digits) ? digits : `${digits}.0`;
}

/** @param {string} binary a character for each byte */
export const hex = (binary) => Array.from(binary, (c) => c.charCodeAt(0).toString(16).padStart(2, "0")).join("");

/** NULL is empty. @param {Value} value */
export function spell(value) {
  if (value.type === "null") return "";
  if (value.type === "blob") return `x'${hex(atob(value.base64))}'`;
  return value.type === "float" ? real(value.value) : value.value;
}

/** @param {string} typed */
export const isDecimal = (typed) => /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i.test(typed.trim());

/** Returns null if typed is no number, or is a whole one that 64 bits do not hold. @param {string} typed @returns {Value | null} */
export function number(typed) {
  const digits = typed.trim().replace(/^([+-]?)inf$/i, "$19e999");
  if (/^[+-]?\d+$/.test(digits)) return BigInt.asIntN(64, BigInt(digits)) === BigInt(digits) ? { type: "integer", value: String(BigInt(digits)) } : null;
  return isDecimal(digits) ? { type: "float", value: Number(digits) } : null;
}

/** Returns null unless typed is pairs of hex digits, which may be within x'…'. @param {string} typed @returns {Value | null} */
export function blob(typed) {
  const digits = typed.replace(/\s/g, "").replace(/^x'(.*)'$/i, "$1");
  if (digits.length % 2 || /[^\da-f]/i.test(digits)) return null;
  return { type: "blob", base64: btoa(digits.replace(/../g, (pair) => String.fromCharCode(parseInt(pair, 16)))) };
}

/** For JSON.stringify, in the form of the plain routes. @param {Value} value */
export function toPlain(value) {
  if (value.type === "null") return null;
  if (value.type === "blob") return { base64: value.base64.padEnd(4 * Math.ceil(value.base64.length / 4), "=") };
  return value.type === "text" ? value.value : rawJSON(spell(value).replace("Inf", "9e999"));
}

/** For JSON.stringify, which has no infinity. @param {Value} value */
export const toHrana = (value) => (value.type === "float" ? { type: "float", value: toPlain(value) } : value);

/** Parses JSON and leaves each number as it was written, in `{digits}`: a double holds neither 64 bits nor the point of 7.0. @param {string} json */
export const parseExactly = (json) =>
  JSON.parse(json, (_, value, /** @type {any} */ context = {}) => (typeof value === "number" ? { digits: context.source } : value));

/** @param {null | string | {digits: string} | {base64: string}} plain from parseExactly @returns {Value} */
export function fromPlain(plain) {
  if (plain === null) return { type: "null" };
  if (typeof plain === "string") return text(plain);
  if ("base64" in plain) return { type: "blob", base64: plain.base64 };
  return /[.e]/i.test(plain.digits) ? { type: "float", value: Number(plain.digits) } : { type: "integer", value: plain.digits };
}
