// One object: its title, what can be done to it, and its tabs.
import { cluster } from "../cluster/watch.js";
import { turns } from "../lib/api.js";
import { fill, h, patch } from "../lib/dom.js";
import { moment } from "../lib/format.js";
import { objectLink } from "../lib/links.js";
import { button, card, empty, pill, problem } from "../lib/parts.js";
import { createObject } from "../objects/create.js";
import { deleteObject, exportObject, forkObject, restoreObject } from "./actions.js";
import { Database } from "./database.js";
import { importButton } from "./import.js";
import { Subject } from "./subject.js";
import { changesTab } from "./tab-changes.js";
import { dataTab } from "./tab-data.js";
import { overviewTab } from "./tab-overview.js";
import { schemaTab } from "./tab-schema.js";
import { settingsTab } from "./tab-settings.js";
import { sqlTab } from "./tab-sql.js";
import { timeline } from "./timeline.js";

/**
 * @import { ObjectInfo } from "../lib/types.js"
 * @typedef {object} Panel a tab's content, which is kept while another is shown
 * @property {HTMLElement} element
 * @property {(visit: AbortSignal) => unknown} update is called after each look, while it is shown. The signal ends when it no longer is.
 * @property {() => void} [show] is called when the address leads to it
 */

/** Those that are `timeless` can show the past too. */
const tabs = [
  { path: "", title: "Overview", make: overviewTab },
  { path: "data", title: "Data", make: dataTab, timeless: true },
  { path: "sql", title: "SQL", make: sqlTab, timeless: true },
  { path: "schema", title: "Schema", make: schemaTab, timeless: true },
  { path: "changes", title: "Changes", make: changesTab },
  { path: "settings", title: "Settings", make: settingsTab },
];

/** @param {ObjectInfo} object */
function state(object) {
  if (object.sealed) return pill("idle", "Asleep");
  if (!object.members.some((m) => m.role === "owner" && m.live)) return pill("bad", "No live owner");
  return object.members.every((m) => m.live) ? pill("good", "Awake") : pill("warn", "Replica down");
}

/** @param {ObjectInfo} object */
const badges = (object) => [
  state(object),
  object.settings.block !== "none" && pill("bad", object.settings.block === "all" ? "Blocked" : "Writes blocked"),
  object.settings.protected && pill("idle", "Protected"),
  object.expires && pill("warn", `Deletes itself at ${moment(object.expires)}`),
];

/** It takes the place of every tab. @param {Subject} subject @returns {Panel} */
function missing(subject) {
  const [cause, events] = [h("p"), timeline(subject)];
  const buttons = h("div", { class: "buttons" }, button("Create it", () => createObject(subject.name, () => subject.look()), { class: "primary" }), button("Restore a deleted one", () => restoreObject(subject)));
  return {
    element: h("div", { class: "stack" }, h("section", { class: "card" }, empty("No such object", cause, buttons)), card("Timeline", "newest first", events.element)),
    update() {
      patch(cause, subject.error?.message);
      events.update();
    },
  };
}

/** @param {Subject} subject @param {string} at */
const pastNote = (subject, at) =>
  h("p", { class: "note warn", "data-at": at },
    h("span", {}, "This is ", h("strong", {}, `the past: ${Date.parse(at) ? moment(at) : at}`), ". It can only be read."),
    button("Restore to this time", () => restoreObject(subject, { time: at })), h("a", { href: objectLink(subject.name, "data") }, "Back to the present"),
  );

/** @param {AbortSignal} signal @param {string} name */
export function objectPage(signal, name) {
  const subject = new Subject(name, signal);
  const [pills, notes, nav, body] = [h("span", { class: "buttons live" }), h("div", { class: "stack" }), h("nav", { class: "tabs", "aria-label": "Tabs" }), h("div", { class: "live" })];
  const action = (/** @type {string} */ label, /** @type {(subject: Subject, from: {time: string}) => void} */ open) => button(label, () => open(subject, { time: at }));
  const buttons = h("div", { class: "buttons actions", hidden: true },
    importButton(signal, subject), action("Export", exportObject), action("Fork", forkObject), action("Restore", restoreObject), action("Delete", deleteObject),
  );
  const [nextVisit, absent] = [turns(signal), missing(subject)];
  /** By time, with the present first. @type {Map<string, {database: Database, panels: Map<string, Panel>}>} */
  const times = new Map();
  let [tab, at, visit] = [tabs[0], "", signal];
  /** @type {Panel | null} */
  let shown = null;

  function panel() {
    if (!at && subject.missing) return absent;
    // With the bucket down an object cannot be inspected, but may well answer SQL.
    if (!at && !subject.info && !(tab.path === "sql" && subject.error)) return null;
    const time = times.get(at) ?? { database: new Database(subject, at), panels: new Map() };
    if (!times.has(at)) time.database.addEventListener("change", draw, { signal });
    times.set(at, time);
    if (!time.panels.has(tab.path)) time.panels.set(tab.path, tab.make(time.database));
    return time.panels.get(tab.path) ?? null;
  }

  function draw() {
    const { info, error } = subject;
    const next = panel();
    buttons.hidden = !info;
    nav.hidden = next === absent;
    patch(pills, ...(info ? badges(info) : []));
    patch(notes,
      error && !subject.missing && !(info && cluster.error) && problem(error),
      info?.migration?.error && h("p", { class: "note bad" }, `Its last migration failed: ${info.migration.error}`),
      at && pastNote(subject, at),
    );
    patch(nav, ...tabs.filter((t) => !at || t.timeless).map((t) => h("a", { href: objectLink(name, t.path, { at }), "aria-current": t === tab && "page" }, t.title)));
    body.classList.toggle("unsure", Boolean(error && info && !at));
    if (next !== shown) {
      [shown, visit] = [next, nextVisit()];
      fill(body, next?.element);
      next?.show?.();
    }
    next?.update(visit);
  }

  /** @param {string} path @param {URLSearchParams} place */
  function go(path, place) {
    tab = tabs.find((t) => t.path === path) ?? tabs[0];
    at = (tab.timeless && place.get("at")) || "";
    if (shown === panel()) shown?.show?.();
    draw();
  }

  subject.addEventListener("change", draw, { signal });
  const title = h("div", { class: "title" }, h("h1", {}, h("a", { href: "#/objects" }, "Objects"), " / ", name), pills, buttons);
  return { name, go, content: [title, nav, notes, body] };
}
