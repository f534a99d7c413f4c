// Importing a file that is dropped on a page, or picked.
import { ApiError, hasCode, objectPath, order } from "../lib/api.js";
import { ask, checkbox, choice, field, textInput } from "../lib/dialog.js";
import { byId, fill, h } from "../lib/dom.js";
import { bytes, plural } from "../lib/format.js";
import { objectLink, showsThePast } from "../lib/links.js";
import { button } from "../lib/parts.js";
import { success, timelineLink } from "./actions.js";

/** @typedef {import("./subject.js").Subject | undefined} Into the object whose page is shown, if any */

/** @param {string} name @param {File} file @param {import("../lib/types.js").Imported} done @returns {import("../lib/outcomes.js").Report} */
function report(name, file, { table, size_bytes, warnings, skipped = [] }) {
  const what = table ? `Imported ${plural(table.rows, "row")} of ${file.name} into ${table.name}, in ${name}.` : `Imported ${file.name} as ${name}, ${bytes(size_bytes)}.`;
  const remarks = [...(warnings ?? []), ...skipped.map((part) => `Left out: ${part}`)];
  return { ...success(what, remarks.join("\n")), link: { href: objectLink(name, "data", { table: table?.name }), label: "Show rows" } };
}

/** @param {File} file @param {Into} into */
function importFile(file, into) {
  const stem = file.name.replace(/\.[^.]*$/, "");
  const name = textInput({ required: true, value: into?.name ?? stem.toLowerCase().replace(/[^a-z0-9_-]+/g, "-").replace(/^[-_]+|-+$/g, "") });
  const kind = choice({ database: "A whole database: a SQLite file or a dump", csv: "Rows for one table: CSV" }, /\.(csv|tsv|tab|txt)$/i.test(file.name) ? "csv" : "database", { onchange: showKind });
  const table = textInput({ value: stem.replace(/[^\p{L}\p{N}_]+/gu, "_") });
  const delimiter = choice({ "": "Find it", ",": "Comma", ";": "Semicolon", "\t": "Tab", "|": "Bar" }, "");
  const decimal = choice({ "": "Find it", point: "Point: 12.5", comma: "Comma: 12,5" }, "");
  const [replace, skip] = [checkbox("Replace all that the object holds. Its timeline can undo that."), checkbox("Leave out indexes, triggers and views that need what Covey lacks (--skip-unusable)")];
  const csvOptions = h("div", { class: "stack" }, field("Table", table, "It is made if it is not there. Otherwise the rows are inserted, under its triggers and conflict clauses."), h("div", { class: "pair" }, field("Delimiter", delimiter), field("Decimal mark", decimal)));
  const databaseOptions = h("div", { class: "stack" }, replace.element, skip.element, h("p", { class: "hint" }, "Only this one file is sent. For a database that is in use, or has a -wal file beside it, use covey import."));

  function showKind() {
    [csvOptions.hidden, databaseOptions.hidden] = [kind.value !== "csv", kind.value === "csv"];
    table.required = kind.value === "csv";
  }

  showKind();
  ask({
    title: `Import ${file.name}`,
    verb: "Import",
    link: into && timelineLink(into.name),
    body: [
      showsThePast() && h("p", { class: "note warn" }, "An import changes the present, and not the past that this page shows."),
      field("Into the object", name), field(`The file, of ${bytes(file.size)}, is`, kind), csvOptions, databaseOptions,
    ],
    async submit() {
      const target = name.value.trim().toLowerCase();
      const options = kind.value === "csv" ? { table: table.value.trim(), delimiter: delimiter.value, decimal: decimal.value } : { replace: replace.input.checked, skip_unusable: skip.input.checked };
      const query = new URLSearchParams(Object.entries(options).filter(([, value]) => value));
      const refused = (/** @type {ApiError} */ error) =>
        Promise.reject(hasCode(error, "ALREADY_EXISTS") ? new ApiError(error.code, `${target} exists. Give another name, or tick Replace.`) : error);
      return report(target, file, await order(`${objectPath(target)}/import?${query}`, file).catch(refused).finally(() => into?.look()));
    },
  });
}

/** Takes the files that are dropped on the page, and returns a button that picks one. @param {AbortSignal} signal @param {Into} [into] */
export function importButton(signal, into) {
  const [veil, picker] = [byId("drop"), h("input", { type: "file", onchange: (event) => take(event.target.files) })];

  /** @param {FileList | null | undefined} files */
  function take(files) {
    if (files?.length === 1) importFile(files[0], into);
    else if (files?.length) ask({ title: "One file at a time", body: [h("p", {}, "Nothing was imported. For a database with its -wal file, use ", h("code", {}, "covey import"), ".")] });
    picker.value = "";
  }

  /** @param {DragEvent} event */
  function dragged(event) {
    if (!event.dataTransfer?.types.includes("Files")) return;
    // Or the browser would open the file in place of the console, and the editor would paste it.
    event.preventDefault();
    event.stopPropagation();
    const welcome = !document.querySelector("dialog");
    veil.hidden = !welcome || event.type !== "dragover";
    if (welcome && event.type === "drop") take(event.dataTransfer.files);
  }

  fill(veil, into ? `Drop a file to import it into ${into.name}` : "Drop a file to import it");
  for (const type of /** @type {const} */ (["dragover", "dragleave", "drop"])) addEventListener(type, dragged, { signal, capture: true });
  return button("Import", () => picker.click(), { title: "Or drop a SQLite file, a dump or a CSV file on the page" });
}
