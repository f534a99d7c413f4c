// One object, as its page last saw it. Looking uses an admin route, which neither creates it nor keeps it awake.
import { hasCode, objectPath, poll, read } from "../lib/api.js";

const pauseMs = 1000;

/** Sends "change" after each look. */
export class Subject extends EventTarget {
  /** Null until it has been seen, and while it does not exist. @type {import("../lib/types.js").ObjectInfo | null} */
  info = null;
  /** Why the last look failed. @type {Error | null} */
  error = null;
  #begun = 0;
  #shown = 0;

  /** @param {string} name @param {AbortSignal} signal ends with the page */
  constructor(name, signal) {
    super();
    this.name = name;
    this.signal = signal;
    poll(pauseMs, signal, () => this.look());
  }

  get missing() {
    return hasCode(this.error, "NOT_FOUND");
  }

  /** Changes with every write, and when the content is replaced. */
  get stamp() {
    return `${this.info?.last_operation} ${this.info?.position.length}`;
  }

  async look() {
    const turn = ++this.#begun;
    const [info, error] = await read(objectPath(this.name), this.signal).then((answer) => [answer, null], (failure) => [null, failure]);
    if (turn < this.#shown || this.signal.aborted) return;
    [this.#shown, this.error] = [turn, error];
    if (info || this.missing) this.info = info;
    this.dispatchEvent(new Event("change"));
  }
}
