// The low-level client, which alone speaks Hrana 3 with protobuf and cursors.
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { createClient } from "@libsql/client";
import { BatchCond, openHttp, openWs } from "@libsql/hrana-client";
import { freshObject, overWebSocket, post, routes } from "./cluster.mjs";

const transports = {
  HTTP: (url) => openHttp(url, undefined, undefined, undefined, 3),
  WebSocket: (url) => openWs(overWebSocket(url), undefined, 3),
};

for (const [transport, connect] of Object.entries(transports)) {
  for (const route of routes) {
    describe(`Hrana 3 over ${transport} through the ${route} node`, () => {
      const open = async (t) => {
        const url = (await freshObject())[route];
        const client = connect(url);
        t.after(() => client.close());
        client.intMode = "bigint";
        assert.equal(await client.getVersion(), 3);
        const stream = client.openStream();
        await stream.sequence("CREATE TABLE t (v TEXT UNIQUE); INSERT INTO t VALUES ('a')");
        return { client, stream, url };
      };

      test("values, stored SQL and describe", async (t) => {
        const { client, stream } = await open(t);
        const echo = (transport === "HTTP" ? stream : client).storeSql("SELECT ?");
        for (const value of [null, 2n ** 63n - 1n, -(2n ** 63n), 0.1, "", "a\0🐦"]) {
          assert.equal((await stream.queryValue([echo, [value]])).value, value);
        }
        assert.equal((await stream.queryValue("SELECT -9e999")).value, -Infinity);
        assert.equal((await stream.queryValue("SELECT CAST(x'61ff' AS TEXT)")).value, "a\ufffd");
        assert.deepEqual(await stream.describe("SELECT v FROM t WHERE v IN (:a, ?)"), {
          paramNames: [":a", undefined], columns: [{ name: "v", decltype: "TEXT" }], isExplain: false, isReadonly: true,
        });
      });

      test("a stream keeps its TEMP tables, PRAGMAs and last rowid to itself", async (t) => {
        const { client, stream } = await open(t);
        await stream.sequence("PRAGMA foreign_keys = off; CREATE TEMP TABLE mine (id INTEGER PRIMARY KEY)");
        assert.equal((await stream.run("INSERT INTO mine VALUES (9223372036854775807)")).lastInsertRowid, 2n ** 63n - 1n);
        const state = "SELECT (SELECT count(*) FROM sqlite_temp_master), foreign_keys, last_insert_rowid() FROM pragma_foreign_keys";
        assert.deepEqual(Array.from((await client.openStream().queryRow(state)).row), [0n, 1n, 0n]);
        assert.deepEqual(Array.from((await stream.queryRow(state)).row), [1n, 0n, 2n ** 63n - 1n]);
      });

      for (const useCursor of [false, true]) {
        test(`a conditional batch ${useCursor ? "with" : "without"} a cursor`, async (t) => {
          const { stream } = await open(t);
          const batch = stream.batch(useCursor);
          const [begin, clash] = [batch.step(), batch.step()];
          const outcomes = Promise.all([
            begin.run("BEGIN").then(() => "begun"),
            clash.run("INSERT INTO t VALUES ('a')").catch((error) => error.code),
            batch.step().condition(BatchCond.ok(clash)).run("DROP TABLE t"),
            batch.step()
              .condition(BatchCond.and(batch, [BatchCond.error(clash), BatchCond.not(BatchCond.isAutocommit(batch))]))
              .query("WITH RECURSIVE s(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM s WHERE i < 3000) SELECT printf('%0200d', i) FROM s")
              .then(({ rows }) => rows.length),
          ]);
          await batch.execute();
          assert.deepEqual(await outcomes, ["begun", "SQLITE_CONSTRAINT", undefined, 3000]);
          assert.equal(await stream.getAutocommit(), false);
          await stream.run("COMMIT");
          assert.equal(await stream.getAutocommit(), true);
        });
      }

      test("closing the client rolls its transaction back", async (t) => {
        const { client, stream, url } = await open(t);
        await stream.sequence("BEGIN IMMEDIATE; DELETE FROM t");
        client.close();
        assert.equal((await post(url, "UPDATE t SET v = 'b'")).rows_affected, 1);
      });
    });
  }
}

test("a transaction's baton works on every node", async () => {
  const urls = await freshObject();
  let baton = null;
  for (const [i, sql] of ["CREATE TABLE t (n)", "BEGIN", "INSERT INTO t VALUES (1)", "INSERT INTO t VALUES (2)", "COMMIT"].entries()) {
    const body = JSON.stringify({ baton, requests: [{ type: "execute", stmt: { sql } }] });
    const answer = await (await fetch(`${urls[routes[i % 2]]}v2/pipeline`, { method: "POST", body })).json();
    assert.equal(answer.results?.[0].type, "ok", JSON.stringify(answer));
    baton = answer.baton;
  }
  assert.deepEqual((await post(urls.other, "SELECT n FROM t")).rows, [[1], [2]]);
});

test("a keyed write runs once, whichever node is asked", async () => {
  const urls = await freshObject();
  await post(urls.owner, "CREATE TABLE t (n)");
  for (const route of routes) {
    const body = JSON.stringify({ sql: "INSERT INTO t VALUES (1) RETURNING rowid" });
    const response = await fetch(`${urls[route]}sql`, { method: "POST", body, headers: { "Idempotency-Key": "k" } });
    assert.deepEqual((await response.json()).rows, [[1]]);
  }
  assert.deepEqual((await post(urls.other, "SELECT count(*) FROM t")).rows, [[1]]);
});

test("the client is told of a missing slash", async () => {
  const { owner } = await freshObject();
  await assert.rejects(createClient({ url: owner.slice(0, -1) }).execute("SELECT 1"), /trailing slash/);
});
