// A field for a time in an object's history, above a chart of when it was written to.
import { objectPath, read, turns } from "../lib/api.js";
import { field, textInput } from "../lib/dialog.js";
import { fill, h, svg } from "../lib/dom.js";
import { age, clock, moment, plural } from "../lib/format.js";
import { button, problem } from "../lib/parts.js";
import { parseTime } from "./time.js";

/** @import { Commits, Slot, TimeRange } from "../lib/types.js" */

const slotCount = 80;
/** The slots on either side of the picked one that fill the chart after a zoom. */
const zoomReach = 2;

/** @param {import("./subject.js").Subject} subject @param {{required: boolean, value?: string}} options */
export function timePicker(subject, { required, value = "" }) {
  /** @type {Commits | null} */
  let commits = null;
  /** The ranges that were zoomed into. @type {TimeRange[]} */
  const zooms = [];
  /** The whole history, and how far the node's clock is ahead of the browser's. */
  let [earliest, skewMs] = ["", 0];
  /** What the field means. An age counts from when it was typed, so what is shown is what is sent. @type {string | Error} */
  let picked = "";
  const nextTurn = turns(subject.signal);

  const meaning = h("span", { role: "status" });
  const input = textInput({ required, value, placeholder: required ? "14:30, or 10 minutes ago" : "now", oninput: typed });
  const [bars, ends, caption] = [svg("svg", { viewBox: `0 0 ${slotCount} 1`, preserveAspectRatio: "none", "aria-hidden": "true" }), h("p", { class: "hint row" }), h("span", { class: "hint" }, "Reading the history…")];
  const slider = h("input", { type: "range", max: slotCount - 1, value: slotCount - 1, "aria-label": "Pick from the history", oninput: slid, onclick: slid, onkeydown: step });
  const [zoomIn, zoomOut] = [button("Zoom in", () => zoom(), { class: "link" }), button("Zoom out", () => zooms.pop() && load(), { class: "link" })];
  const chart = h("div", { class: "commits" }, h("div", { class: "bars", hidden: true }, bars, slider), ends, h("div", { class: "row" }, caption, h("span", { class: "buttons" }, zoomIn, zoomOut)));

  /** The last slot that began at or before the time in the field. */
  const current = () => (typeof picked === "string" && picked ? commits?.slots.findLast((slot) => Date.parse(slot.first) <= Date.parse(/** @type {string} */ (picked))) : undefined);

  function typed() {
    const now = Date.now() + skewMs;
    try {
      picked = input.value.trim() && parseTime(input.value, now);
      if (Date.parse(picked) > now + 1000) throw new Error(`${moment(picked)} is in the future.`);
      if (Date.parse(picked) < Date.parse(earliest)) throw new Error(`${moment(picked)} is before the history, which begins at ${moment(earliest)}.`);
      fill(meaning, picked ? `That is ${moment(picked)}, ${age(Date.parse(picked) - skewMs)} ago.` : "Type a time, or pick a write below.");
    } catch (error) {
      picked = /** @type {Error} */ (error);
      fill(meaning, h("span", { class: "warn toned" }, picked.message));
    }
    draw();
  }

  /** @param {Slot | undefined} slot */
  function pick(slot) {
    if (!slot) return;
    input.value = slot.last;
    typed();
  }

  function slid() {
    const distance = (/** @type {Slot} */ slot) => Math.abs(slot.index - slider.valueAsNumber);
    pick(commits?.slots.toSorted((a, b) => distance(a) - distance(b))[0]);
  }

  /** The arrows go from write to write, over the gaps. @param {KeyboardEvent} event */
  function step(event) {
    const [slots, slot] = [commits?.slots ?? [], current()];
    const here = slot ? slots.indexOf(slot) : slots.length;
    const to = { ArrowLeft: here - 1, ArrowDown: here - 1, ArrowRight: here + 1, ArrowUp: here + 1, Home: 0, End: slots.length - 1 }[event.key];
    if (to === undefined) return;
    event.preventDefault();
    pick(slots[to]);
  }

  function zoom() {
    const slot = current();
    if (!commits || !slot) return;
    const width = Math.max(1, (Date.parse(commits.to) - Date.parse(commits.from)) / slotCount);
    const [from, to] = [Date.parse(slot.first) - zoomReach * width, Date.parse(slot.last) + zoomReach * width].map((ms) => new Date(ms).toISOString());
    zooms.push({ from, to });
    load();
  }

  function draw() {
    const slot = current();
    [zoomIn.ariaDisabled, zoomOut.ariaDisabled] = [String(!slot), String(zooms.length === 0)];
    if (!commits) return;
    const [peak, about] = [Math.max(...commits.slots.map((s) => s.commits)), commits.exact ? "" : "about "];
    // By the square root, one write still shows beside thousands.
    const height = (/** @type {Slot} */ s) => Math.max(0.12, Math.sqrt(s.commits / peak));
    fill(bars, ...commits.slots.map((s) => svg("rect", { x: s.index + 0.1, width: 0.8, y: 1 - height(s), height: height(s), class: s === slot ? "picked" : slot && s.index > slot.index && "later" })));
    if (slot) slider.value = String(slot.index);
    const total = commits.slots.reduce((sum, s) => sum + s.commits, 0);
    const text = slot ? `${about}${plural(slot.commits, "write")} in this bar` : `${about}${plural(total, "write")} in this range`;
    fill(caption, (slider.ariaValueText = text));
    fill(ends, h("span", {}, clock(commits.from)), h("span", {}, clock(commits.to)));
    /** @type {HTMLElement} */ (bars.parentElement).hidden = false;
  }

  async function load() {
    const turn = nextTurn();
    try {
      const answer = (commits = await read(`${objectPath(subject.name)}/commits?${new URLSearchParams({ slots: String(slotCount), ...zooms.at(-1) })}`, turn));
      if (zooms.length === 0) [earliest, skewMs] = [answer.from, Date.parse(answer.to) - Date.now()];
      draw();
    } catch (error) {
      if (!turn.aborted) fill(caption, problem(error));
    }
  }

  typed();
  load();
  return {
    element: h("div", {}, field(required ? "Time" : "Time (optional)", input, meaning), chart),
    /** Empty for the present. It throws if what was typed is no time. */
    value() {
      if (picked instanceof Error) throw picked;
      return picked;
    },
    check: () => input.reportValidity() && !(picked instanceof Error),
  };
}
