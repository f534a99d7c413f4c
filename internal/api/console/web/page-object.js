// One object. Only admin routes are polled: they neither create it nor keep it awake.
import { exportObject, forkObject, restoreObject } from "./actions.js";
import { hasCode, objectPath, poll, read } from "./api.js";
import { cluster } from "./cluster.js";
import { copies } from "./copies.js";
import { fill, h, patch } from "./dom.js";
import { editor } from "./editor.js";
import { age, bytes, count, moment } from "./format.js";
import { runScript } from "./hrana.js";
import { ago, card, empty, facts, objectState, problem } from "./parts.js";
import { timeline } from "./timeline.js";

/** @import { ObjectInfo } from "./types.js" */

const pauseMs = 1000;

/** @param {ObjectInfo} object */
const summary = (object) => [
  object.loss && h("p", { class: "note warn" }, `Epoch ${object.loss.epoch} began without a quorum on ${moment(object.loss.time)}. Writes past byte ${count(object.loss.from.length)}, if there were any, were lost.`),
  facts([
    ["Size", bytes(object.size_bytes)],
    ["Epoch", count(object.epoch)],
    ["Write quorum", object.set.length > 0 ? `${object.quorum} of ${object.set.length}` : "–"],
    ["Last write in bucket", ago(object.bucket.last_commit)],
    ["Restores reach back", object.restorable ? age(object.restorable.from) : "–"],
  ]),
];

/** @param {string} name @param {Error} error @param {import("./actions.js").Target} target */
function missing(name, error, target) {
  const create = () => runScript(name, ["SELECT 1"]).catch((failure) => target.tell(problem(failure)));
  return h("section", { class: "card" },
    empty("No such object", h("p", {}, error.message),
      h("div", { class: "buttons" }, h("button", { class: "primary", onclick: create }, "Create it"), h("button", { onclick: () => restoreObject(target) }, "Restore a deleted one")),
    ),
  );
}

/** @param {AbortSignal} signal @param {string} name */
export function objectPage(signal, name) {
  const [state, notice, trouble, totals, picture] = [h("span", { class: "live" }), h("div", { role: "status" }), h("div"), h("div", { class: "stack live" }), h("div", { class: "picture" })];
  const [takeovers, sql] = [timeline(name, signal), editor(name, signal)];
  /** @type {import("./actions.js").Target} */
  const target = { name, object: null, tell: (note) => fill(notice, note), replaced: sql.replaced };
  const action = (/** @type {string} */ label, /** @type {typeof forkObject} */ open) => h("button", { onclick: () => open(target) }, label);
  const buttons = h("div", { class: "buttons", hidden: true }, action("Fork", forkObject), action("Restore", restoreObject), action("Export", exportObject));
  const body = h("div", { class: "stack", hidden: true },
    totals,
    h("div", { class: "pair wide-left live" }, card("Copies", "how far each has come in the log", picture), card("Takeovers", "newest first", takeovers.element)),
    sql.element,
  );

  /** @param {ObjectInfo} object */
  async function show(object) {
    const before = target.object;
    target.object = object;
    body.hidden = buttons.hidden = false;
    patch(trouble);
    patch(state, objectState(object));
    patch(totals, ...summary(object));
    patch(picture, copies(object, before !== null && object.position.length > before.position.length));
    if (!before) sql.open(object.owner !== null && !object.sealed);
    await takeovers.refresh(object.epoch);
  }

  /** @param {Error} error */
  function fail(error) {
    if (hasCode(error, "NOT_FOUND")) {
      // The editor goes too: running SQL would create the object.
      target.object = null;
      body.hidden = buttons.hidden = true;
      patch(state);
      patch(trouble, missing(name, error, target));
    } else if (!target.object || !cluster.error) {
      patch(trouble, problem(error));
    } else {
      patch(trouble);
    }
  }

  poll(pauseMs, signal, () => read(objectPath(name), signal).then(show, fail));
  return [h("div", { class: "title" }, h("h1", {}, h("a", { href: "#/objects" }, "Objects"), " / ", name), state, buttons), notice, trouble, body];
}
