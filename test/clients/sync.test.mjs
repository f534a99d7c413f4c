// Local copies: @libsql/client with syncUrl, and @tursodatabase/sync.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, before, describe, test } from "node:test";
import { createClient } from "@libsql/client";
import { connect } from "@tursodatabase/sync";
import { post } from "./cluster.mjs";
import { startCluster, until } from "./own-cluster.mjs";

const dir = mkdtempSync(join(tmpdir(), "covey-sync-"));
let cluster;
let count = 0;
// With no shipping, killing every node loses writes.
before(async () => (cluster = await startCluster(join(dir, "cluster"), { OBJECT_IDLE_SECS: "3", OBJECT_WAL_ROTATE_KB: "64", OBJECT_SHIP_INTERVAL_MS: "600000" })));
after(async () => {
  await cluster?.stop();
  rmSync(dir, { recursive: true });
});

// Each opens a copy in a folder. received counts pages.
const clients = {
  async libsql(folder, url) {
    const path = join(folder, "local.db");
    const db = createClient({ url: `file:${path}`, syncUrl: url });
    return {
      pull: () => db.sync(),
      rows: async (sql) => (await db.execute(sql)).rows.map((row) => Array.from(row)),
      write: (sql) => db.execute(sql),
      received: () => JSON.parse(readFileSync(`${path}-info`)).durable_frame_num,
      close: () => db.close(),
    };
  },
  async turso(folder, url, options) {
    const db = await connect({ path: join(folder, "local.db"), url, ...options });
    return {
      db,
      pull: () => db.pull(),
      rows: async (sql) => (await db.prepare(sql)).raw().all(),
      write: async (sql) => {
        await db.exec(sql);
        await db.push();
      },
      received: async () => Number((await db.stats()).networkReceivedBytes) / 4096,
      close: () => db.close(),
    };
  },
};

const fill = (rows) => `INSERT INTO t (v) SELECT hex(randomblob(200)) FROM generate_series(1, ${rows})`;

// An object with a table, and a way to open copies of it at any node.
async function fresh(t) {
  const name = `s${++count}`;
  const at = (node) => `${cluster.urls[node]}/db/${name}`;
  const object = {
    name,
    at,
    run: (sql) => post(`${at(0)}/`, sql),
    admin: (method, path, body) => cluster.admin(method, `objects/${name}${path}`, body),
    async open(kind, { node = 1, from, ...options } = {}) {
      const folder = join(dir, `copy${++count}`);
      if (from) cpSync(from.folder, folder, { recursive: true });
      else mkdirSync(folder);
      const copy = { folder, kind, ...(await clients[kind](folder, at(node), options)) };
      t.after(copy.close);
      return copy;
    },
    async agrees(copies, sql = "SELECT * FROM t ORDER BY id") {
      const { rows } = await object.run(sql);
      for (const copy of copies) {
        await copy.pull();
        assert.deepEqual(await copy.rows(sql), rows, copy.kind);
        assert.deepEqual(await copy.rows("PRAGMA integrity_check"), [["ok"]], copy.kind);
      }
    },
  };
  await object.run("CREATE TABLE t (id INTEGER PRIMARY KEY, v TEXT)");
  return object;
}

