// The nodes, their health and their load.
import { h, patch } from "../lib/dom.js";
import { age, bytes, count, millis, rough } from "../lib/format.js";
import { card, empty, facts, head, numberCell, numberHead, pill, table } from "../lib/parts.js";
import { healthCards, problems, zones } from "./health.js";
import { plot } from "./plot.js";
import { cluster, health, hue } from "./watch.js";

/** @type {import("./plot.js").Measure[]} */
const measures = [
  { title: "Writes", about: "commits a second", key: "writes", format: (n) => `${rough(n)}/s`, leastTop: 10 },
  { title: "Latency", about: "mean time for a commit to become durable", key: "latencyMs", format: millis, leastTop: 2 },
  { title: "Replica lag", about: "of the replica that is furthest behind", key: "replicaLag", format: bytes, leastTop: 1024, binary: true },
  { title: "Bucket lag", about: "of the object that is furthest behind", key: "bucketLag", format: bytes, leastTop: 1024, binary: true },
];

function summary() {
  const live = cluster.nodes.filter((node) => !node.gone);
  const readings = [...(cluster.samples.at(-1)?.readings.values() ?? [])];
  const total = (/** @type {"resident" | "takeovers"} */ key) => count(live.reduce((sum, node) => sum + (node.load?.[key] ?? 0), 0));
  const rate = (/** @type {"writes" | "calls"} */ key) => (readings.length ? rough(readings.reduce((sum, r) => sum + r[key], 0)) : "–");
  return facts([
    ["Healthy nodes", `${live.filter((node) => health(node)[0] === "good").length} of ${cluster.nodes.length}`],
    ["Awake objects", total("resident")],
    ["Calls a second", rate("calls")],
    ["Writes a second", rate("writes")],
    ["Takeovers", total("takeovers")],
    ["Format level", String(cluster.health?.format_level ?? "–")],
  ]);
}

/** @param {import("./watch.js").KnownNode} node */
function row(node) {
  const { load } = node;
  return h("tr", {},
    h("th", { scope: "row" }, h("span", { class: `node ${hue(node.name)}`, title: node.id }, node.name)),
    h("td", {}, pill(...health(node)), node.problem && h("div", { class: "cause" }, node.problem)),
    h("td", {}, node.zone || "–"),
    h("td", { class: "mono" }, node.url),
    h("td", { class: "mono" }, h("div", { class: "clip", title: node.version }, node.version)),
    numberCell(load ? age(node.started) : "–"),
    numberCell(load ? count(load.resident) : "–"),
    numberCell(load ? count(load.takeovers) : "–"),
    numberCell(load?.incidents ? pill("bad", count(load.incidents)) : load ? "0" : "–"),
  );
}

function nodeTable() {
  if (!cluster.heard) return empty(cluster.error ? "The nodes cannot be listed yet" : "Asking for the nodes…");
  if (cluster.nodes.length === 0) return empty("No node is registered", h("p", {}, "Check that this node can reach etcd."));
  const heads = [...["Node", "Health", "Zone", "Address", "Version"].map(head), ...["Up for", "Objects", "Takeovers", "Incidents"].map(numberHead)];
  return table("Nodes", heads, cluster.nodes.map(row));
}

/** @param {AbortSignal} signal */
export function clusterPage(signal) {
  const [trouble, totals, nodes, zoneCard, services] = ["live", "live", "live", "live", "trio live"].map((kind) => h("div", { class: kind }));
  const plots = measures.map(plot);
  function draw() {
    patch(trouble, problems());
    patch(totals, cluster.heard > 0 && summary());
    patch(nodes, nodeTable());
    patch(zoneCard, zones());
    patch(services, ...healthCards());
    for (const p of plots) p.draw();
  }
  cluster.addEventListener("change", draw, { signal });
  draw();
  return [
    h("h1", {}, "Cluster"), trouble, totals,
    card("Nodes", "takeovers and incidents count from a node's start", nodes),
    zoneCard, services,
    h("div", { class: "pair live" }, ...plots.map((p) => p.element)),
  ];
}
