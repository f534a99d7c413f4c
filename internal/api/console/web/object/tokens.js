// An object's tokens. No node has the key that mints them, so the console can only end them.
import { access, order } from "../lib/api.js";
import { ask, field, textInput } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { moment } from "../lib/format.js";
import { button, card } from "../lib/parts.js";
import { success } from "./actions.js";

/** @import { Subject } from "./subject.js" */

/** @param {string[] | undefined} nodes */
export const unconfirmed = (nodes) => (nodes?.length ? `Not yet confirmed by ${nodes.join(", ")}.` : undefined);

function revokeOne() {
  const input = textInput({ type: "password", required: true });
  ask({
    title: "Revoke a token",
    verb: "Revoke",
    danger: true,
    body: [h("p", {}, "It will open nothing any more, on any object. That cannot be undone."), field("The token to revoke", input)],
    async submit() {
      if (input.value.trim() === access.token) throw new Error("That is the token that this console is using. To end it, use covey token revoke.");
      return success("Revoked the token.", unconfirmed((await order("revoke", { token: input.value.trim() })).pending));
    },
  });
}

/** @param {Subject} subject */
const revokeAll = (subject) =>
  ask({
    title: `Revoke the tokens of ${subject.name}`,
    verb: "Revoke all",
    danger: true,
    body: [h("p", {}, "Every token that names it, and was issued until now, stops opening it. That cannot be undone. Tokens for a prefix, for all objects or for an admin go on working.")],
    async submit() {
      const { pending } = await order("revoke", { object: subject.name }).finally(() => subject.look());
      return success(`Revoked the tokens of ${subject.name}.`, unconfirmed(pending));
    },
  });

/** @param {Subject} subject */
export function tokensCard(subject) {
  const { name, info } = subject;
  if (!access.token) return card("Tokens", null, h("p", { class: "part" }, "This cluster asks for no token: whoever can reach it can read and write every object. Start its nodes with ", h("code", {}, "--auth-keys"), " to change that."));
  return card("Tokens", h("span", { class: "buttons" }, button("Revoke a token", revokeOne, { class: "small" }), button("Revoke all", () => revokeAll(subject), { class: "small" })),
    h("div", { class: "part stack" },
      h("p", {}, info?.tokens_revoked_before ? `Tokens that name it and were issued before ${moment(info.tokens_revoked_before)} are revoked.` : "Its tokens have never been revoked together."),
      h("p", {}, "No node can mint one. Do that where ", h("code", {}, "token.key"), " is:"),
      h("pre", { class: "shown" }, `covey token --object ${name} --expires 30d\ncovey token --object ${name} --expires 1h --read-only`),
    ),
  );
}
