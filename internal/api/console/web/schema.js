// The tables beside the editor. Reading them is SQL, so it never happens on a timer.
import { fill, h } from "./dom.js";
import { runScript } from "./hrana.js";
import { empty, problem } from "./parts.js";
import { quoteName } from "./sqltext.js";

const maxRows = 20_000;
const maxOpenTables = 4;

/** @param {string} type */
const columnsOf = (type) => `SELECT s.name, c.name, c.type || iif(c.pk, ' · key', '') FROM sqlite_schema s, pragma_table_xinfo(s.name) c
  WHERE s.type = '${type}' AND c.hidden <> 1 ORDER BY s.name, c.cid`;

// Views come last: one that names a dropped table fails its whole query.
const queries = [
  "SELECT tbl_name, name, type FROM sqlite_schema WHERE name NOT GLOB 'sqlite_*' AND name NOT GLOB 'libsql_*' ORDER BY name",
  columnsOf("table"),
  columnsOf("view"),
];

/** @param {import("./hrana.js").Result | undefined} result */
const texts = (result) => (result?.rows ?? []).map((row) => row.map((value) => ("value" in value ? String(value.value) : "")));

/** @param {import("./hrana.js").Run} run @param {(sql: string) => void} query */
function tables({ results }, query) {
  if (results[0].error) return [problem(results[0].error)];
  const isTable = (/** @type {string[]} */ [, , type]) => type === "table" || type === "view";
  const entries = texts(results[0]);
  const parts = Map.groupBy([...texts(results[1]), ...texts(results[2]), ...entries.filter((entry) => !isTable(entry))], ([owner]) => owner);
  const all = entries.filter(isTable);
  if (all.length === 0) return [empty("No tables yet", h("p", {}, "Run CREATE TABLE to make one."))];
  return all.map(([, name, type]) =>
    h("details", { open: all.length <= maxOpenTables },
      h("summary", {}, name, type === "view" && h("small", {}, "view")),
      h("ul", {}, ...(parts.get(name) ?? []).map(([, part, about]) => h("li", {}, h("span", {}, part), h("small", {}, about.replace(/^ · /, "").toLowerCase())))),
      h("button", { class: "link", "aria-label": `Show rows of ${name}`, onclick: () => query(`SELECT * FROM ${quoteName(name)} LIMIT 100`) }, "Show rows"),
    ),
  );
}

/** @param {string} name @param {AbortSignal} signal @param {(sql: string) => void} query */
export function schema(name, signal, query) {
  const list = h("div", { class: "tables" });
  const button = h("button", { class: "link", onclick: () => load() }, "Load");
  let [shown, latest] = ["", 0];

  async function load() {
    const turn = ++latest;
    try {
      const run = await runScript(name, queries, { maxRows, signal });
      const found = JSON.stringify(run.results);
      if (turn !== latest) return;
      // Drawing the same again would undo what the user has opened and closed.
      if (found !== shown) fill(list, ...tables(run, query));
      shown = found;
      fill(button, "Reload");
    } catch (error) {
      shown = "";
      fill(list, problem(error));
    }
  }

  function forget() {
    shown = "";
    fill(button, "Load");
    fill(list, empty("Not loaded", h("p", {}, "Reading the schema would wake the object.")));
  }

  return { element: h("aside", { class: "schema", "aria-label": "Schema" }, h("div", { class: "row" }, h("h3", {}, "Schema"), button), list), load, forget, isLoaded: () => shown !== "" };
}
