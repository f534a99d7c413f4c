// The list of objects. Its place is in the URL, so that Back returns to it.
import { hasCode, objectPath, poll, read } from "./api.js";
import { hue } from "./cluster.js";
import { fill, h, patch } from "./dom.js";
import { bytes, count, plural } from "./format.js";
import { date, empty, head, numberCell, numberHead, objectLink, objectState, problem, table } from "./parts.js";

/** @import { Listing, ObjectInfo } from "./types.js" */

const pageSize = 20;
const typingPauseMs = 150;
const retryMs = 1000;
/** A browser has six connections to a node, and the other polls need theirs. */
const detailRequests = 3;

/** @param {ObjectInfo} object */
const details = (object) => [
  h("td", {}, objectState(object)),
  h("td", {}, object.owner ? h("span", { class: `node ${hue(object.owner)}` }, object.owner) : "–"),
  numberCell(count(object.epoch)),
  numberCell(bytes(object.size_bytes)),
  numberCell(date(object.bucket.last_commit)),
];

/** Shows the names at once, and the rest as it comes. @param {string[]} names @param {AbortSignal} signal */
function objectTable(names, signal) {
  const waiting = names.map((name) => {
    const rest = h("td", { colspan: 5, class: "muted" }, "…");
    return { name, rest, row: h("tr", {}, h("th", { scope: "row" }, h("a", { href: objectLink(name) }, name)), rest) };
  });
  const element = table("Objects", [...["Name", "State", "Owner"].map(head), ...["Epoch", "Size", "Last write in bucket"].map(numberHead)], waiting.map((w) => w.row));
  async function work() {
    for (let next; !signal.aborted && (next = waiting.shift()); ) {
      const { name, rest } = next;
      await read(objectPath(name), signal).then((object) => rest.replaceWith(...details(object)), (error) => fill(rest, error.message));
    }
  }
  for (let i = 0; i < detailRequests; i++) work();
  return element;
}

/** @param {string} prefix @param {boolean} paged */
function nothing(prefix, paged) {
  if (paged) return empty("There are no more objects");
  if (prefix) return empty(`No name begins with “${prefix}”`, h("p", {}, h("a", { href: objectLink(prefix) }, `Open ${prefix}`), " to create it, or to restore it if it was deleted."));
  const command = `covey sql --url ${location.origin} hello "CREATE TABLE notes (body TEXT)"`;
  return empty("No objects yet", h("p", {}, "The first call to a name creates its database. Type a name above, or try:"), h("pre", {}, command));
}

/** @param {AbortSignal} signal @param {URLSearchParams} place */
export function objectsPage(signal, place) {
  /** The last name of each earlier page. @type {string[]} */
  let trail = history.state?.trail ?? place.getAll("after").slice(0, 1);
  let [next, loading, timer] = ["", new AbortController(), 0];
  const search = h("input", { type: "search", id: "search", placeholder: "Names that begin with…", "aria-label": "Search by the beginning of a name", value: place.get("prefix") ?? "", spellcheck: "false", autocomplete: "off", autocapitalize: "off", oninput: typed });
  const [list, status] = [h("div", { class: "objects live" }, empty("Listing the objects…")), h("span", { class: "muted", role: "status" })];
  const back = h("button", { onclick: () => trail.length > 0 && load(trail.slice(0, -1)) }, "Previous");
  const forward = h("button", { onclick: () => next && load([...trail, next]) }, "Next");

  function typed() {
    clearTimeout(timer);
    timer = setTimeout(() => load([]), typingPauseMs);
  }

  /** @param {Listing} listing @param {string} prefix @param {AbortSignal} current */
  function show(listing, prefix, current) {
    const names = listing.objects.map((object) => object.name);
    next = listing.next ?? "";
    fill(list, names.length > 0 ? objectTable(names, current) : nothing(prefix, trail.length > 0));
    fill(status, `${plural(names.length, "object")}${next || trail.length > 0 ? ` on page ${trail.length + 1}` : ""}`);
    // A disabled button would drop the keyboard's focus.
    [back.ariaDisabled, forward.ariaDisabled] = [String(trail.length === 0), String(!next)];
  }

  /** @param {string[]} to */
  function load(to) {
    if (signal.aborted) return;
    loading.abort();
    [trail, next, loading] = [to, "", new AbortController()];
    const [prefix, current] = [search.value.trim(), AbortSignal.any([signal, loading.signal])];
    const query = new URLSearchParams([["prefix", prefix], ["after", trail.at(-1) ?? ""]].filter(([, value]) => value));
    history.replaceState({ trail }, "", `#/objects${query.size > 0 ? `?${query}` : ""}`);
    query.set("limit", String(pageSize));
    poll(retryMs, current, async () => {
      try {
        show(await read(`objects?${query}`, current), prefix, current);
        return "done";
      } catch (error) {
        if (current.aborted) return "done";
        patch(list, problem(error));
        fill(status);
        return hasCode(error, "INVALID_NAME") ? "done" : undefined;
      }
    });
  }

  load(trail);
  return [
    h("h1", {}, "Objects"),
    h("section", { class: "card" },
      h("header", {}, h("label", { class: "search" }, search, h("kbd", { "aria-hidden": "true" }, "/")), h("button", { onclick: () => load(trail) }, "Refresh")),
      list,
      h("footer", {}, status, h("div", { class: "buttons" }, back, forward)),
    ),
  ];
}
