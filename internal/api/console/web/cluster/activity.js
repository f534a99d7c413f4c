// What the objects are doing now: the busiest, and each running query.
import { order, poll, read } from "../lib/api.js";
import { ask } from "../lib/dialog.js";
import { h, patch } from "../lib/dom.js";
import { bytes, count, millis, rough, shorten } from "../lib/format.js";
import { link, remember } from "../lib/links.js";
import { button, card, empty, head, numberCell, numberHead, objectName, pill, problem, sortHead, table } from "../lib/parts.js";
import { nodeName } from "./watch.js";

/** @import { Activity, Queries, Query, Top, Unanswered } from "../lib/types.js" */

const pauseMs = 1000;
const sqlShown = 200;

/** @type {{sort: string, label: string, show: (activity: Activity) => string}[]} */
const measures = [
  { sort: "run", label: "Time in SQL", show: (a) => `${rough(100 * a.run_seconds_per_sec)}%` },
  { sort: "calls", label: "Calls/s", show: (a) => rough(a.calls_per_sec) },
  { sort: "rows", label: "Rows written/s", show: (a) => rough(a.rows_written_per_sec) },
  { sort: "pages", label: "Pages read/s", show: (a) => rough(a.pages_read_per_sec) },
  { sort: "running", label: "Running", show: (a) => count(a.running_calls) },
  { sort: "transactions", label: "Transactions", show: (a) => count(a.open_transactions) },
  { sort: "memory", label: "Memory", show: (a) => bytes(a.memory_bytes) },
];

/** @param {Unanswered[] | undefined} nodes */
const gaps = (nodes) => (nodes ?? []).map((node) => h("p", { class: "note warn" }, `The work of ${node.name} is missing here: ${node.problem}`));

/** @param {Top} top @param {string} sort @param {(sort: string) => void} sortBy */
function busiest(top, sort, sortBy) {
  const cells = (/** @type {Activity} */ activity) => measures.map((measure) => numberCell(measure.show(activity)));
  const heads = measures.map((measure) => sortHead(measure.label, measure.sort === sort && "descending", true, () => sortBy(measure.sort)));
  return [
    table("Busiest objects", [head("Object"), head("Nodes"), ...heads], [
      h("tr", { class: "total" }, h("th", { scope: "row", colspan: 2 }, "All objects"), ...cells(top.total)),
      ...top.objects.map((object) =>
        h("tr", {}, h("th", { scope: "row" }, objectName(object.name)), h("td", {}, h("span", { class: "legend" }, ...object.nodes.map(nodeName))), ...cells(object)),
      ),
    ]),
    top.objects.length === 0 && empty("No object is busy"),
    ...gaps(top.unanswered),
  ];
}

/** The list moves under the pointer, so this shows which one was hit. @param {Query} query */
const cancel = (query) =>
  ask({
    title: `Cancel a query on ${query.object}`,
    verb: "End the query",
    danger: true,
    body: [h("pre", { class: "shown" }, query.sql), h("p", {}, "Its open transaction is rolled back, and its client gets an error. What it has committed stays.")],
    async submit() {
      await order(`queries/${encodeURIComponent(query.id)}/cancel`);
      return { tone: "good", text: `Cancelled the query on ${query.object}.` };
    },
  });

/** @param {Query} query */
const queryRow = (query) =>
  // The id keeps a row's button from outliving its query.
  h("tr", { "data-id": query.id, "data-sql": query.sql },
    h("th", { scope: "row" }, objectName(query.object)),
    h("td", {}, button("Cancel", () => cancel(query), { class: "small" })),
    h("td", {}, nodeName(query.node), " ", h("small", {}, query.role)),
    h("td", {}, pill(query.state === "running" ? "good" : "idle", query.state), " ", query.holds_writer && pill("warn", "holds the writer")),
    numberCell(millis(1000 * query.seconds)),
    numberCell(query.transaction_seconds > 0 ? millis(1000 * query.transaction_seconds) : "–"),
    h("td", { class: "mono prose" }, shorten(query.sql, sqlShown)),
  );

/** @param {Queries} list */
function running({ queries, total, unanswered }) {
  const heads = [...["Object", "", "Node", "State"].map(head), ...["For", "In its transaction"].map(numberHead), head("SQL")];
  return [
    queries.length > 0 ? table("Running queries", heads, queries.map(queryRow)) : empty("Nothing is running"),
    total > queries.length && h("p", { class: "note" }, `And ${count(total - queries.length)} more, begun later.`),
    ...gaps(unanswered),
  ];
}

/** @param {AbortSignal} signal @param {URLSearchParams} place */
export function activityPage(signal, place) {
  let sort = (measures.find((measure) => measure.sort === place.get("sort")) ?? measures[0]).sort;
  const [top, queries] = ["Sampling…", "Asking…"].map((text) => h("div", { class: "live" }, empty(text)));

  /** @param {string} key */
  function sortBy(key) {
    sort = key;
    remember(link("activity", { sort }));
  }

  // A sample itself takes a second.
  poll(pauseMs / 4, signal, () => {
    const asked = sort;
    return read(`top?sort=${asked}`, signal).then((answer) => patch(top, ...busiest(answer, asked, sortBy)), (error) => patch(top, problem(error)));
  });
  poll(pauseMs, signal, () => read("queries", signal).then((answer) => patch(queries, ...running(answer)), (error) => patch(queries, problem(error))));
  return [h("h1", {}, "Activity"), card("Running queries", "oldest first", queries), card("Busiest now", "over the last second", top)];
}
