// The Overview tab: an object's figures, copies, timeline and scheduled calls.
import { objectPath, order } from "../lib/api.js";
import { ask } from "../lib/dialog.js";
import { h, patch } from "../lib/dom.js";
import { age, bytes, clock, count, millis, moment, plural } from "../lib/format.js";
import { ago, button, card, facts, head, objectName, pill, table } from "../lib/parts.js";
import { copies } from "./copies.js";
import { timeline } from "./timeline.js";

/** @import { ObjectInfo, ScheduledCall } from "../lib/types.js" */

/** @param {ObjectInfo} object */
const summary = (object) => [
  facts([
    ["Size", bytes(object.size_bytes)],
    ["Epoch", count(object.epoch)],
    ["Write quorum", object.set.length > 0 ? `${object.quorum} of ${object.set.length}` : "–"],
    ["Last write in bucket", ago(object.bucket.last_commit)],
    ["Restores reach back", object.restorable ? age(object.restorable.from) : "–"],
  ]),
  facts([
    ["Calls", count(object.usage.calls)],
    ["Rows written", count(object.usage.rows_written)],
    ["Pages read", count(object.usage.pages_read)],
    ["Time in SQL", millis(1000 * object.usage.run_seconds)],
    ["Migration", h("div", { class: "clip", title: object.migration?.name }, object.migration?.name || "–")],
  ]),
];

/** @param {string} name @param {ScheduledCall} call */
const retry = (name, call) =>
  ask({
    title: `Retry ${call.method} on ${call.object}`,
    verb: "Retry",
    body: [h("p", {}, `It was set aside: ${call.error}`)],
    submit: async () => void (await order(`${objectPath(name)}/calls/${call.id}/retry`)),
  });

/** @param {string} name @param {ScheduledCall} call */
const callRow = (name, call) =>
  h("tr", { "data-id": call.id },
    h("th", { scope: "row", class: "mono" }, call.method),
    h("td", {}, objectName(call.object)),
    h("td", {}, call.set_aside ? pill("bad", "Set aside") : call.due && clock(call.due)),
    h("td", { class: "prose" }, call.error && `${plural(call.failures, "failure")}: ${call.error}`),
    h("td", { class: "number" }, call.set_aside && button("Retry", () => retry(name, call), { class: "small" })),
  );

/** @param {ObjectInfo} object */
const scheduled = ({ name, calls }) =>
  calls && card("Scheduled calls", `${count(calls.pending)} pending, ${count(calls.set_aside)} set aside`,
    table("Scheduled calls", ["Method", "On", "Due", "Last error", ""].map(head), calls.calls.map((call) => callRow(name, call))),
  );

/** @param {import("./database.js").Database} database @returns {import("./page.js").Panel} */
export function overviewTab({ subject }) {
  const [totals, picture, calls, events] = [h("div", { class: "stack" }), h("div", { class: "picture" }), h("div"), timeline(subject)];
  let length = Infinity;

  function update() {
    const object = subject.info;
    if (!object) return;
    const { loss } = object;
    patch(totals,
      loss && h("p", { class: "note warn" }, `Epoch ${loss.epoch} began without a quorum on ${moment(loss.time)}. Writes past byte ${count(loss.from.length)}, if there were any, were lost.`),
      ...summary(object),
    );
    patch(picture, copies(object, object.position.length > length));
    patch(calls, scheduled(object));
    length = object.position.length;
    events.update();
  }

  const pair = h("div", { class: "pair wide-left" }, card("Copies", "how far each has come in the log", picture), card("Timeline", "newest first", events.element));
  return { element: h("div", { class: "stack" }, totals, pair, calls), update };
}
