// A cluster for one file of tests: an etcd and three nodes in three zones, each a process that a test can end.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, openSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after } from "node:test";
import { until } from "./browser.mjs";

export async function startCluster({ size = 3, tokens = false, env = {} } = {}) {
  const dir = mkdtempSync(join(tmpdir(), "cluster-"));
  const port = Number(execFileSync(process.execPath, [join(import.meta.dirname, "../clients/free-ports.mjs"), "8"]));
  const address = (offset) => `127.0.0.1:${port + offset}`;
  const covey = (...args) => execFileSync(process.env.COVEY_BIN, args, { cwd: dir, encoding: "utf8", stdio: "pipe", env: { COVEY_URL: nodes[0] } }).trim();
  const names = Array.from({ length: size }, (_, i) => `n${i + 1}`);
  const nodes = names.map((_, i) => `http://${address(2 * i)}`);
  const [bucket, etcd, etcdPeer] = [join(dir, "bucket"), `http://${address(6)}`, `http://${address(7)}`];
  const commands = {
    etcd: ["etcd", "--data-dir", "etcd", "--listen-client-urls", etcd, "--advertise-client-urls", etcd, "--listen-peer-urls", etcdPeer,
      "--initial-advertise-peer-urls", etcdPeer, "--initial-cluster", `default=${etcdPeer}`],
    ...Object.fromEntries(names.map((name, i) => [name, [
      process.env.COVEY_BIN, "serve", "--name", name, "--zone", "abc"[i], "--data-dir", name, "--listen", address(2 * i), "--peer-listen", address(2 * i + 1),
      "--placement", etcd, "--bucket", `file://${bucket}`, "--object-replicas", String(size), ...(tokens ? ["--auth-keys", "token.pub"] : []),
    ]])),
  };
  const processes = new Map();

  async function start(name) {
    const [program, ...args] = commands[name];
    const log = openSync(join(dir, `${name}.log`), "a");
    // A transaction that is left open must fail its test, not be swept up by the timeout.
    processes.set(name, spawn(program, args, { cwd: dir, stdio: ["ignore", log, log], env: { PATH: process.env.PATH, LIMIT_TRANSACTION_IDLE_SECS: "600", ...env } }));
    const url = name === "etcd" ? `${etcd}/health` : `${nodes[names.indexOf(name)]}/readyz`;
    await until(`${name} is ready`, () => fetch(url).then((response) => response.ok, () => false));
  }

  async function kill(name) {
    const child = processes.get(name);
    processes.delete(name);
    if (child.kill("SIGKILL")) await once(child, "exit");
  }

  after(() => Promise.all([...processes.keys()].map(kill)));
  mkdirSync(bucket);
  if (tokens) covey("token", "keygen");
  await start("etcd");
  await Promise.all(names.map(start));
  const headers = tokens ? { Authorization: `Bearer ${covey("token", "--admin")}` } : {};

  // Returns the text of a route's answer, which must be a success.
  async function call(method, path, body) {
    const response = await fetch(`${nodes[names.findIndex((name) => processes.has(name))]}/${path}`, { method, headers, body: JSON.stringify(body) });
    const text = await response.text();
    assert.ok(response.ok, `${method} ${path}: ${text}`);
    return text;
  }

  const admin = async (method, path, body) => JSON.parse(await call(method, `admin/${path}`, body));
  await until("the nodes know each other", async () => (await admin("GET", "nodes")).nodes.filter((node) => node.reachable).length === size);
  await until("the format level has risen", async () => (await admin("GET", "nodes")).format_level >= 2);

  // Runs each statement by itself, and returns the rows of the last.
  async function sql(name, ...statements) {
    let answer;
    for (const statement of statements) answer = await call("POST", `db/${name}/sql`, { sql: statement });
    return JSON.parse(answer).rows;
  }

  return { dir, bucket, nodes, start, kill, covey, call, admin, sql, urlOf: (name) => nodes[names.indexOf(name)] };
}