for (const kind of Object.keys(clients)) {
  describe(`a copy of ${kind}`, () => {
    test("reads its own writes and others', at every node", async (t) => {
      const object = await fresh(t);
      const copies = [];
      for (const node of [0, 1, 2]) copies.push(await object.open(kind, { node }));
      for (let id = 0; id < 9; id++) {
        await copies[id % 3].write(`INSERT INTO t VALUES (${id}, 'mine')`);
        assert.deepEqual(await copies[id % 3].rows(`SELECT v FROM t WHERE id = ${id}`), [["mine"]]);
        await object.agrees(copies.slice(id % 2));
      }
      assert.deepEqual((await object.run("SELECT count(*) FROM t")).rows, [[9]]);
    });

    test("creates its object", async (t) => {
      const folder = join(dir, `copy${++count}`);
      mkdirSync(folder);
      const copy = await clients[kind](folder, `${cluster.urls[0]}/db/new-${kind}`);
      t.after(copy.close);
      await copy.write("CREATE TABLE t (a)");
      await copy.write("INSERT INTO t VALUES (7)");
      await copy.pull();
      assert.deepEqual(await copy.rows("SELECT a FROM t"), [[7]]);
      assert.deepEqual((await post(`${cluster.urls[1]}/db/new-${kind}/`, "SELECT a FROM t")).rows, [[7]]);
    });

    test("is sent what has changed, also after a move and a VACUUM", async (t) => {
      const object = await fresh(t);
      await object.run(fill(10_000));
      await object.run("VACUUM");
      const copy = await object.open(kind);
      await copy.pull();
      for (const event of [() => {}, () => object.admin("POST", "/move", { node: "n3" }), () => object.run("VACUUM")]) {
        const before = await copy.received();
        await event();
        await object.run("UPDATE t SET v = hex(randomblob(200)) WHERE id = 5000");
        await object.agrees([copy], "SELECT v FROM t WHERE id = 5000");
        const pages = (await copy.received()) - before;
        assert.ok(pages > 0 && pages < 6, `${pages} pages`);
      }
    });

    test("catches up from far behind, as does a copy of its files", async (t) => {
      const object = await fresh(t);
      const [old, keen] = [await object.open(kind), await object.open(kind, { node: 2 })];
      await object.run(fill(1500));
      await object.agrees([old]);
      const twin = await object.open(kind, { from: old, node: 0 });
      for (let i = 0; i < 8; i++) {
        await object.run("UPDATE t SET v = hex(randomblob(200))");
        await object.agrees([keen], "SELECT v FROM t WHERE id % 100 = 0");
      }
      await object.agrees([old, twin, await object.open(kind)]);
    });

    test("gets no deleted row and no stored answer", async (t) => {
      const object = await fresh(t);
      const copy = await object.open(kind);
      await object.run("INSERT INTO t (v) SELECT iif(value % 2, 'kept', replace(hex(zeroblob(value * 9)), '00', 'SECRET')) FROM generate_series(1, 200)");
      const keyed = await fetch(`${object.at(0)}/sql`, {
        method: "POST", headers: { "Idempotency-Key": "SECRET" }, body: JSON.stringify({ sql: "DELETE FROM t WHERE id % 2 = 0 RETURNING v" }),
      });
      assert.match(await keyed.text(), /SECRET/);
      const copies = [copy, await object.open(kind)];
      await object.agrees(copies);
      for (const { folder } of copies) {
        const bytes = Buffer.concat(readdirSync(folder).map((file) => readFileSync(join(folder, file))));
        assert.deepEqual([bytes.includes("kept"), bytes.includes("SECRET")], [true, false]);
      }
    });

    test("ends its pull while others keep writing", async (t) => {
      const object = await fresh(t);
      const copy = await object.open(kind);
      const writer = spawn("curl", ["--silent", "--noproxy", "*", "-d", JSON.stringify({ sql: fill(1) }), `${object.at(0)}/sql?[1-100000]`], { stdio: "ignore" });
      t.after(() => writer.kill() && once(writer, "exit"));
      for (let i = 0; i < 20; i++) {
        const [[written]] = await until("there is news", async () => {
          const { rows } = await object.run("SELECT count(*) FROM t");
          return rows[0][0] > (await copy.rows("SELECT count(*) FROM t"))[0][0] && rows;
        });
        await copy.pull();
        assert.ok((await copy.rows("SELECT count(*) FROM t"))[0][0] >= written);
      }
      assert.equal(writer.exitCode, null);
      assert.deepEqual(await copy.rows("PRAGMA integrity_check"), [["ok"]]);
    });

    test("reads a table that has a vector index", async (t) => {
      const object = await fresh(t);
      await object.run("CREATE TABLE docs (e F32_BLOB(2))");
      await object.run("CREATE INDEX near ON docs (libsql_vector_idx(e))");
      await object.run("INSERT INTO docs VALUES (vector('[1,0]'))");
      const copy = await object.open(kind);
      await copy.write("INSERT INTO docs VALUES (vector('[0,1]'))");
      await copy.pull();
      assert.deepEqual(await copy.rows("SELECT rowid FROM docs ORDER BY vector_distance_cos(e, vector('[0,2]'))"), [[2], [1]]);
      assert.deepEqual(await copy.rows("PRAGMA integrity_check"), [["ok"]]);
    });
  });
}

