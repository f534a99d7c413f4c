// Runs one case against one database and returns its normalised observations.
// A case is an async function of an object with these members:
//
//   db                 a client (intMode "bigint") whose results are all observed
//   connect(options)   a plain client of the same database, not observed
//   see(value)         observes a value
//   fails(promise)     observes a rejection; any other rejection fails the case
//   together(n, task)  runs task(0..n-1): at once on a server, in turn on a file
//   local              true on a file, for the few things that the oracle gets wrong
import { createHash } from "node:crypto";
import { createClient, LibsqlError } from "@libsql/client";

const CASE_TIMEOUT_MS = Number(process.env.CASE_TIMEOUT_MS ?? 60_000);

// Turns a value into plain data that === can compare leaf by leaf.
function plain(value) {
  if (value instanceof ArrayBuffer) value = new Uint8Array(value);
  if (value instanceof Uint8Array) {
    const hex = value.length > 32 ? createHash("sha256").update(value).digest("hex") : Buffer.from(value).toString("hex");
    return { blob: `${value.length}:${hex}` };
  }
  if (value instanceof Date) return { date: value.toISOString() };
  if (Array.isArray(value)) return value.map(plain);
  if (value === null || typeof value !== "object") return value;
  return Object.fromEntries(Object.entries(value).map(([k, v]) => [k, plain(v)]));
}

// The counters are kept only where SQLite defines them: elsewhere they hold
// leftovers from whatever ran earlier on the same connection.
function resultOf(sql, { columns, columnTypes, rows, rowsAffected, lastInsertRowid }, local) {
  const bare = sql.replace(/'[^']*'|"[^"]*"|--.*|\/\*[^]*?\*\//g, " ").trim();
  const verb = bare.match(/^(?:with\b[^]*?\)\s*)?(insert|replace|update|delete)\s+[^\s(]/i)?.[1].toLowerCase();
  const result = { columns, columnTypes, rows: rows.map((row) => Array.from(row)) };
  if (columns.length > 0) {
    // The oracle reports no counters with RETURNING; each returned row is one change.
    result.rowsAffected = verb && local ? rows.length : rowsAffected;
  } else if (verb) {
    result.rowsAffected = rowsAffected;
    const inserted = /insert|replace/.test(verb) && rowsAffected > 0 && !/\bdo\s+update\b/i.test(bare);
    if (inserted) result.lastInsertRowid = lastInsertRowid;
  }
  return result;
}

// Reduces an error to its primary code and the violated constraint, if any.
function errorOf(error) {
  while (!(error instanceof LibsqlError) && error.cause) error = error.cause;
  if (!(error instanceof LibsqlError)) return { error: error.name };
  // Servers have several accepted names for a plain SQLITE_ERROR.
  const generic = /^(SQL_PARSE_ERROR|SQL_INPUT_ERROR|SQLITE_UNKNOWN)$/.test(error.code);
  return {
    error: generic ? "SQLITE_ERROR" : (error.code.match(/^SQLITE_[A-Z]+/)?.[0] ?? error.code),
    constraint: error.message.match(/(UNIQUE|NOT NULL|CHECK|FOREIGN KEY) constraint failed(: [\w.]+(, [\w.]+)*)?/)?.[0],
  };
}

export async function observe(body, url) {
  const local = url.startsWith("file:");
  const log = [];
  const clients = [];
  const see = (value, label = "value") => void log.push({ label, value: plain(value) });
  const seeResult = (stmt, result) => {
    const sql = typeof stmt === "string" ? stmt : (stmt.sql ?? stmt[0]);
    see(resultOf(sql, result, local), sql);
    return result;
  };

  // Wraps a client or a transaction.
  const watched = (target) => {
    const many = (method) => async (stmts, mode) => {
      const list = stmts.map((s) => (Array.isArray(s) ? { sql: s[0], args: s[1] } : s));
      return (await target[method](list, mode)).map((result, i) => seeResult(list[i], result));
    };
    return {
      execute: async (sql, args = []) => seeResult(sql, await target.execute({ sql, args })),
      batch: many("batch"),
      migrate: many("migrate"),
      executeMultiple: (sql) => target.executeMultiple(sql),
      transaction: async (mode) => watched(await target.transaction(mode)),
      commit: () => target.commit(),
      rollback: () => target.rollback(),
      close: () => target.close(),
    };
  };

  const connect = (options) => {
    clients.push(createClient({ url, ...options }));
    return clients.at(-1);
  };

  const fails = async (promise) => {
    const error = await promise.then(() => undefined, (e) => e);
    if (!error) throw new Error("a call that should fail succeeded");
    see(errorOf(error), `error: ${error.message}`);
    return error;
  };

  // The oracle is synchronous, so its writers cannot wait for each other.
  const together = async (n, task) => {
    if (!local) return Promise.all(Array.from({ length: n }, (_, i) => task(i)));
    const results = [];
    for (let i = 0; i < n; i++) results.push(await task(i));
    return results;
  };

  let timer;
  try {
    const client = connect({ intMode: "bigint" });
    // As on a server, readers and a writer must not block each other.
    if (local) await client.executeMultiple("PRAGMA journal_mode = WAL");
    await Promise.race([
      body({ db: watched(client), connect, see, fails, together, local }),
      new Promise((_, reject) => (timer = setTimeout(reject, CASE_TIMEOUT_MS, new Error("timed out")))),
    ]);
    return { log };
  } catch (error) {
    return { log, crash: [error, error.cause].filter(Boolean).join(" <- ").replace(/\s+/g, " ").slice(0, 300) };
  } finally {
    clearTimeout(timer);
    for (const client of clients) client.close();
  }
}
