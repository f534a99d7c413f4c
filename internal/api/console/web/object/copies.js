// The picture of an object's owner, replicas and bucket.
import { cluster, hue } from "../cluster/watch.js";
import { h, svg } from "../lib/dom.js";
import { bytes, position } from "../lib/format.js";
import { pill } from "../lib/parts.js";

/**
 * @import { Member, ObjectInfo, Position } from "../lib/types.js"
 * @typedef {{name: string, role: string, zone?: string, colour: string, position: Position | null, state: HTMLElement, wire: string}} Copy
 */

/** @param {number} lagBytes @param {import("../lib/parts.js").Tone} tone */
const lag = (lagBytes, tone) => (lagBytes > 0 ? pill(tone, `${bytes(lagBytes)} behind`) : pill("good", "Up to date"));

/** @param {Member} member @param {ObjectInfo} object @returns {Copy} */
function nodeCopy(member, object) {
  const zone = cluster.nodes.find((node) => node.id === member.id)?.zone;
  const copy = { name: member.name, role: member.role, zone, colour: hue(member.name), position: member.position };
  if (!member.live) return { ...copy, state: pill(object.sealed ? "idle" : "bad", "Down"), wire: "cut" };
  if (!member.position) return { ...copy, state: pill("idle", object.sealed ? "Idle" : "Waiting"), wire: "cut" };
  if (member.role === "owner") return { ...copy, position: object.position, state: pill("good", "Serving"), wire: "" };
  return { ...copy, state: lag(member.lag_bytes, "warn"), wire: "joined" };
}

/** @param {ObjectInfo} object @returns {Copy} */
function bucketCopy(object) {
  const copy = { name: "Bucket", role: "storage", colour: "bucket", position: object.bucket.position };
  if (object.sealed) return { ...copy, state: pill("good", "Has every write"), wire: "cut" };
  // With no owner to ask, nothing says how far the replicas are ahead of it.
  if (!object.members.some((m) => m.position)) return { ...copy, state: pill("idle", "May be behind"), wire: "cut" };
  return { ...copy, state: lag(object.bucket.lag_bytes, "idle"), wire: "joined" };
}

/** @param {Copy} copy @param {ObjectInfo} object */
function box(copy, object) {
  const share = !copy.position ? 0 : object.position.length > 0 ? copy.position.length / object.position.length : 1;
  return h("div", { class: `copy ${copy.role} ${copy.colour}`, role: "group", "aria-label": `${copy.name}, ${copy.role}` },
    h("div", { class: "row" }, h("span", { class: "node" }, copy.name, h("small", {}, copy.role, copy.zone && ` · zone ${copy.zone}`)), copy.state),
    svg("svg", { class: "bar", "aria-hidden": "true" }, svg("rect", { width: `${(100 * share).toFixed(1)}%`, height: "100%" })),
    h("div", { class: "position" }, copy.position ? position(copy.position) : "position not reported"),
  );
}

/** @param {ObjectInfo} object */
const vacancy = (object) =>
  h("div", { class: "copy vacant" }, h("strong", {}, "No owner"), h("div", { class: "muted" }, object.sealed ? "The next call wakes it, on any node." : "A replica, or the next call, takes it over."));

/** @param {ObjectInfo} object @param {boolean} writing whether it has moved since the last look */
export function copies(object, writing) {
  const owner = object.members.find((m) => m.role === "owner");
  const others = [...object.members.filter((m) => m !== owner).map((m) => nodeCopy(m, object)), bucketCopy(object)];
  const middle = others.length / 2;
  const wires = others.map((copy, i) => svg("path", { class: `${copy.colour} ${copy.wire}`, d: `M0,${middle}C.6,${middle} .4,${i + 0.5} 1,${i + 0.5}` }));
  return h("div", { class: "copies" },
    owner ? box(nodeCopy(owner, object), object) : vacancy(object),
    h("div", { class: writing ? "wires flowing" : "wires" }, svg("svg", { viewBox: `0 0 1 ${others.length}`, preserveAspectRatio: "none", "aria-hidden": "true" }, ...wires)),
    h("div", { class: "others" }, ...others.map((copy) => box(copy, object))),
  );
}