test("copies stay true through every event", async (t) => {
  const object = await fresh(t);
  const copies = [await object.open("libsql"), await object.open("turso")];
  const after = async (event, happen) => {
    await happen();
    await t.test(event, async () => {
      await object.agrees(copies);
      for (const copy of copies) {
        await copy.write(`INSERT INTO t (v) VALUES ('${copy.kind} after ${event}')`);
        await object.agrees(copies);
      }
    });
  };
  await after("a rotation", async () => {
    const { generation } = await object.admin("GET", "");
    await until("it has rotated", async () => (await object.run(fill(200))) && (await object.admin("GET", "")).generation > generation);
  });
  const earlier = new Date().toISOString();
  await after("a takeover", async () => {
    await object.run(fill(3));
    await cluster.kill([(await object.admin("GET", "")).owner]);
  });
  await after("a VACUUM", async () => {
    await object.run("DELETE FROM t WHERE id % 9 > 0");
    await object.run("VACUUM");
  });
  await after("a restore", () => object.admin("POST", "/restore", { at: earlier }));
  for (const [pragma, other] of [["auto_vacuum=full", "a"], ["page_size=1024", "b"]]) {
    // Both files have had as many changes to their schemas.
    await after(`an import with ${pragma}`, () => {
      const file = join(dir, `${other}.db`);
      const tables = [`CREATE TABLE ${other} (x)`, "CREATE TABLE t (id INTEGER PRIMARY KEY, v TEXT)"];
      execFileSync("sqlite3", [file, `PRAGMA ${pragma}`, ...(other === "a" ? tables : tables.reverse()), fill(50)]);
      return object.admin("PUT", "/import?replace=true", readFileSync(file));
    });
  }
  await after("an accepted loss", async () => {
    await object.run("INSERT INTO t (v) VALUES ('lost')");
    await object.agrees(copies);
    await cluster.kill(["n1", "n2", "n3"], { wipe: true });
    await object.admin("POST", "/recover", { accept_loss: true });
    assert.deepEqual((await object.run("SELECT * FROM t WHERE v = 'lost'")).rows, []);
  });
});

test("a waiting poll lets its object sleep, and hears of the next write", async (t) => {
  const object = await fresh(t);
  const [brief, patient] = [await object.open("turso", { longPollTimeoutMs: 200 }), await object.open("turso", { node: 2, longPollTimeoutMs: 120_000 })];
  for (const state of ["awake", "asleep"]) {
    const waiting = patient.pull();
    if (state === "asleep") {
      await until("it sleeps", async () => !(await brief.pull()) && (await object.admin("GET", "")).sealed);
      assert.equal(await brief.pull(), false);
      assert.equal((await object.admin("GET", "")).sealed, true);
    }
    await object.run(`INSERT INTO t (v) VALUES ('${state}')`);
    assert.deepEqual([await waiting, await brief.pull()], [true, true]);
    assert.deepEqual(await patient.rows("SELECT v FROM t ORDER BY id DESC LIMIT 1"), [[state]]);
  }
});

test("what cannot be synced is refused in words", async (t) => {
  const [object, other] = [await fresh(t), await fresh(t)];
  const copy = await object.open("libsql");
  await assert.rejects(async () => (await other.open("libsql", { from: copy })).pull(), /copy of another database/);
  await assert.rejects(object.open("turso", { partialSyncExperimental: { bootstrapStrategy: { kind: "prefix", length: 8192 } } }), /only whole databases/);
  const offline = createClient({ url: `file:${join(dir, "offline.db")}`, syncUrl: object.at(0), offline: true });
  t.after(() => offline.close());
  for (let i = 0; i < 5; i++) {
    await object.run(fill(1));
    await copy.pull();
  }
  await offline.sync();
  await offline.execute("INSERT INTO t (v) VALUES ('offline')");
  await assert.rejects(offline.sync(), /leave out offline/);

  await object.admin("DELETE", "?purge=true");
  await assert.rejects(copy.pull(), /no object|was purged/);
  await object.run("CREATE TABLE other (a)");
  await assert.rejects(copy.pull(), /was purged/);
});
