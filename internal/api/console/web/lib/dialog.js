// Modal forms.
import { fill, h } from "./dom.js";
import { showOutcomes, track } from "./outcomes.js";
import { deliberate, problem } from "./parts.js";

/**
 * @import { Attributes, Child } from "./dom.js"
 * @import { Report } from "./outcomes.js"
 */

/** @param {string} label @param {HTMLElement} input @param {Child} [hint] */
export const field = (label, input, hint) => h("div", {}, h("label", { class: "field" }, label, input), hint && h("p", { class: "hint" }, hint));

/** @param {Attributes} attributes */
export const textInput = (attributes) => h("input", { type: "text", spellcheck: "false", autocomplete: "off", autocapitalize: "off", ...attributes });

/** @param {Record<string, string>} labels by value @param {string} chosen @param {Attributes} attributes */
export const choice = (labels, chosen, attributes = {}) =>
  h("select", attributes, ...Object.entries(labels).map(([value, label]) => h("option", { value, selected: value === chosen }, label)));

/** @param {string} label */
export function checkbox(label) {
  const input = h("input", { type: "checkbox" });
  return { input, element: h("label", { class: "check" }, input, label) };
}

/**
 * @typedef {object} Form
 * @property {string} title
 * @property {string} [verb] with none, it only shows its body
 * @property {Child[]} body
 * @property {Child} [aside] another button
 * @property {boolean} [danger]
 * @property {boolean} [wide]
 * @property {() => Promise<Report | void>} [submit] the form closes when this succeeds, and shows the error when it fails
 * @property {Report["link"]} [link] where to see what became of it
 * @property {boolean} [local] it changes nothing in the cluster, so has no outcome to keep
 */

/** @param {Form} form */
export function ask({ title, verb, body, aside, danger, wide, submit, link, local }) {
  const errors = h("div", { role: "alert" });
  const go = h("button", { class: danger ? "primary danger" : "primary", onclick: deliberate(() => {}) }, verb);
  const cancel = h("button", { type: "button", onclick: close }, verb ? "Cancel" : "Close");
  let working = false;

  function close() {
    dialog.close();
    dialog.remove();
    showOutcomes();
  }

  /** @param {boolean} now */
  function setWorking(now) {
    working = now;
    go.ariaDisabled = String(now);
    fill(go, now ? "Working…" : verb);
    // An order that has been sent cannot be called back.
    fill(cancel, now ? "Hide" : "Cancel");
  }

  /** @param {SubmitEvent} event */
  async function submitted(event) {
    event.preventDefault();
    if (working || !submit) return;
    setWorking(true);
    fill(errors);
    const work = () => submit().then((report) => (close(), report));
    try {
      await (local ? work() : track({ what: title, origin: dialog, link, report: (report) => report ?? { tone: "good", text: `${title}: done.` } }, work));
    } catch (error) {
      fill(errors, problem(error));
      errors.scrollIntoView({ block: "nearest" });
    }
    setWorking(false);
  }

  /** @type {HTMLDialogElement} */
  const dialog = h("dialog", { "aria-label": title, class: wide && "wide", onclose: close },
    h("form", { onsubmit: submitted }, h("h2", {}, title), ...body, errors, h("div", { class: "buttons" }, aside, cancel, verb && go)),
  );
  document.body.append(dialog);
  dialog.showModal();
  return { close };
}
