// An object's takeovers, newest first, with their votes.
import { objectPath, read } from "./api.js";
import { hue } from "./cluster.js";
import { h, patch } from "./dom.js";
import { plural, position } from "./format.js";
import { ago, empty, pill, problem } from "./parts.js";

/** @import { Takeovers, Transition, Vote } from "./types.js" */

const [firstLimit, mostLimit] = [20, 1000];

/** @type {Record<string, [import("./parts.js").Tone, string]>} */
const ballots = {
  granted: ["good", "granted"],
  ahead: ["warn", "held more"],
  abstained: ["warn", "abstained: damaged"],
  refused: ["bad", "refused: newer epoch"],
  absent: ["idle", "no answer"],
};

/** @param {string | undefined} name */
const node = (name) => h("span", { class: `node ${hue(name)}` }, name ?? "unknown");

/** @param {Vote} vote */
const ballot = (vote) => h("li", {}, node(vote.node), pill(...(ballots[vote.vote] ?? ["idle", vote.vote])), h("span", { class: "position" }, vote.position && position(vote.position)));

/** @param {Transition} t */
function takeover(t) {
  const flaw = t.problem && h("p", { class: "note bad" }, `The record ${t.key} fails verification: ${t.problem}`);
  if (!t.verdict) return h("li", { class: "takeover bad" }, flaw);
  const lost = t.verdict.outcome === "QuorumMiss";
  const source = !t.source ? "the bucket" : t.source === t.owner ? "its own copy" : `the copy on ${t.source}`;
  return h("li", { class: `takeover ${lost || flaw ? "bad" : hue(t.owner)}` },
    h("div", { class: "row" }, h("h3", {}, `${t.owner} took over from ${t.from_owner}`), h("span", { class: "muted" }, t.time && ago(t.time))),
    h("p", { class: "muted" }, `Epoch ${t.from_epoch} → ${t.epoch}, from ${source}. ${plural(t.verdict.votes, "vote")}, ${t.verdict.required} needed.`),
    t.refusal && h("p", { class: "muted" }, `It was behind ${t.refusal.most_complete} at first, and caught up.`),
    lost && h("p", { class: "note bad" }, "It went on without a quorum: acknowledged writes may be lost."),
    flaw,
    h("ul", { class: "votes", "aria-label": "Votes" }, ...t.votes.map(ballot)),
  );
}

/** @param {string} name @param {AbortSignal} signal */
export function timeline(name, signal) {
  const element = h("div", { class: "timeline" }, empty("Reading the records…"));
  let [limit, loaded] = [firstLimit, ""];
  /** @type {Takeovers} */
  let takeovers;

  function draw() {
    if (takeovers.transitions.length === 0) {
      return patch(element, empty("No takeovers", h("p", {}, "If its owner dies, the replicas vote for a new one, and the signed votes appear here.")));
    }
    const older = limit < mostLimit ? h("button", { onclick: () => (limit = Math.min(mostLimit, limit * 5)) }, "Show older") : h("p", { class: "muted" }, "There are older records.");
    patch(element, h("ol", {}, ...takeovers.transitions.map(takeover)), takeovers.more && older);
  }

  /** Only a new epoch can add a record, so the bucket is read only then. @param {number} epoch */
  async function refresh(epoch) {
    const wanted = `${epoch} ${limit}`;
    try {
      if (loaded !== wanted) takeovers = await read(`${objectPath(name)}/history?limit=${limit}`, signal);
      loaded = wanted;
      draw();
    } catch (error) {
      patch(element, problem(error));
    }
  }

  return { element, refresh };
}
