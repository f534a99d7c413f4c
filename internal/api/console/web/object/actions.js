// Fork, restore, export and delete.
import { objectPath, order, request } from "../lib/api.js";
import { ask, field, textInput } from "../lib/dialog.js";
import { download } from "../lib/download.js";
import { h } from "../lib/dom.js";
import { bytes, moment } from "../lib/format.js";
import { objectLink, showsThePast } from "../lib/links.js";
import { button } from "../lib/parts.js";
import { timePicker } from "./picker.js";

/**
 * @import { Report } from "../lib/outcomes.js"
 * @import { Subject } from "./subject.js"
 */

/** @param {string} name */
export const timelineLink = (name) => ({ href: objectLink(name), label: "See the timeline" });

/** @param {string} text @param {string | undefined} warning @returns {Report} */
export const success = (text, warning) => (warning ? { tone: "warn", text: `${text} Warning: ${warning}` } : { tone: "good", text });

/** @param {Subject} subject @param {{time?: string}} from */
export function forkObject(subject, { time }) {
  const { name } = subject;
  const [to, at, ttl] = [textInput({ required: true, value: `${name}-fork` }), timePicker(subject, { required: false, value: time }), textInput({ placeholder: "never" })];
  ask({
    title: `Fork ${name}`,
    verb: "Fork",
    body: [h("p", {}, "A fork is a new object with this one's data. The source is not held up."), field("New name", to), at.element, field("Delete it after", ttl, "As in 15m, 12h or 7d.")],
    async submit() {
      const fork = await order(`${objectPath(name)}/fork`, { to: to.value.trim(), at: at.value() || undefined, ttl: ttl.value.trim() || undefined });
      return { ...success(`Forked ${name} to ${fork.name}.`, fork.warning), link: { href: objectLink(fork.name), label: `Open ${fork.name}` } };
    },
  });
  to.select();
}

/** @param {Subject} subject @param {{time?: string, title?: string}} from */
export function restoreObject(subject, { time, title } = {}) {
  const { name } = subject;
  const at = timePicker(subject, { required: true, value: time });

  function look() {
    if (!at.check()) return;
    dialog.close();
    location.hash = objectLink(name, "data", { at: at.value() });
  }

  const dialog = ask({
    title: title ?? `Restore ${name}`,
    verb: "Restore",
    danger: true,
    link: timelineLink(name),
    body: [
      h("p", {}, "Every client will see the database as it was at this time. ", h("strong", {}, "Every later write is taken back"), ", but stays in the history, so a restore can be undone."),
      subject.info?.migration && h("p", { class: "note warn" }, "While its prefix has a schema, any migration since that time runs again."),
      at.element,
    ],
    aside: button("Look first", look),
    async submit() {
      const done = await order(`${objectPath(name)}/restore`, { at: at.value() }).finally(() => subject.look());
      // What was looked at is now the present.
      if (!subject.signal.aborted && showsThePast()) location.hash = objectLink(name, "data");
      return success(`Restored ${name} to ${moment(done.at)}.`, done.warning);
    },
  });
}

/** @param {Subject} subject @param {{time?: string}} from */
export function exportObject(subject, from) {
  const [at, file] = [timePicker(subject, { required: false, value: from.time }), `${subject.name}.db`];
  ask({
    title: `Export ${subject.name}`,
    verb: "Download",
    body: [h("p", {}, `${file} is a plain SQLite file.`), at.element],
    async submit() {
      const time = at.value();
      // A plain link could carry the token only in its URL.
      const content = await (await request(`admin/${objectPath(subject.name)}/export${time ? `?at=${encodeURIComponent(time)}` : ""}`)).blob();
      download(file, content);
      return { tone: "good", text: `Exported ${file}, ${bytes(content.size)}.` };
    },
  });
}

/** @param {Subject} subject */
export function deleteObject(subject) {
  const { name, info } = subject;
  ask({
    title: `Delete ${name}`,
    verb: "Delete",
    danger: true,
    link: timelineLink(name),
    body: [
      h("p", {}, "Its timeline can bring the data back until the retention has passed, but not its own settings. A client's next call may create it anew, empty."),
      info?.calls && h("p", { class: "note warn" }, "Its scheduled calls stop."),
    ],
    async submit() {
      await order(objectPath(name), undefined, "DELETE").finally(() => subject.look());
      return { tone: "good", text: `Deleted ${name}.` };
    },
  });
}
