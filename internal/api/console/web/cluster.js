// Watches the nodes for as long as the tab is open, so that the plots have a past on every visit.
import { poll, read } from "./api.js";

/**
 * @import { NodeInfo } from "./types.js"
 * @typedef {{writes: number, calls: number, latencyMs: number | null, replicaLag: number, bucketLag: number}} Reading
 * @typedef {{time: number, readings: Map<string, Reading>}} Sample
 * @typedef {NodeInfo & {seen: number, gone: boolean}} KnownNode
 */

const pauseMs = 1000;
export const keepMs = 300_000;
/** Samples further apart than this are not joined. */
export const gapMs = 10_000;

/** Sends "change" after each attempt to read the nodes. */
export const cluster = Object.assign(new EventTarget(), {
  /** With those that left lately: a node that dies must not just vanish. */
  nodes: /** @type {KnownNode[]} */ ([]),
  samples: /** @type {Sample[]} */ ([]),
  error: /** @type {unknown} */ (null),
  heard: 0,
});

/** @param {KnownNode | undefined} before @param {NodeInfo} node @param {number} now @returns {Reading | null} */
function reading(before, node, now) {
  // A restart sets the totals back to zero.
  if (!node.load || !before?.load || before.started !== node.started || now - before.seen > gapMs) return null;
  const seconds = (now - before.seen) / 1000;
  const commits = node.load.commits - before.load.commits;
  return {
    writes: commits / seconds,
    calls: (node.load.calls - before.load.calls) / seconds,
    latencyMs: commits > 0 ? (1000 * (node.load.release_seconds - before.load.release_seconds)) / commits : null,
    replicaLag: node.load.replica_lag_bytes,
    bucketLag: node.load.bucket_lag_bytes,
  };
}

/** @param {NodeInfo[]} live */
function record(live) {
  const now = Date.now();
  /** @type {Map<string, Reading>} */
  const readings = new Map();
  for (const node of live) {
    const value = reading(cluster.nodes.find((n) => n.id === node.id), node, now);
    if (value) readings.set(node.id, value);
  }
  const gone = cluster.nodes.filter((n) => now - n.seen < keepMs && !live.some((l) => l.id === n.id));
  cluster.nodes = [...live.map((n) => ({ ...n, seen: now, gone: false })), ...gone.map((n) => ({ ...n, load: undefined, problem: undefined, gone: true }))]
    .sort((a, b) => a.name.localeCompare(b.name, "en", { numeric: true }));
  cluster.samples = [...cluster.samples.filter((s) => now - s.time < keepMs), { time: now, readings }];
  cluster.heard = now;
}

export const watchCluster = () =>
  poll(pauseMs, null, async () => {
    try {
      record((await read("nodes?load")).nodes);
      cluster.error = null;
    } catch (error) {
      cluster.error = error;
    }
    cluster.dispatchEvent(new Event("change"));
  });

/** @param {KnownNode} node @returns {[import("./parts.js").Tone, string]} */
export function health(node) {
  if (node.gone) return ["idle", "Gone"];
  if (!node.reachable || !node.load) return ["bad", "Unreachable"];
  if (node.draining) return ["warn", "Draining"];
  return node.problem ? ["warn", "Not ready"] : ["good", "Healthy"];
}

/** The class that gives a node the same colour on every page. @param {string | undefined} name */
export function hue(name) {
  const index = cluster.nodes.findIndex((n) => n.name === name);
  return index < 0 ? "hue" : `hue hue-${index % 6}`;
}
