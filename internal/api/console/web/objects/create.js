import { objectPath, order } from "../lib/api.js";
import { ask, field, textInput } from "../lib/dialog.js";
import { objectLink } from "../lib/links.js";
import { success } from "../object/actions.js";

/** @param {string} suggested @param {() => void} [made] */
export function createObject(suggested, made) {
  const [name, from, ttl] = [textInput({ required: true, value: suggested }), textInput({ placeholder: "nothing: it starts empty" }), textInput({ placeholder: "never" })];
  const opened = location.hash;
  ask({
    title: "Create an object",
    verb: "Create",
    body: [field("Name", name), field("Copy of", from, "Another object, such as a template."), field("Delete it after", ttl, "As in 15m, 12h or 7d.")],
    async submit() {
      const created = await order(`${objectPath(name.value.trim())}/create`, { from: from.value.trim() || undefined, ttl: ttl.value.trim() || undefined });
      if (location.hash === opened) location.hash = objectLink(created.name);
      made?.();
      return success(`Created ${created.name}.`, created.warning);
    },
  });
}
