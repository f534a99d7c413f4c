// Fork, restore and export.
import { objectPath, order, request } from "./api.js";
import { ask, field, textInput } from "./dialog.js";
import { h } from "./dom.js";
import { bytes, moment } from "./format.js";
import { objectLink } from "./parts.js";

/**
 * @import { Child } from "./dom.js"
 * @typedef {{name: string, object: import("./types.js").ObjectInfo | null, tell: (note: Child) => void, replaced: () => void}} Target
 */

const sliderSteps = 1000;
const downloadStartMs = 60_000;

/** @param {Child[]} children */
const success = (...children) => h("p", { class: "note good" }, ...children);

/** A time to type, or to pick from the history. @param {Target} target @param {boolean} required @param {string} value */
function timeField(target, required, value = "") {
  const input = textInput({ required, value, placeholder: required ? "10m" : "now" });
  const range = target.object?.restorable;
  const parts = [field(required ? "Time" : "Time (optional)", input), h("p", { class: "hint" }, "An age such as 90s, 10m or 2d, or RFC 3339.")];
  if (range) {
    // The range ends at the bucket's last commit, but newer ones can be reached too.
    const [from, to] = [Date.parse(range.from), Date.now()];
    const slid = () => {
      const time = Math.round(from + ((to - from) * slider.valueAsNumber) / sliderSteps);
      // The start is finer than a Date: rounded, it would fall before the history.
      input.value = slider.ariaValueText = time >= to ? "0s" : time <= from ? range.from : new Date(time).toISOString();
    };
    const slider = h("input", { type: "range", max: sliderSteps, value: sliderSteps, "aria-label": "Pick from the history", oninput: slid });
    parts.push(slider, h("p", { class: "hint row" }, h("span", {}, moment(range.from)), h("span", {}, "now")));
  }
  return { element: h("div", {}, ...parts), value: () => input.value.trim() || undefined };
}

/** @param {Target} target */
export function forkObject(target) {
  const [to, at] = [textInput({ required: true, value: `${target.name}-fork` }), timeField(target, false)];
  ask({
    title: `Fork ${target.name}`,
    verb: "Fork",
    body: [h("p", {}, "A fork is a new object with this one's data. The source is not held up."), field("New name", to), at.element],
    async submit() {
      const fork = await order(`${objectPath(target.name)}/fork`, { to: to.value.trim(), at: at.value() });
      target.tell(success(h("span", {}, "Forked to ", h("a", { href: objectLink(fork.name) }, fork.name), ".")));
    },
  });
  to.select();
}

/** @param {Target} target @param {string} [time] */
export function restoreObject(target, time) {
  const at = timeField(target, true, time);
  ask({
    title: `Restore ${target.name}`,
    verb: "Restore",
    body: [h("p", {}, "Every client will see the database as it was at this time. The later writes stay in the history, so a restore can be undone."), at.element],
    async submit() {
      const existed = target.object !== null;
      const done = await order(`${objectPath(target.name)}/restore`, { at: at.value() });
      target.tell(success(`Restored to ${moment(done.at)}.`, existed && h("button", { onclick: () => restoreObject(target, done.undo_at) }, "Undo")));
      target.replaced();
    },
  });
}

/** @param {Target} target */
export function exportObject(target) {
  const [at, file] = [timeField(target, false), `${target.name}.db`];
  ask({
    title: `Export ${target.name}`,
    verb: "Download",
    body: [h("p", {}, `${file} is a plain SQLite file.`), at.element],
    async submit() {
      const time = at.value();
      // A plain link could carry the token only in its URL.
      const blob = await (await request(`admin/${objectPath(target.name)}/export${time ? `?at=${encodeURIComponent(time)}` : ""}`)).blob();
      const href = URL.createObjectURL(blob);
      h("a", { href, download: file }).click();
      setTimeout(() => URL.revokeObjectURL(href), downloadStartMs);
      target.tell(success(`Exported ${file}, ${bytes(blob.size)}.`));
    },
  });
}
