// Each prefix that has a schema: how far its objects are, and which failed.
import { order, pathSegment, poll, request } from "../lib/api.js";
import { ask } from "../lib/dialog.js";
import { h, patch } from "../lib/dom.js";
import { count, plural } from "../lib/format.js";
import { link } from "../lib/links.js";
import { button, empty, failureTable, head, numberCell, numberHead, pill, problem, table } from "../lib/parts.js";

/** @import { Migrated, MigrationRun } from "../lib/types.js" */

const pauseMs = 1500;
const maxFailures = 200;

/** @param {string} prefix */
const stop = (prefix) =>
  ask({
    title: `Stop the migration of ${prefix}`,
    verb: "Stop it",
    danger: true,
    body: [h("p", {}, "The objects that are migrated stay so. The same covey migrate goes on with the others.")],
    submit: async () => void (await order(`prefixes/${pathSegment(prefix)}/stop`)),
  });

/** @param {Migrated} schema */
function state({ run, failures }) {
  if (run.state === "running") return pill("warn", "Running");
  if (run.state === "stopped") return pill("bad", "Stopped");
  return failures.length > 0 ? pill("bad", "Done, with failures") : run.canaries?.length ? pill("warn", "Canary done") : pill("good", "Done");
}

/** @param {MigrationRun} run */
const progress = (run) =>
  h("div", { class: "part stack" },
    run.state === "running" && h("progress", { max: Math.max(1, run.total), value: run.done }),
    h("p", {}, "The last run, to ", h("code", {}, run.target), `, has visited ${count(run.done)} of ${plural(run.total, "object")} and migrated ${count(run.migrated)}.`, run.reason && ` It stopped: ${run.reason}`),
    ...(run.warnings ?? []).map((warning) => h("p", { class: "note warn" }, warning)),
  );

/** @param {Migrated} schema */
function schemaCard(schema) {
  const { prefix, run, versions, newborn } = schema;
  // An object that could not be reached has its failure only in the run.
  const failures = [...new Map([...run.failures, ...schema.failures].map((failure) => [failure.name, failure])).values()];
  return h("section", { class: "card", "aria-label": prefix },
    h("header", {},
      h("h2", {}, h("a", { class: "name", href: link("objects", { prefix }) }, prefix), " ", state({ ...schema, failures })),
      run.state === "running" && button("Stop", () => stop(prefix), { class: "small" }),
    ),
    progress(run),
    table(`Versions of ${prefix}`, [head("Last migration"), ...["Objects", "Failed at the next"].map(numberHead)], versions.map((version) =>
      h("tr", {},
        h("th", { scope: "row", class: "mono" }, version.name || "none", " ", version.name && version.name === newborn && pill("idle", "new objects get this")),
        numberCell(count(version.objects)), numberCell(version.failed > 0 ? pill("bad", count(version.failed)) : "0"),
      ),
    )),
    failures.length > 0 && failureTable(failures.slice(0, maxFailures)),
    failures.length > maxFailures && h("p", { class: "part muted" }, `And ${count(failures.length - maxFailures)} more: covey migrate --status names them all.`),
  );
}

const none = () =>
  h("section", { class: "card" }, empty("No prefix has a schema", h("p", {}, "A folder of migrations can be the schema of every object whose name begins so:"), h("pre", {}, "covey migrate --prefix tenant- ./migrations")));

/** @param {AbortSignal} signal */
export function migrationsPage(signal) {
  const list = h("div", { class: "stack live" }, empty("Counting the objects…"));
  poll(pauseMs, signal, async () => {
    try {
      // With no time limit: it may have to wait for the catalog to be built.
      const { schemas } = await (await request("admin/schemas", { signal })).json();
      patch(list, ...(schemas?.length ? schemas.map(schemaCard) : [none()]));
    } catch (error) {
      patch(list, problem(error));
    }
  });
  return [h("h1", {}, "Migrations"), list];
}
