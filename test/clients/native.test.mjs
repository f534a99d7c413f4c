// The native libsql package: the Rust client, on v3/pipeline and v3/cursor.
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import Database from "libsql";
import { freshObject, post, routes } from "./cluster.mjs";

const series = (n) => `WITH RECURSIVE s(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM s WHERE i < ${n})`;

for (const route of routes) {
  describe(`native libsql through the ${route} node`, () => {
    const open = async (t, spell = String) => {
      const url = (await freshObject())[route];
      const db = new Database(spell(url));
      t.after(() => db.close());
      db.exec("CREATE TABLE t (id INTEGER PRIMARY KEY, v UNIQUE); CREATE INDEX by_v ON t (v)");
      return { db, url };
    };

    for (const [spelling, spell] of [["with", String], ["without", (url) => url.slice(0, -1)]]) {
      test(`statements, ${spelling} a trailing slash`, async (t) => {
        const { db } = await open(t, spell);
        const { changes, lastInsertRowid } = db.prepare("INSERT INTO t VALUES (?, ?)").run([7, "seven"]);
        assert.deepEqual([changes, lastInsertRowid], [1, 7]);
        assert.deepEqual(db.prepare("SELECT * FROM t WHERE id = ?").all(7), [{ id: 7, v: "seven" }]);
        assert.equal(db.prepare("SELECT v FROM t").get().v, "seven");
        assert.throws(() => db.prepare("INSERT INTO t (v) VALUES ('seven')").run(), /UNIQUE constraint failed/);
        assert.throws(() => db.prepare("SELECT * FROM missing").all(), /no such table/);
      });
    }

    test("values", async (t) => {
      const { db } = await open(t);
      const echo = (value) => db.prepare("SELECT ? AS v").safeIntegers(true).all([value])[0].v;
      for (const value of [null, 2n ** 63n - 1n, -(2n ** 63n), 0.1, 1e300, "", "a\0🐦\n"]) assert.equal(echo(value), value);
      for (const size of [1, 2, 3]) assert.deepEqual(Buffer.from(echo(Buffer.alloc(size, 251))), Buffer.alloc(size, 251));
    });

    test("transactions", async (t) => {
      const { db, url } = await open(t);
      const insert = db.transaction((values) => {
        for (const v of values) db.prepare("INSERT INTO t (v) VALUES (?) RETURNING id").all([v]);
      });
      insert(["a", "b"]);
      assert.throws(() => insert(["c", "a"]), /UNIQUE/);
      db.exec("BEGIN");
      db.prepare("DELETE FROM t").run();
      assert.equal(db.inTransaction, true);
      assert.deepEqual((await post(url, "SELECT v FROM t")).rows, [["a"], ["b"]]);
      db.exec("ROLLBACK");
      assert.equal(db.prepare("SELECT count(*) AS n FROM t").get().n, 2);
    });

    test("maths functions", async (t) => {
      const { db } = await open(t);
      assert.deepEqual(db.prepare("SELECT sqrt(16), pow(2, 10), floor(-1.5), round(pi(), 2)").raw().all(), [[4, 1024, -2, 3.14]]);
    });

    test("large results, outside and inside a transaction", async (t) => {
      const { db } = await open(t);
      const total = (sql) => db.prepare(sql).all().reduce((sum, row) => sum + row.i, 0);
      assert.equal(total(`${series(20_000)} SELECT i FROM s`), 200_010_000);
      db.exec("BEGIN");
      assert.equal(total(`${series(20_000)} INSERT INTO t SELECT i, i FROM s RETURNING id AS i`), 200_010_000);
      db.exec("COMMIT");
      assert.equal(total("SELECT count(*) AS i FROM t"), 20_000);
    });
  });
}
