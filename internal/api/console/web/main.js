// Picks the page by the URL's fragment, so that moving about needs nothing from the node.
import { activityPage } from "./cluster/activity.js";
import { clusterPage } from "./cluster/page.js";
import { watchCluster } from "./cluster/watch.js";
import { showConnection, startFrame } from "./frame/frame.js";
import { byId, fill, h } from "./lib/dom.js";
import { showOutcomes, startOutcomes } from "./lib/outcomes.js";
import { empty } from "./lib/parts.js";
import { objectPage } from "./object/page.js";
import { migrationsPage } from "./objects/migrations.js";
import { objectsPage } from "./objects/page.js";
import { queryPage } from "./objects/query.js";

/** @type {{path: string, title: string, show: (signal: AbortSignal, place: URLSearchParams) => Element[]}[]} */
const pages = [
  { path: "", title: "Cluster", show: clusterPage },
  { path: "objects", title: "Objects", show: objectsPage },
  { path: "activity", title: "Activity", show: activityPage },
  { path: "migrations", title: "Migrations", show: migrationsPage },
  { path: "query", title: "Query", show: queryPage },
];

let visit = new AbortController();
/** An object's page stays while only its tab changes. @type {ReturnType<typeof objectPage> | null} */
let object = null;

/** @param {string} text */
function unescaped(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

/** @param {string} section @param {string} title @param {(signal: AbortSignal) => Element[]} show */
function begin(section, title, show) {
  visit.abort();
  [visit, object] = [new AbortController(), null];
  document.title = `${title} · Covey`;
  for (const page of pages) byId(`to-${page.path || "cluster"}`).ariaCurrent = page.path === section ? "page" : null;
  fill(byId("page"), ...show(visit.signal));
  scrollTo(0, 0);
  byId("page").focus({ preventScroll: true });
}

function showPage() {
  const [, path, query] = /^#?\/?([^?]*?)\/?(?:\?(.*))?$/s.exec(location.hash) ?? [];
  const [place, page] = [new URLSearchParams(query), pages.find((p) => p.path === path)];
  const [, escaped = "", tab = ""] = /^objects\/([^/]+)(?:\/(\w+))?$/.exec(path) ?? [];
  const name = unescaped(escaped).toLowerCase();
  if (page) {
    begin(page.path, page.title, (signal) => page.show(signal, place));
  } else if (/[^.]/.test(name)) {
    if (object?.name !== name) begin("objects", name, (signal) => (object = objectPage(signal, name)).content);
    object?.go(tab, place);
  } else {
    begin("none", "No such page", () => [empty("No such page", h("a", { href: "#/" }, "Go to the cluster"))]);
  }
  showOutcomes();
  showConnection();
}

/** @param {KeyboardEvent} event */
function pressed(event) {
  const target = /** @type {Element} */ (event.target);
  // A key that is held down must not press a button, or send a form, again and again.
  if (event.key === "Enter" && event.repeat && target.matches("button, input, select")) event.preventDefault();
  if (event.key !== "/" || event.ctrlKey || event.metaKey || target.closest("input, textarea, select, dialog, .code")) return;
  event.preventDefault();
  if (!document.getElementById("search")) {
    history.pushState(null, "", "#/objects");
    showPage();
  }
  byId("search").focus();
}

addEventListener("hashchange", () => {
  // A form must not act on an object that is no longer shown.
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  showPage();
});
addEventListener("keydown", pressed);
startFrame();
startOutcomes();
watchCluster();
showPage();
