// Calls the node that served the page, with the tab's token.
import { kept } from "./store.js";

const readTimeoutMs = 8000;
const keptToken = kept(sessionStorage, "token", "");

/** The node's address, with the path that a proxy may have put in front. */
export const nodeURL = new URL("..", location.href).href.replace(/\/$/, "");

export class ApiError extends Error {
  /** @param {string} code @param {string} message */
  constructor(code, message) {
    super(message);
    this.code = code;
  }
}

/** @param {unknown} error @param {string[]} codes */
export const hasCode = (error, ...codes) => error instanceof ApiError && codes.includes(error.code);

/** Whether the same read may well work in a moment. @param {unknown} error */
export const isPassing = (error) => hasCode(error, "NO_ANSWER", "UNAVAILABLE", "UNAUTHORIZED", "RATE_LIMITED");

/** Sends "change" when the token, or the node's opinion of it, does. */
export const access = Object.assign(new EventTarget(), {
  token: keptToken.get(),
  /** Why the node refused the token. Nothing more is sent until there is another. */
  refusal: /** @type {ApiError | null} */ (null),
});

/** @param {string} token */
export function setToken(token) {
  keptToken.set(token);
  Object.assign(access, { token, refusal: null }).dispatchEvent(new Event("change"));
}

/** @typedef {{method?: string, body?: object, reads?: boolean, key?: string, signal?: AbortSignal}} Options `reads` marks a POST that changes nothing. */

/** @param {string} path @param {string} token @param {Options} options */
async function send(path, token, { body, method = body ? "POST" : "GET", reads = method === "GET", key, signal }) {
  const headers = new Headers(token ? { Authorization: `Bearer ${token}` } : {});
  // The object may have been deleted since the page last looked.
  if (path.startsWith("db/")) headers.set("Covey-Create", "false");
  if (key) headers.set("Idempotency-Key", key);
  if (body) headers.set("Content-Type", body instanceof Blob ? "application/octet-stream" : "application/json");
  const unanswered = (/** @type {string} */ what) => (reads ? new ApiError("NO_ANSWER", what) : new ApiError("OUTCOME_UNKNOWN", `${what} The request may or may not have run.`));
  const response = await fetch(`${nodeURL}/${path}`, { method, headers, body: body instanceof Blob ? body : JSON.stringify(body), signal, cache: "no-store" })
    .catch(() => Promise.reject(unanswered(`${location.host} did not answer.`)));
  if (response.ok) return response;
  const failure = await response.json().catch(() => null);
  if (failure?.code) throw new ApiError(failure.code, failure.message);
  // Only a proxy answers with no code.
  const what = `${location.host} answered with status ${response.status}.`;
  throw response.status >= 500 ? unanswered(what) : new ApiError(`HTTP_${response.status}`, what);
}

/** Returns a successful answer, or throws an ApiError. @param {string} path @param {Options} options */
export async function request(path, options = {}) {
  if (access.refusal) throw access.refusal;
  const { token } = access;
  try {
    return await send(path, token, options);
  } catch (error) {
    const refused = hasCode(error, "UNAUTHORIZED") || (hasCode(error, "FORBIDDEN") && token && path.startsWith("admin/"));
    if (refused && token === access.token && !access.refusal) Object.assign(access, { refusal: error }).dispatchEvent(new Event("change"));
    throw error;
  }
}

/** Reads an admin route. @param {string} path @param {AbortSignal} [signal] @returns {Promise<any>} */
export async function read(path, signal) {
  const timeout = AbortSignal.timeout(readTimeoutMs);
  return (await request(`admin/${path}`, { signal: signal ? AbortSignal.any([signal, timeout]) : timeout })).json();
}

/** Has an admin route change something. @param {string} path @param {object} [body] @returns {Promise<any>} */
export const order = async (path, body, method = "POST") => (await request(`admin/${path}`, { method, body })).json();

/** Throws unless the node takes token as an admin's. @param {string} token */
export const checkToken = (token) => send("admin/nodes", token, { signal: AbortSignal.timeout(readTimeoutMs) });

/** @param {string} name */
export function pathSegment(name) {
  // A browser would resolve these, and send the request to another route.
  if (/^\.{0,2}$/.test(name)) throw new ApiError("INVALID_NAME", `“${name}” is no name: one begins with a letter or a digit.`);
  return encodeURIComponent(name);
}

/** @param {string} name */
export const objectPath = (name) => `objects/${pathSegment(name)}`;

/** Yields each whole line of an answer, until it ends or breaks off. Its reader knows which. @param {Response} response */
export async function* lines(response) {
  const reader = /** @type {ReadableStream} */ (response.body).pipeThrough(new TextDecoderStream()).getReader();
  let partial = "";
  try {
    for (let text; (text = (await reader.read().catch(() => null))?.value) !== undefined; ) {
      const whole = text.split("\n");
      whole[0] = partial + whole[0];
      partial = whole.pop() ?? "";
      yield* whole;
    }
  } finally {
    reader.cancel().catch(() => {});
  }
}

/**
 * Runs task again and again until signal aborts: never twice at once, and not while the tab is hidden.
 * @param {number} pauseMs @param {AbortSignal | null} signal @param {() => Promise<unknown>} task
 */
export async function poll(pauseMs, signal, task) {
  while (!signal?.aborted) {
    if (!document.hidden) await task();
    await new Promise((resolve) => setTimeout(resolve, pauseMs));
  }
}

/** Returns a source of signals, each of which aborts the one before: for loads that supersede each other. @param {AbortSignal} outer */
export function turns(outer) {
  let last = new AbortController();
  return () => {
    last.abort();
    last = new AbortController();
    return AbortSignal.any([outer, last.signal]);
  };
}
