// The Settings tab: what holds for an object, where that comes from, and its tokens.
import { objectPath, order } from "../lib/api.js";
import { ask, choice, field, textInput } from "../lib/dialog.js";
import { h, patch } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { button, card, head, table } from "../lib/parts.js";
import { success } from "./actions.js";
import { tokensCard, unconfirmed } from "./tokens.js";

/**
 * @import { Settings } from "../lib/types.js"
 * @import { Subject } from "./subject.js"
 * @typedef {{key: Exclude<keyof Settings, "labels" | "sources">, does: string, values?: (string | boolean)[]}} Setting with no values, it is a limit
 */

/** @type {Setting[]} */
const all = [
  { key: "block", does: "Refuses its writes, or all its calls.", values: ["none", "writes", "all"] },
  { key: "protected", does: "Refuses a delete, a restore and an import that replaces it.", values: [false, true] },
  { key: "max_size_mb", does: "Bounds its database." },
  { key: "max_calls_per_sec", does: "Bounds the rate of its calls." },
  { key: "begin", does: "With immediate, a plain BEGIN queues for the writer.", values: ["deferred", "immediate"] },
  { key: "capture", does: "Records its changes, for the feed.", values: [false, true] },
];

/** @param {Subject} subject @param {object} change @param {string} key @param {string} text */
async function apply(subject, change, key, text) {
  const { pending, sources } = await order(objectPath(subject.name), change, "PATCH").finally(() => subject.look());
  const source = sources?.[key] ?? "object";
  return success(source === "object" ? text : `${text} It has the value of the ${source}.`, unconfirmed(pending));
}

/** @param {string} typed */
function limit(typed) {
  if (typed.toLowerCase() === "unlimited") return 0;
  if (!/^\d{1,15}$/.test(typed)) throw new Error(`“${typed}” is no limit: give a whole number, or unlimited.`);
  return Number(typed);
}

/** @param {Subject} subject @param {Setting} setting */
function change(subject, { key, does, values }) {
  const settings = subject.info?.settings;
  const own = settings?.sources?.[key] === "object" ? String(settings[key] === 0 ? "unlimited" : settings[key]) : "";
  const input = values ? choice({ "": "Not set: its prefix's, or the default", ...Object.fromEntries(values.map((value) => [value, String(value)])) }, own) : textInput({ value: own, placeholder: "not set" });
  ask({
    title: `Set ${key} of ${subject.name}`,
    verb: "Set",
    body: [h("p", {}, does), field("Value", input, !values && "A whole number, or unlimited. Empty leaves it to the object's prefix.")],
    async submit() {
      const typed = input.value.trim();
      const value = !typed ? null : values ? values.find((v) => String(v) === typed) : limit(typed);
      return apply(subject, { [key]: value }, key, typed ? `Set ${key}=${typed} on ${subject.name}.` : `Unset ${key} on ${subject.name}.`);
    },
  });
}

/** @param {Subject} subject @param {string} [label] */
function changeLabel(subject, label) {
  const [name, value] = [textInput({ required: true, value: label, readonly: Boolean(label) }), textInput({ required: !label, value: label && subject.info?.settings.labels?.[label] })];
  ask({
    title: `Label ${subject.name}`,
    verb: "Set",
    body: [field("Name", name), field("Value", value, label && "Empty removes the object's own label.")],
    async submit() {
      const [typed, settings] = [name.value.trim(), subject.info?.settings];
      if (!label && settings?.sources?.[`label.${typed}`] === "object") throw new Error(`label.${typed} is “${settings.labels?.[typed]}” already. Change it in the table.`);
      return apply(subject, { labels: { [typed]: value.value || null } }, `label.${typed}`, `${value.value ? "Set" : "Unset"} label.${typed} on ${subject.name}.`);
    },
  });
}

/** @param {Subject} subject @param {Settings} settings */
function rows(subject, settings) {
  /** @param {string} key @param {string} value @param {string} does @param {() => void} edit */
  const row = (key, value, does, edit) =>
    h("tr", { "data-key": key },
      h("th", { scope: "row", class: "mono" }, key),
      h("td", { class: settings.sources?.[key] ? "mono prose set" : "mono prose muted" }, value),
      h("td", { class: "muted" }, settings.sources?.[key] ?? "default"),
      h("td", { class: "prose muted" }, does),
      h("td", { class: "number" }, button("Change", edit, { class: "small", "aria-label": `Change ${key}` })),
    );
  const spelled = (/** @type {Settings[Setting["key"]]} */ value) => (typeof value !== "number" ? String(value) : value ? count(value) : "unlimited");
  return [
    ...all.map((setting) => row(setting.key, spelled(settings[setting.key]), setting.does, () => change(subject, setting))),
    ...Object.entries(settings.labels ?? {}).map(([label, value]) => row(`label.${label}`, value, "", () => changeLabel(subject, label))),
  ];
}

/** @param {import("./database.js").Database} database @returns {import("./page.js").Panel} */
export function settingsTab({ subject }) {
  const element = h("div", { class: "stack" });
  const update = () =>
    subject.info && patch(element,
      card("Settings", button("Add a label", () => changeLabel(subject), { class: "small" }), table("Settings", ["Key", "Value", "From", "Does", ""].map(head), rows(subject, subject.info.settings))),
      tokensCard(subject),
    );
  return { element, update };
}
