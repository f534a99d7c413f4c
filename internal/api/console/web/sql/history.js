// The SQL that has been run in this browser.
import { ask } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { shorten } from "../lib/format.js";
import { ago, button, empty } from "../lib/parts.js";
import { kept } from "../lib/store.js";

const maxEntries = 100;
const maxLength = 20_000;
const previewLength = 400;

const entries = kept(localStorage, "history", /** @type {{sql: string, where: string, time: string}[]} */ ([]));

/** @param {string} sql @param {string} where */
export function record(sql, where) {
  const others = entries.get().filter((entry) => entry.sql !== sql);
  if (sql.length <= maxLength) entries.set([{ sql, where, time: new Date().toISOString() }, ...others].slice(0, maxEntries));
}

/** @param {(sql: string) => void} pick */
export function showHistory(pick) {
  const items = entries.get().map(({ sql, where, time }) =>
    h("li", {}, h("button", { type: "button", onclick: () => (dialog.close(), pick(sql)) }, h("code", {}, shorten(sql, previewLength)), h("small", {}, `${where} · `, ago(time)))),
  );
  const dialog = ask({
    title: "History",
    wide: true,
    body: items.length > 0 ? [h("p", { class: "muted" }, "Pick one to put it in the editor. It does not run."), h("ul", { class: "history" }, ...items)] : [empty("Nothing has been run in this browser")],
    aside: items.length > 0 && button("Clear the history", () => (entries.set([]), dialog.close())),
  });
}
