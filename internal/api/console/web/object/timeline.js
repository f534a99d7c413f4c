// What has happened to an object, newest first: whatever replaced its content, and its takeovers.
import { hue, nodeName } from "../cluster/watch.js";
import { hasCode, objectPath, read } from "../lib/api.js";
import { h, patch } from "../lib/dom.js";
import { moment, plural, position } from "../lib/format.js";
import { objectLink } from "../lib/links.js";
import { ago, button, empty, objectName, pill, problem } from "../lib/parts.js";
import { restoreObject } from "./actions.js";

/**
 * @import { Operation, Operations, Takeovers, Transition, Vote } from "../lib/types.js"
 * @import { Subject } from "./subject.js"
 */

const [firstLimit, mostLimit] = [20, 1000];

/** @type {Record<string, [import("../lib/parts.js").Tone, string]>} */
const ballots = {
  granted: ["good", "granted"],
  ahead: ["warn", "held more"],
  abstained: ["warn", "abstained: damaged"],
  refused: ["bad", "refused: newer epoch"],
  absent: ["idle", "no answer"],
};

/** What each kind of operation did, and what it is called. @type {Record<string, [string, string]>} */
const kinds = {
  create: ["Created", "creation"], fork: ["Forked", "fork"], import: ["Imported", "import"], restore: ["Restored", "restore"], delete: ["Deleted", "deletion"],
  replace: ["Replaced by a restore or an import", "replacement"],
};

/** @param {Vote} vote */
const ballot = (vote) => h("li", {}, nodeName(vote.node), pill(...(ballots[vote.vote] ?? ["idle", vote.vote])), h("span", { class: "position" }, vote.position && position(vote.position)));

/** @param {Transition} t */
function takeover(t) {
  const flaw = t.problem && h("p", { class: "note bad" }, `The record ${t.key} fails verification: ${t.problem}`);
  if (!t.verdict) return h("li", { class: "event takeover bad" }, flaw);
  const lost = t.verdict.outcome === "QuorumMiss";
  const source = !t.source ? "the bucket" : t.source === t.owner ? "its own copy" : `the copy on ${t.source}`;
  return h("li", { class: `event takeover ${lost || flaw ? "bad" : hue(t.owner)}` },
    h("div", { class: "row" }, h("h3", {}, `${t.owner} took over from ${t.from_owner}`), h("span", { class: "muted" }, t.time && ago(t.time))),
    h("p", { class: "muted" }, `Epoch ${t.from_epoch} → ${t.epoch}, from ${source}. ${plural(t.verdict.votes, "vote")}, ${t.verdict.required} needed.`),
    t.refusal && h("p", { class: "muted" }, `It was behind ${t.refusal.most_complete} at first, and caught up.`),
    lost && h("p", { class: "note bad" }, "It went on without a quorum: acknowledged writes may be lost."),
    flaw,
    h("ul", { class: "votes", "aria-label": "Votes" }, ...t.votes.map(ballot)),
  );
}

/** @param {Subject} subject @param {Operation} op */
function operation(subject, { kind, time, undo_at, restored_to, parent }) {
  const [did, noun] = kinds[kind] ?? [kind, kind];
  const undo = () => restoreObject(subject, { time: undo_at, title: `Undo the ${noun} of ${subject.name}` });
  // Its time keeps an entry's button from passing to the next that takes its place.
  return h("li", { class: "event operation", "data-time": time },
    h("div", { class: "row" }, h("h3", {}, did, restored_to && ` to ${moment(restored_to)}`, parent && " from ", parent && objectName(parent)), h("span", { class: "muted" }, ago(time))),
    undo_at && h("div", { class: "buttons" }, button("Undo", undo, { class: "small" }), h("a", { href: objectLink(subject.name, "data", { at: undo_at }) }, "Look at the data before it")),
  );
}

/** @param {Subject} subject */
export function timeline(subject) {
  const element = h("div", { class: "timeline" }, empty("Reading the records…"));
  let [limit, loaded, loading] = [firstLimit, "", false];
  /** @type {[Operations, Takeovers] | null} */
  let records = null;

  /** A deleted object has no takeovers to show, and one that never was has nothing. @param {string} route */
  const fetchRecords = (route) =>
    read(`${objectPath(subject.name)}/${route}?limit=${limit}`, subject.signal).catch((error) => (hasCode(error, "NOT_FOUND") ? { operations: [], transitions: [] } : Promise.reject(error)));

  /** @param {[Operations, Takeovers]} all */
  function draw([{ operations, more }, takeovers]) {
    const events = [...operations.map((op) => ({ time: op.time, item: operation(subject, op) })), ...takeovers.transitions.map((t) => ({ time: t.time, item: takeover(t) }))]
      .sort((a, b) => (Date.parse(b.time ?? "") || 0) - (Date.parse(a.time ?? "") || 0));
    if (events.length === 0) return patch(element, empty("Nothing yet", h("p", {}, "Restores, imports and deletions appear here with their undo, and takeovers with their votes.")));
    const older = limit < mostLimit ? button("Show older", () => ((limit = Math.min(mostLimit, limit * 5)), update())) : h("p", { class: "muted" }, "There are older records.");
    patch(element, h("ol", {}, ...events.map((event) => event.item)), (more || takeovers.more) && older);
  }

  /** Only a new epoch or an operation can add a record, so the bucket is read only then. */
  async function update() {
    const wanted = `${subject.info?.epoch} ${subject.info?.last_operation} ${subject.missing && subject.error?.message} ${limit}`;
    if (loading) return;
    loading = true;
    try {
      if (loaded !== wanted) records = await Promise.all([fetchRecords("operations"), fetchRecords("history")]);
      loaded = wanted;
      if (records) draw(records);
    } catch (error) {
      patch(element, problem(error));
    }
    loading = false;
  }

  return { element, update };
}
