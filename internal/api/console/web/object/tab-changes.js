// The Changes tab: the object's change feed, as it happens.
import { ApiError, hasCode, lines, objectPath, order, pathSegment, request } from "../lib/api.js";
import { ask } from "../lib/dialog.js";
import { fill, h, patch } from "../lib/dom.js";
import { clock, plural } from "../lib/format.js";
import { button, empty, pill, problem } from "../lib/parts.js";
import { shown, visible } from "../sql/cells.js";
import { fromPlain, parseExactly } from "../sql/values.js";

/** @typedef {{table: string, op: string, old: Record<string, any> | null, new: Record<string, any> | null, sql?: string}} Change */

const maxChanges = 200;
const retryMs = 1000;
const drawEveryMs = 100;

/** @type {Record<string, import("../lib/parts.js").Tone>} */
const tones = { insert: "good", update: "warn", delete: "bad", schema: "idle" };

/** @type {Record<string, string>} */
const causes = { uncaptured: "There were writes while capture was off.", loss: "A loss was accepted: some earlier changes may be gone.", delete: "The object was deleted." };

/** Yields the messages of a stream of Server-Sent Events, and its positions. @param {Response} response */
async function* messages(response) {
  /** @type {Record<string, string>} */
  let fields = {};
  for await (const line of lines(response)) {
    const [, name, value] = /^(: position|\w*):? ?(.*)$/s.exec(line) ?? [];
    if (name === ": position") yield { id: value };
    else if (line) fields[name] = value;
    else if (fields.data) yield fields;
    if (!line) fields = {};
  }
}

/** @param {Change} change */
function fieldsOf(change) {
  return Object.entries(change.new ?? change.old ?? {}).map(([column, value]) => {
    const altered = change.old && change.new && JSON.stringify(change.old[column]) !== JSON.stringify(value);
    return h("span", { class: altered ? "pairing altered" : "pairing" }, h("small", {}, visible(column)), altered && h("del", {}, shown(fromPlain(change.old?.[column]))), altered && "→", shown(fromPlain(value)));
  });
}

/** @param {string} time @param {import("../lib/dom.js").Child[]} rest */
const entry = (time, ...rest) => h("li", {}, h("time", { datetime: time, class: "muted" }, clock(time)), ...rest);

/** @param {string} time @param {Change} change */
const changeEntry = (time, change) =>
  entry(time, pill(tones[change.op] ?? "idle", change.op), h("span", { class: "name" }, change.table), h("div", { class: "fields mono" }, change.sql, ...fieldsOf(change)));

/** @param {import("./subject.js").Subject} subject */
const turnOn = (subject) =>
  ask({
    title: `Capture the changes of ${subject.name}`,
    verb: "Turn on",
    body: [h("p", {}, "Each commit will carry a note of its rows, which costs a little time and space. Any token that may read the object can then read its changes, deleted rows too.")],
    async submit() {
      await order(objectPath(subject.name), { capture: true }, "PATCH").finally(() => subject.look());
      return { tone: "good", text: `${subject.name} now captures its changes.` };
    },
  });

/** @param {import("./database.js").Database} database @returns {import("./page.js").Panel} */
export function changesTab({ subject }) {
  const [state, notice, list] = [h("span", { role: "status" }), h("div"), h("ol", { class: "changes", "aria-label": "Changes" })];
  const pause = button("Pause", () => ((paused = !paused), draw()), { class: "small" });
  let [position, following, attached, paused, seen, retryAt, timer] = ["now", false, false, false, 0, 0, 0];
  /** Those that are yet to be drawn, oldest first. @type {(() => Element)[]} */
  let waiting = [];
  /** @type {unknown} */
  let error = null;

  function draw() {
    timer = 0;
    if (!paused) list.prepend(...waiting.splice(0).reverse().map((make) => make()));
    while (list.children.length > maxChanges) list.lastElementChild?.remove();
    const capturing = subject.info?.settings.capture;
    fill(pause, paused ? "Resume" : "Pause");
    pause.hidden = !capturing;
    patch(state, capturing && (paused ? pill("warn", "Paused") : attached ? pill("good", "Following") : pill("idle", "Connecting")),
      seen > 0 && h("span", { class: "muted" }, ` ${plural(seen, "change")}${seen > maxChanges ? `, of which the last ${maxChanges} are kept` : ""}`));
    patch(notice,
      !capturing && empty("Changes are not captured", h("div", { class: "buttons" }, button("Turn capture on", () => turnOn(subject), { class: "primary" }))),
      capturing && (error ? problem(error) : seen === 0 && empty("Waiting for a write", h("p", {}, "Each row that changes from now on appears here, newest first."))),
    );
  }

  /** @param {Record<string, string>} message */
  function receive({ id, event, data }) {
    const body = data && parseExactly(data);
    if (event === "error") throw new ApiError(body.code, body.message);
    if (event === "reset") waiting.push(() => entry(body.time, pill("warn", "reset"), h("span"), h("div", {}, causes[body.cause] ?? `The whole content was replaced, by a ${body.cause}.`)));
    for (const change of body?.changes ?? []) waiting.push(() => changeEntry(body.time, change));
    seen += event === "reset" ? 1 : (body?.changes.length ?? 0);
    [position, attached, error, waiting] = [id ?? position, true, null, waiting.slice(-maxChanges)];
    timer ||= setTimeout(draw, drawEveryMs);
  }

  /** It lets go of its connection, of which a browser has few, while another tab is shown. It goes on where it was. @param {AbortSignal} signal */
  async function follow(signal) {
    following = true;
    try {
      for await (const message of messages(await request(`db/${pathSegment(subject.name)}/changes?after=${encodeURIComponent(position)}`, { signal }))) receive(message);
    } catch (failure) {
      if (!signal.aborted) error = failure;
      if (hasCode(failure, "POSITION_GONE")) position = "now";
    }
    [following, attached, retryAt] = [false, false, signal.aborted ? 0 : Date.now() + retryMs];
    draw();
  }

  /** @param {AbortSignal} visit */
  function update(visit) {
    if (subject.info?.settings.capture && !following && Date.now() >= retryAt) follow(visit);
    draw();
  }

  return { element: h("section", { class: "card", "aria-label": "Live changes" }, h("header", {}, h("h2", {}, "Live changes"), h("span", { class: "buttons" }, state, pause)), notice, list), update };
}
