// A live plot with one line for each node.
import { h, patch, svg } from "../lib/dom.js";
import { age } from "../lib/format.js";
import { card } from "../lib/parts.js";
import { cluster, gapMs, hue, keepMs } from "./watch.js";

/**
 * @import { Reading, Sample } from "./watch.js"
 * @typedef {{title: string, about: string, key: keyof Reading, format: (n: number) => string, leastTop: number, binary?: boolean}} Measure
 */

const size = 1000;
const spansMs = [30_000, 60_000, 120_000, keepMs];

/** Returns a round number, whose half is round too, that is at least peak. @param {number} peak @param {Measure} measure */
function ceiling(peak, measure) {
  const least = Math.max(peak, measure.leastTop);
  if (measure.binary) return 2 ** Math.ceil(Math.log2(least));
  const unit = 10 ** Math.floor(Math.log10(least));
  return unit * ([1, 2, 3, 4, 6, 8].find((step) => step * unit >= least) ?? 10);
}

/** Returns the unbroken stretches of a node's values, as [time, value]. @param {string} id @param {Measure} measure */
function stretches(id, measure) {
  /** @type {[number, number][][]} */
  const all = [];
  let last = 0;
  for (const { time, readings } of cluster.samples) {
    const value = readings.get(id)?.[measure.key] ?? null;
    if (value !== null && time - last > gapMs) all.push([]);
    if (value !== null) all[all.length - 1].push([time, value]);
    last = value === null ? 0 : time;
  }
  return all;
}

/** @param {[number, number][]} points in the picture's units */
function curve(points) {
  const line = `M${points.map(([x, y]) => `${x.toFixed(1)},${y.toFixed(1)}`).join("L")}`;
  // The step of no length draws a lone point as a dot.
  return [svg("path", { class: "area", d: `${line}V${size}H${points[0][0].toFixed(1)}Z` }), svg("path", { class: points.length > 1 ? "line" : "line dot", d: `${line}h0` })];
}

/** @param {Measure} measure @param {Sample | undefined} sample @param {boolean} past */
const legend = (measure, sample, past) => [
  ...cluster.nodes.map((node) => {
    const value = sample?.readings.get(node.id)?.[measure.key] ?? null;
    return h("span", { class: `node ${hue(node.name)}` }, node.name, h("b", {}, value === null ? "–" : measure.format(value)));
  }),
  past && sample && h("span", { class: "muted" }, `${age(sample.time)} ago`),
];

/** The pointer and the arrow keys read values off the past. @param {Measure} measure */
export function plot(measure) {
  /** @type {Sample | undefined} */
  let picked;
  let spanMs = spansMs[0];
  const picture = svg("svg", { viewBox: `0 0 ${size} ${size}`, preserveAspectRatio: "none", "aria-hidden": "true" });
  const [scale, times, values] = ["scale", "times", "legend"].map((name) => h("div", { class: name }));
  const label = `${measure.title}: the arrow keys step through time`;
  const canvas = h("div", { class: "canvas", tabindex: 0, role: "img", "aria-label": label, onpointermove: point, onkeydown: step, onpointerleave: () => pick(), onblur: () => pick() }, picture);

  /** @param {Sample} [sample] */
  function pick(sample) {
    picked = sample;
    draw();
  }

  /** @param {PointerEvent} event */
  function point(event) {
    const box = canvas.getBoundingClientRect();
    const time = cluster.heard - (spanMs * (box.right - event.clientX)) / box.width;
    pick(cluster.samples.find((s) => s.time >= time - 500));
  }

  /** @param {KeyboardEvent} event */
  function step(event) {
    const by = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (by) pick(cluster.samples[Math.max(0, (picked ? cluster.samples.indexOf(picked) : cluster.samples.length - 1) + by)]);
  }

  function draw() {
    spanMs = spansMs.find((ms) => ms >= cluster.heard - (cluster.samples[0]?.time ?? 0)) ?? keepMs;
    const series = cluster.nodes.map((node) => ({ node, all: stretches(node.id, measure) }));
    const top = ceiling(series.flatMap((s) => s.all.flat()).reduce((peak, [, value]) => Math.max(peak, value), 0), measure);
    const x = (/** @type {number} */ time) => size * (1 - (cluster.heard - time) / spanMs);
    patch(
      picture,
      svg("path", { class: "grid", d: `M0,0H${size}M0,${size / 2}H${size}M0,${size}H${size}` }),
      ...series.map(({ node, all }) => svg("g", { class: hue(node.name) }, ...all.flatMap((points) => curve(points.map(([t, v]) => [x(t), size * (1 - v / top)]))))),
      picked && svg("path", { class: "cursor", d: `M${x(picked.time)},0V${size}` }),
    );
    patch(scale, ...[top, top / 2, 0].map((value) => h("span", {}, value ? measure.format(value) : "0")));
    patch(times, h("span", {}, `${age(Date.now() - spanMs)} earlier`), h("span", {}, cluster.error ? "last answer" : "now"));
    patch(values, ...legend(measure, picked ?? cluster.samples.at(-1), Boolean(picked)));
  }

  return { element: card(measure.title, measure.about, h("div", { class: "plot" }, scale, canvas, times, values)), draw };
}
