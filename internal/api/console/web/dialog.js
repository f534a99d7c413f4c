// Modal forms.
import { fill, h } from "./dom.js";
import { problem } from "./parts.js";

/** @import { Child } from "./dom.js" */

/** @param {string} label @param {HTMLElement} input */
export const field = (label, input) => h("label", { class: "field" }, label, input);

/** @param {import("./dom.js").Attributes} attributes */
export const textInput = (attributes) => h("input", { type: "text", spellcheck: "false", autocomplete: "off", autocapitalize: "off", ...attributes });

/**
 * Opens a form, which closes when submit succeeds, and shows the error when it fails.
 * @param {{title: string, verb: string, body: Child[], submit: () => Promise<void>}} options
 */
export function ask({ title, verb, body, submit }) {
  const [errors, go] = [h("div", { role: "alert" }), h("button", { class: "primary" }, verb)];
  const cancel = h("button", { type: "button", onclick: () => dialog.close() }, "Cancel");
  let working = false;

  /** @param {boolean} now */
  function setWorking(now) {
    working = now;
    // An order that has been sent cannot be called back.
    cancel.disabled = now;
    go.ariaDisabled = String(now);
    fill(go, now ? "Working…" : verb);
  }

  /** @param {SubmitEvent} event */
  async function submitted(event) {
    event.preventDefault();
    if (working) return;
    setWorking(true);
    fill(errors);
    await submit().then(() => dialog.close(), (error) => fill(errors, problem(error)));
    setWorking(false);
  }

  /** @type {HTMLDialogElement} */
  const dialog = h("dialog", { "aria-label": title, oncancel: (event) => working && event.preventDefault(), onclose: () => dialog.remove() },
    h("form", { onsubmit: submitted }, h("h2", {}, title), ...body, errors, h("div", { class: "buttons" }, cancel, go)),
  );
  document.body.append(dialog);
  dialog.showModal();
}
