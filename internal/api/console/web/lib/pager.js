import { fill, h } from "./dom.js";
import { count, plural } from "./format.js";

/** The footer of a paged table. @param {number} size @param {string} noun @param {(page: number) => void} go */
export function pager(size, noun, go) {
  /** @type {Record<string, number>} */
  let targets = {};
  const status = h("span", { class: "muted", role: "status" });
  const buttons = ["First", "Previous", "Next", "Last"].map((label) => h("button", { onclick: () => targets[label] && go(targets[label]) }, label));

  /** @param {number} page @param {number} shown @param {number | string} total or why it is not known */
  function show(page, shown, total) {
    const [before, last] = [(page - 1) * size, typeof total === "number" ? Math.max(1, Math.ceil(total / size)) : 0];
    const more = last ? page < last : shown === size;
    targets = { First: page > 1 ? 1 : 0, Previous: Math.min(page - 1, last || page), Next: more ? page + 1 : 0, Last: page === last ? 0 : last };
    // A disabled button would drop the keyboard's focus.
    for (const button of buttons) button.ariaDisabled = String(!targets[button.textContent]);
    const range = shown > 0 ? `${count(before + 1)}–${count(before + shown)}` : "None";
    fill(status, typeof total === "number" ? `${range} of ${plural(total, noun)} · page ${count(page)} of ${count(last)}` : `${range} · page ${count(page)} · ${total}`);
  }

  return { element: h("footer", {}, status, h("div", { class: "buttons" }, ...buttons)), show };
}
