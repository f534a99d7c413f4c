// What surrounds every page: the theme, the token, and the state of the connection.
import { access, checkToken, hasCode, setToken } from "./api.js";
import { cluster } from "./cluster.js";
import { ask, field, textInput } from "./dialog.js";
import { byId, fill, h, patch } from "./dom.js";
import { pill } from "./parts.js";

const themeKey = "covey.theme";
const themes = ["auto", "light", "dark"];

/** @param {string} theme */
function showTheme(theme) {
  document.documentElement.dataset.theme = theme;
  fill(byId("theme"), `Theme: ${theme}`);
}

function nextTheme() {
  const theme = themes[(themes.indexOf(document.documentElement.dataset.theme ?? "") + 1) % themes.length];
  localStorage.setItem(themeKey, theme);
  showTheme(theme);
}

function askForToken() {
  const input = textInput({ type: "password", required: true });
  ask({
    title: "This cluster asks for a token",
    verb: "Use token",
    body: [
      access.token && h("p", { class: "note warn" }, access.refusal?.message),
      h("p", {}, "The console needs one from ", h("code", {}, "covey token --admin"), ". It stays in this tab, and goes to this node alone."),
      field("Token", input),
    ],
    async submit() {
      const token = input.value.trim();
      if (!/^[!-~]+$/.test(token)) throw new Error("That is no token: a token is one line of ASCII, with no spaces.");
      await checkToken(token);
      setToken(token);
    },
  });
}

/** The page may call no other origin, so the way to another node is a link. */
function otherConsoles() {
  const others = cluster.nodes.filter((node) => !node.gone && node.reachable && /^https?:\/\//.test(node.url) && node.url !== location.origin);
  return others.map((node) => h("a", { href: `${node.url}/console/${location.hash}` }, `Continue on ${node.name}`));
}

function banner() {
  if (access.refusal) return h("p", { class: "note warn" }, "This cluster shows nothing without an admin token.", h("button", { onclick: askForToken }, "Enter a token"));
  if (!cluster.error || hasCode(cluster.error, "UNAUTHORIZED") || hasCode(cluster.error, "FORBIDDEN")) return null;
  const since = cluster.heard > 0 ? ` Showing what was true at ${new Date(cluster.heard).toLocaleTimeString()}, and trying again.` : " Trying again.";
  return h("p", { class: "note bad" }, h("span", {}, /** @type {Error} */ (cluster.error).message, since), ...otherConsoles());
}

function showConnection() {
  const stale = Boolean(access.refusal || cluster.error);
  document.body.classList.toggle("stale", stale);
  byId("forget").hidden = !access.token;
  patch(byId("connection"), access.refusal ? pill("warn", "Locked") : stale ? pill("bad", "Reconnecting") : cluster.heard > 0 && pill("good", "Live"));
  patch(byId("banner"), banner());
}

export function startFrame() {
  showTheme(localStorage.getItem(themeKey) ?? themes[0]);
  byId("theme").addEventListener("click", nextTheme);
  byId("forget").addEventListener("click", () => {
    setToken("");
    // What the token showed goes with it.
    location.reload();
  });
  cluster.addEventListener("change", showConnection);
  access.addEventListener("change", () => {
    showConnection();
    if (access.refusal) askForToken();
  });
}
