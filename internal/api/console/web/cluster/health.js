// What `covey status` knows beside the nodes: etcd, the bucket, objects at risk, and zones.
import { h } from "../lib/dom.js";
import { bytes, count, plural } from "../lib/format.js";
import { card, head, numberCell, numberHead, objectName, pill, table } from "../lib/parts.js";
import { cluster, health, nodeName } from "./watch.js";

/**
 * @import { Child } from "../lib/dom.js"
 * @import { Health, ObjectList, Seat } from "../lib/types.js"
 */

const namesShown = 8;

/** @returns {string[]} */
export function findings() {
  const unchecked = cluster.healthError ? [`the cluster's health could not be checked: ${/** @type {Error} */ (cluster.healthError).message}`] : [];
  return [...unchecked, ...(cluster.health?.problems ?? [])];
}

/** The node's sentences have commands in backticks. @param {string} sentence */
const withCode = (sentence) => sentence.split("`").map((part, i) => (i % 2 ? h("code", {}, part) : part));

export const problems = () =>
  findings().length > 0 &&
  h("section", { class: "note bad", "aria-label": "Problems" }, h("strong", {}, "This needs an operator"), h("ul", {}, ...findings().map((text) => h("li", {}, ...withCode(text)))));

/** @param {Child} label @param {Child} value @param {Child[]} details */
const item = (label, value, ...details) => h("li", {}, h("div", { class: "row" }, h("span", {}, label), value), ...details);

/** @param {Child[]} children */
const detail = (...children) => h("p", { class: "cause" }, ...children);

/** @param {Seat} seat */
const member = (seat) =>
  item(
    seat.node ? nodeName(seat.node) : seat.address,
    seat.up ? pill("good", seat.leader ? "Leader" : "Up") : pill("bad", "Down"),
    detail([seat.node && seat.address, seat.zone && `zone ${seat.zone}`, seat.quota_bytes && `${bytes(seat.bytes ?? 0)} of ${bytes(seat.quota_bytes)}`, seat.problem].filter(Boolean).join(" · ")),
  );

/** @param {Health["placement"]} etcd */
const etcdCard = (etcd) =>
  card("etcd", !etcd.quorum ? pill("bad", "No quorum") : etcd.full ? pill("bad", "At its quota") : pill("good", "Has a quorum"),
    h("ul", { class: "items" }, ...etcd.members.map(member), h("li", {}, detail(etcd.embedded ? "Embedded in the nodes." : "External."))),
  );

/** @param {Health["bucket"]} bucket */
const bucketCard = (bucket) =>
  card("Bucket", bucket.up ? pill("good", "Takes writes") : pill("bad", "Takes no write"),
    h("ul", { class: "items" }, h("li", { class: "mono" }, bucket.url), !bucket.up && item(`From ${bucket.failing?.join(", ")}`, null, detail(bucket.problem))),
  );

/** @param {string} label @param {import("../lib/parts.js").Tone} tone @param {ObjectList} list */
const atRisk = (label, tone, { count: n, names }) =>
  item(label, n > 0 ? pill(tone, count(n)) : "0",
    n > 0 && detail(...names.slice(0, namesShown).flatMap((name) => [objectName(name), " "]), n > namesShown && `and ${count(n - namesShown)} more`),
  );

/** @param {Health["objects"]} objects */
const objectsCard = (objects) =>
  card("Objects at risk", `of ${count(objects.resident)} awake`,
    h("ul", { class: "items" },
      atRisk("Waiting for a vote", "bad", objects.waiting_for_vote),
      atRisk("Short of copies", "warn", objects.short_of_copies),
      atRisk("With a quorum in one zone", "warn", objects.quorum_in_one_zone),
      objects.unreported && h("li", {}, detail(`Those of ${objects.unreported.join(", ")} are not counted.`)),
    ),
  );

export const healthCards = () => (cluster.health ? [etcdCard(cluster.health.placement), bucketCard(cluster.health.bucket), objectsCard(cluster.health.objects)] : []);

/** @param {[string, import("./watch.js").KnownNode[]]} zone */
function zoneRow([name, nodes]) {
  const etcd = cluster.health?.placement;
  const healthy = nodes.filter((node) => health(node)[0] === "good").length;
  return h("tr", {},
    h("th", { scope: "row" }, name || "(none)"),
    h("td", {}, pill(healthy === nodes.length ? "good" : healthy > 0 ? "warn" : "bad", `${healthy} of ${plural(nodes.length, "node")} healthy`)),
    h("td", {}, h("span", { class: "legend" }, ...nodes.map((node) => nodeName(node.name)))),
    numberCell(count(nodes.reduce((sum, node) => sum + (node.load?.resident ?? 0), 0))),
    etcd?.embedded && numberCell(count(etcd.members.filter((seat) => (seat.zone ?? "") === name).length)),
  );
}

export function zones() {
  const all = [...Map.groupBy(cluster.nodes, (node) => node.zone ?? "")].sort(([a], [b]) => a.localeCompare(b));
  const heads = [...["Zone", "Health", "Nodes"].map(head), numberHead("Objects"), cluster.health?.placement.embedded && numberHead("etcd seats")];
  return all.some(([name]) => name) && card("Zones", "with three, one can be lost", table("Zones", heads, all.map(zoneRow)));
}
