// Watches the nodes for as long as the tab is open, so that the plots have a past on every visit.
import { poll, read } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { clock } from "../lib/format.js";

/**
 * @import { Health, NodeInfo, Status } from "../lib/types.js"
 * @typedef {{writes: number, calls: number, latencyMs: number | null, replicaLag: number, bucketLag: number}} Reading
 * @typedef {{time: number, readings: Map<string, Reading>}} Sample
 * @typedef {NodeInfo & {seen: number, gone: boolean, missing?: boolean}} KnownNode
 */

const pauseMs = 1000;
/** A check has every node write to the bucket, so it is rare while the nodes stay as they are. */
const checkEveryMs = 10_000;
export const keepMs = 300_000;
/** Samples further apart than this are not joined. */
export const gapMs = 10_000;

/** Sends "change" after each attempt to read the nodes, or their health. */
export const cluster = Object.assign(new EventTarget(), {
  /** With those that left lately: a node that dies must not just vanish. */
  nodes: /** @type {KnownNode[]} */ ([]),
  samples: /** @type {Sample[]} */ ([]),
  error: /** @type {unknown} */ (null),
  heard: 0,
  /** The id of the node that answers this page. */
  self: "",
  /** All that `covey status` knows. */
  health: /** @type {Health | null} */ (null),
  healthError: /** @type {unknown} */ (null),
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

/** @param {Status} status */
function record({ nodes: live, missing, self }) {
  const now = Date.now();
  /** @type {Map<string, Reading>} */
  const readings = new Map();
  for (const node of live) {
    const value = reading(cluster.nodes.find((n) => n.id === node.id), node, now);
    if (value) readings.set(node.id, value);
  }
  const gone = cluster.nodes.filter((n) => now - n.seen < keepMs && !n.missing && ![...live, ...missing].some((l) => l.id === n.id));
  const awaited = missing.map((n) => ({
    ...n, peer_addr: "", started: n.since, reachable: false, draining: false, seen: now, gone: true, missing: true, problem: `${n.stopped ? "stopped, " : ""}since ${clock(n.since)}`,
  }));
  cluster.nodes = [...live.map((n) => ({ ...n, seen: now, gone: false })), ...awaited, ...gone.map((n) => ({ ...n, load: undefined, problem: undefined, gone: true }))]
    .sort((a, b) => a.name.localeCompare(b.name, "en", { numeric: true }));
  cluster.samples = [...cluster.samples.filter((s) => now - s.time < keepMs), { time: now, readings }];
  Object.assign(cluster, { heard: now, self });
}

/** @param {"error" | "healthError"} slot for its failure @param {() => Promise<unknown>} look */
async function attempt(slot, look) {
  cluster[slot] = await look().then(() => null, (error) => error);
  cluster.dispatchEvent(new Event("change"));
}

export function watchCluster() {
  let checked = { time: 0, states: "" };
  poll(pauseMs, null, () => attempt("error", async () => record(await read("nodes?load"))));
  poll(pauseMs / 4, null, async () => {
    const states = cluster.nodes.map(health).join();
    if (!cluster.heard || cluster.error || (states === checked.states && Date.now() - checked.time < checkEveryMs)) return;
    await attempt("healthError", async () => (cluster.health = await read("health")));
    checked = { time: Date.now(), states };
  });
}

/** @param {KnownNode} node @returns {[import("../lib/parts.js").Tone, string]} */
export function health(node) {
  if (node.missing) return ["bad", "Missing"];
  if (node.starting && !node.gone) return ["warn", "Starting"];
  if (node.gone) return ["idle", "Gone"];
  if (!node.reachable || !node.load) return ["bad", "Unreachable"];
  if (node.draining) return ["warn", "Draining"];
  if (node.short_of_disk) return ["warn", "Short of disk"];
  return node.problem ? ["warn", "Not ready"] : ["good", "Healthy"];
}

/** The class that gives a node the same colour on every page. @param {string | undefined} name */
export function hue(name) {
  const index = cluster.nodes.findIndex((n) => n.name === name);
  return index < 0 ? "hue" : `hue hue-${index % 6}`;
}

/** @param {string | undefined} name */
export const nodeName = (name) => h("span", { class: `node ${hue(name)}` }, name ?? "unknown");
