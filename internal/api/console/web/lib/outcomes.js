// How each write and order ended, whichever page is shown by then. A reload does not lose them.
import { ApiError, hasCode } from "./api.js";
import { byId, h, patch } from "./dom.js";
import { kept } from "./store.js";

/**
 * @typedef {{tone: import("./parts.js").Tone, text: string, link?: {href: string, label: string}}} Report
 * @typedef {Report & {id: string, running?: boolean}} Outcome
 */

const maxSuccesses = 3;
const stored = kept(sessionStorage, "outcomes", /** @type {Outcome[]} */ ([]));
let outcomes = stored.get();
let serial = 0;
/** The element that shows each running one, for as long as that is in the page. @type {Map<string, Element>} */
const origins = new Map();

/** @param {string} id @param {Outcome | null} outcome */
function put(id, outcome) {
  outcomes = [...outcomes.filter((other) => other.id !== id), ...(outcome ? [outcome] : [])];
  const displaced = outcomes.filter((other) => other.tone === "good").slice(0, -maxSuccesses);
  outcomes = outcomes.filter((other) => !displaced.includes(other));
  stored.set(outcomes);
  showOutcomes();
}

/** @param {Outcome} outcome */
const note = ({ id, tone, text, link, running }) =>
  h("p", { class: `note ${tone}`, "data-id": id },
    h("span", {}, text, running && " is running…"),
    link && !running && h("a", { href: link.href }, link.label),
    !running && h("button", { class: "quiet", onclick: () => put(id, null) }, "Dismiss"),
  );

export const showOutcomes = () => patch(byId("outcomes"), ...outcomes.filter(({ id }) => !origins.get(id)?.isConnected).map(note));

/** @param {string} what @param {unknown} error @returns {Report} */
export function failure(what, error) {
  const cause = `${error instanceof ApiError ? `${error.code}: ` : ""}${/** @type {Error} */ (error).message}`;
  return hasCode(error, "OUTCOME_UNKNOWN") ? { tone: "warn", text: `${what} may or may not have taken effect. ${cause}` } : { tone: "bad", text: `${what} failed. ${cause}` };
}

/**
 * Runs work that changes something. Its outcome is shown here, unless origin is still in the page to show it.
 * @template T
 * @param {{what: string, origin: Element, link?: Report["link"], report: (result: T) => Report}} about
 * @param {() => Promise<T>} work
 */
export async function track({ what, origin, link, report }, work) {
  const id = `${performance.timeOrigin}-${serial++}`;
  const end = (/** @type {Report} */ outcome) => put(id, origin.isConnected ? null : { id, link, ...outcome });
  origins.set(id, origin);
  put(id, { id, tone: "idle", text: what, link, running: true });
  try {
    const result = await work();
    end(report(result));
    return result;
  } catch (error) {
    end(failure(what, error));
    throw error;
  } finally {
    origins.delete(id);
  }
}

export function startOutcomes() {
  for (const { id, text, link } of outcomes.filter((outcome) => outcome.running)) {
    put(id, { id, link, tone: "warn", text: `${text} was under way when the page was reloaded, so it may or may not have taken effect.` });
  }
  addEventListener("beforeunload", (event) => origins.size > 0 && event.preventDefault());
  showOutcomes();
}
