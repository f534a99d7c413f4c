// The pieces that several pages share.
import { ApiError } from "./api.js";
import { h } from "./dom.js";
import { age, moment } from "./format.js";
import { objectLink } from "./links.js";

/** @import { Child } from "./dom.js" */
/** @typedef {"good" | "warn" | "bad" | "idle"} Tone */

/** @param {Tone} tone @param {string} text */
export const pill = (tone, text) => h("span", { class: `pill ${tone}` }, text);

/** Go writes a time that it does not have as the year 1. @param {string} time */
export const ago = (time) =>
  Date.parse(time) > 0 ? h("time", { datetime: time, title: moment(time) }, Date.now() - Date.parse(time) < 1000 ? "just now" : `${age(time)} ago`) : "never";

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

/** A column's head that sorts by it. @param {Child} label @param {"ascending" | "descending" | false} order @param {boolean} numeric @param {() => void} sort */
export const sortHead = (label, order, numeric, sort) =>
  h("th", { scope: "col", class: numeric && "number", "aria-sort": order }, h("button", { class: "sort", onclick: sort }, label));

/** Covey's own databases, such as "(catalog)", have no page. @param {string} name @param {string} [tab] */
export const objectName = (name, tab) => (name.startsWith("(") ? h("span", {}, name) : h("a", { class: "name", href: objectLink(name, tab) }, name));

/** A handler that the second click of a double click does not run. @param {() => void} action */
export const deliberate = (action) => (/** @type {MouseEvent} */ event) => (event.detail > 1 ? event.preventDefault() : action());

/** @param {string} label @param {() => void} action @param {import("./dom.js").Attributes} attributes */
export const button = (label, action, attributes = {}) => h("button", { type: "button", onclick: deliberate(action), ...attributes }, label);

/** Objects that failed, with the cause. @param {import("./types.js").Failure[]} failures */
export const failureTable = (failures) =>
  table("Failures", ["Object", "Error"].map(head), failures.map(({ name, code, message }) =>
    h("tr", {}, h("th", { scope: "row" }, objectName(name, "sql")), h("td", { class: "prose" }, code && h("code", { class: "muted" }, `${code} `), message)),
  ));
