// Picks the page by the URL's fragment, so that moving about needs nothing from the node.
import { watchCluster } from "./cluster.js";
import { byId, fill, h } from "./dom.js";
import { startFrame } from "./frame.js";
import { clusterPage } from "./page-cluster.js";
import { objectPage } from "./page-object.js";
import { objectsPage } from "./page-objects.js";
import { empty } from "./parts.js";

let visit = new AbortController();

/** @param {string} text */
function unescaped(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

/** @param {AbortSignal} signal @returns {{tab: string, title: string, content: Element[]}} */
function route(signal) {
  const [path, query] = location.hash.replace(/^#\/?/, "").split("?");
  const name = unescaped(/^objects\/([^/]+)\/?$/.exec(path)?.[1] ?? "").toLowerCase();
  if (path === "") return { tab: "cluster", title: "Cluster", content: clusterPage(signal) };
  if (/^objects\/?$/.test(path)) return { tab: "objects", title: "Objects", content: objectsPage(signal, new URLSearchParams(query)) };
  // "." and ".." would change the path of a request.
  if (/[^.]/.test(name)) return { tab: "objects", title: name, content: objectPage(signal, name) };
  return { tab: "", title: "No such page", content: [empty("No such page", h("a", { href: "#/" }, "Go to the cluster"))] };
}

function showPage() {
  visit.abort();
  visit = new AbortController();
  const { tab, title, content } = route(visit.signal);
  document.title = `${title} · Covey`;
  for (const name of ["cluster", "objects"]) byId(`to-${name}`).ariaCurrent = name === tab ? "page" : null;
  fill(byId("page"), ...content);
}

/** @param {KeyboardEvent} event */
function searchOnSlash(event) {
  if (event.key !== "/" || event.ctrlKey || event.metaKey || document.activeElement?.closest("input, textarea, dialog")) return;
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
  scrollTo(0, 0);
  byId("page").focus({ preventScroll: true });
});
addEventListener("keydown", searchOnSlash);
startFrame();
watchCluster();
showPage();
