// Calls the node that served the page, with the tab's token.

const tokenKey = "covey.token";
const readTimeoutMs = 8000;

export class ApiError extends Error {
  /** @param {string} code @param {string} message */
  constructor(code, message) {
    super(message);
    this.code = code;
  }
}

/** @param {unknown} error @param {string} code */
export const hasCode = (error, code) => error instanceof ApiError && error.code === code;

/** Sends "change" when the token, or the node's opinion of it, does. */
export const access = Object.assign(new EventTarget(), {
  token: sessionStorage.getItem(tokenKey) ?? "",
  /** Why the node refused the token. Nothing more is sent until there is another. */
  refusal: /** @type {ApiError | null} */ (null),
});

/** @param {string} token */
export function setToken(token) {
  if (token) sessionStorage.setItem(tokenKey, token);
  else sessionStorage.removeItem(tokenKey);
  Object.assign(access, { token, refusal: null }).dispatchEvent(new Event("change"));
}

/** @typedef {{body?: object, signal?: AbortSignal}} Options */

/** @param {string} path @param {string} token @param {Options} options */
async function send(path, token, { body, signal }) {
  const headers = new Headers(token ? { Authorization: `Bearer ${token}` } : {});
  if (body) headers.set("Content-Type", "application/json");
  // A relative URL keeps the path that a proxy may have put in front.
  const response = await fetch(`../${path}`, { method: body ? "POST" : "GET", headers, body: JSON.stringify(body), signal, cache: "no-store" })
    .catch(() => Promise.reject(new ApiError("NO_ANSWER", `${location.host} did not answer.${body ? " The request may or may not have run." : ""}`)));
  if (response.ok) return response;
  const failure = await response.json().catch(() => null);
  throw new ApiError(failure?.code ?? `HTTP_${response.status}`, failure?.message ?? `${location.host} answered with status ${response.status}.`);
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

/** @param {string} path @param {object} body @returns {Promise<any>} */
export const order = async (path, body) => (await request(`admin/${path}`, { body })).json();

/** Throws unless the node takes token as an admin's. @param {string} token */
export const checkToken = (token) => send("admin/nodes", token, { signal: AbortSignal.timeout(readTimeoutMs) });

/** @param {string} name */
export const objectPath = (name) => `objects/${encodeURIComponent(name)}`;

/**
 * Runs task again and again, never twice at once and not while the tab is hidden,
 * until signal aborts or task returns "done".
 * @param {number} pauseMs @param {AbortSignal | null} signal @param {() => Promise<"done" | void>} task
 */
export async function poll(pauseMs, signal, task) {
  while (!signal?.aborted) {
    if (!document.hidden && (await task()) === "done") return;
    await new Promise((resolve) => setTimeout(resolve, pauseMs));
  }
}
