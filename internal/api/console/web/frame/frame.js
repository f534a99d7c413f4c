// What surrounds every page: the theme, the token, and the state of the connection.
import { findings } from "../cluster/health.js";
import { cluster, health } from "../cluster/watch.js";
import { access, hasCode } from "../lib/api.js";
import { byId, fill, h, patch } from "../lib/dom.js";
import { clock, plural } from "../lib/format.js";
import { button, pill } from "../lib/parts.js";
import { forgetAll, kept } from "../lib/store.js";
import { askForToken } from "./token.js";

const themes = ["auto", "light", "dark"];
const keptTheme = kept(localStorage, "theme", themes[0]);

/** @param {string} theme */
function showTheme(theme) {
  document.documentElement.dataset.theme = theme;
  fill(byId("theme"), `Theme: ${theme}`);
}

function nextTheme() {
  const theme = themes[(themes.indexOf(document.documentElement.dataset.theme ?? "") + 1) % themes.length];
  keptTheme.set(theme);
  showTheme(theme);
}

/** The page may call no other origin, so the way to another node is a link. */
function otherConsoles() {
  const others = cluster.nodes.filter((node) => node.id !== cluster.self && health(node)[0] === "good" && /^https?:\/\//.test(node.url));
  return others.map((node) => h("a", { href: `${node.url}/console/${location.hash}` }, `Continue on ${node.name}`));
}

function banner() {
  if (access.refusal) return h("p", { class: "note warn" }, "This cluster shows nothing without an admin token.", button("Enter a token", askForToken));
  if (hasCode(cluster.error, "UNAUTHORIZED")) return null;
  if (cluster.error) {
    const since = cluster.heard > 0 ? ` Showing what was true at ${clock(cluster.heard)}, and trying again.` : " Trying again.";
    return h("p", { class: "note bad" }, h("span", {}, /** @type {Error} */ (cluster.error).message, since), ...otherConsoles());
  }
  const [first, ...rest] = findings();
  // The cluster's own page lists them all.
  return first && !byId("to-cluster").ariaCurrent &&
    h("p", { class: "note bad" }, h("span", { class: "clip" }, `The cluster needs an operator: ${first}`), h("a", { href: "#/" }, rest.length > 0 ? `See all ${plural(rest.length + 1, "problem")}` : "See the cluster"));
}

function state() {
  if (access.refusal) return pill("warn", "Locked");
  if (cluster.error) return pill("bad", "Reconnecting");
  return findings().length > 0 ? pill("bad", "Degraded") : cluster.heard > 0 && pill("good", "Live");
}

export function showConnection() {
  document.body.classList.toggle("stale", Boolean(access.refusal || cluster.error));
  byId("forget").hidden = !access.token;
  patch(byId("connection"), state());
  patch(byId("banner"), banner());
}

export function startFrame() {
  showTheme(keptTheme.get());
  byId("theme").addEventListener("click", nextTheme);
  byId("forget").addEventListener("click", () => {
    // What the token showed, and the SQL that was run with it, go too.
    forgetAll();
    location.reload();
  });
  cluster.addEventListener("change", showConnection);
  access.addEventListener("change", () => {
    showConnection();
    if (access.refusal) askForToken();
  });
}
