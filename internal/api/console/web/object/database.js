// An object's content, now or at a time in the past, with a schema that follows it.
import { isPassing } from "../lib/api.js";
import { present } from "../sql/hrana.js";
import { past } from "../sql/plain.js";
import { readSchema } from "../sql/schema.js";
import { one } from "../sql/source.js";
import { spell } from "../sql/values.js";

/** Sends "change" when it has read another schema, or failed to. */
export class Database extends EventTarget {
  /** A new array for each schema, and for each content that replaces the last. @type {import("../sql/schema.js").Table[] | null} */
  tables = null;
  /** @type {unknown} */
  error = null;
  #checked = "";
  #version = "";
  #checking = false;

  /** @param {import("./subject.js").Subject} subject @param {string} at empty for the present */
  constructor(subject, at) {
    super();
    this.subject = subject;
    this.at = at;
    this.source = at ? past(subject.name, at) : present(subject.name);
  }

  /** Changes whenever the content may have. */
  get stamp() {
    return this.at || this.subject.stamp;
  }

  /** It runs SQL only after a write, so it keeps no object awake. */
  async follow() {
    const { info, signal } = this.subject;
    const stamp = this.at || `${this.stamp} ${info?.settings.block}`;
    if (this.#checking || stamp === this.#checked) return;
    this.#checking = true;
    const before = [this.tables, this.error];
    try {
      const version = this.at || `${info?.last_operation} ${spell((await one(this.source, { sql: "SELECT * FROM pragma_schema_version" }, { signal })).rows[0][0])}`;
      if (version !== this.#version) this.tables = await readSchema(this.source, signal);
      [this.#checked, this.#version, this.error] = [stamp, version, null];
    } catch (error) {
      if (String(error) !== String(this.error)) this.error = error;
      if (!isPassing(error)) this.#checked = stamp;
    }
    this.#checking = false;
    if (before[0] !== this.tables || before[1] !== this.error) this.dispatchEvent(new Event("change"));
  }
}
