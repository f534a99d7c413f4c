// Asking for the admin token.
import { access, checkToken, setToken } from "../lib/api.js";
import { ask, field, textInput } from "../lib/dialog.js";
import { h } from "../lib/dom.js";

export function askForToken() {
  const input = textInput({ type: "password", required: true });
  ask({
    title: "This cluster asks for a token",
    verb: "Use token",
    local: true,
    body: [
      access.token && h("p", { class: "note warn" }, access.refusal?.message),
      h("p", {}, "The console needs one from ", h("code", {}, "covey token --admin"), ", run where the cluster's ", h("code", {}, "token.key"), " is. It stays in this tab, and goes to this node alone."),
      field("Token", input),
    ],
    async submit() {
      // As it is copied out of a header, or a variable.
      const token = input.value.trim().replace(/^Bearer\s+|^["']|["']$/gi, "");
      if (!/^[!-~]+$/.test(token)) throw new Error("That is no token: a token is one line of ASCII, with no spaces. Paste all that `covey token --admin` prints.");
      await checkToken(token);
      setToken(token);
    },
  });
}
