// The pieces that several pages share.
import { ApiError } from "./api.js";
import { h } from "./dom.js";
import { age, moment } from "./format.js";

/** @import { Child } from "./dom.js" */
/** @typedef {"good" | "warn" | "bad" | "idle"} Tone */

/** @param {string} name */
export const objectLink = (name) => `#/objects/${encodeURIComponent(name)}`;

/** @param {Tone} tone @param {string} text */
export const pill = (tone, text) => h("span", { class: `pill ${tone}` }, text);

/** @param {import("./types.js").ObjectInfo} object */
export function objectState(object) {
  if (object.sealed) return pill("idle", "Asleep");
  if (!object.members.some((m) => m.role === "owner" && m.live)) return pill("bad", "No live owner");
  return object.members.every((m) => m.live) ? pill("good", "Awake") : pill("warn", "Replica down");
}

/** Go writes a time that it does not have as the year 1. @param {string} time @param {string} text */
const stamp = (time, text) => (Date.parse(time) > 0 ? h("time", { datetime: time, title: moment(time) }, text) : "never");

/** @param {string} time */
export const ago = (time) => stamp(time, Date.now() - Date.parse(time) < 1000 ? "just now" : `${age(time)} ago`);

/** For what is not drawn again, where an age would go stale. @param {string} time */
export const date = (time) => stamp(time, new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" }));

/** @param {string} title @param {Child[]} children */
export const empty = (title, ...children) => h("div", { class: "empty" }, h("strong", {}, title), ...children);

/** @param {unknown} error */
export const problem = (error) =>
  h("p", { class: "note bad" }, error instanceof ApiError && h("code", {}, error.code), error instanceof Error ? error.message : String(error));

/** @param {string} title @param {Child} aside @param {Child[]} children */
export const card = (title, aside, ...children) =>
  h("section", { class: "card", "aria-label": title }, h("header", {}, h("h2", {}, title), h("span", { class: "muted" }, aside)), ...children);

/** @param {[string, Child][]} pairs */
export const facts = (pairs) => h("dl", { class: "facts" }, ...pairs.map(([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value))));

/** A table that scrolls by itself when it is too wide. @param {string} label @param {Child[]} heads @param {Element[]} rows */
export const table = (label, heads, rows) =>
  h("div", { class: "scroll" }, h("table", { "aria-label": label }, h("thead", {}, h("tr", {}, ...heads)), h("tbody", {}, ...rows)));

/** @param {string} text */
export const head = (text) => h("th", { scope: "col" }, text);

/** @param {string} text */
export const numberHead = (text) => h("th", { scope: "col", class: "number" }, text);

/** @param {Child} value */
export const numberCell = (value) => h("td", { class: "number" }, value);
