// What docs/clients.md warns of, as @libsql/client meets it.
import assert from "node:assert/strict";
import { test } from "node:test";
import { createClient } from "@libsql/client";
import { freshObject, overWebSocket } from "./cluster.mjs";

const off = "PRAGMA foreign_keys = OFF";
const rebuild = [
  "CREATE TABLE next (id INTEGER PRIMARY KEY, name)",
  "INSERT INTO next (id) SELECT id FROM parent",
  "DROP TABLE parent",
  "ALTER TABLE next RENAME TO parent",
];
const migrations = [
  ["a PRAGMA in a call of its own", 0, (db) => db.execute(off).then(() => db.batch(rebuild, "write"))],
  ["a PRAGMA inside the transaction", 0, (db) => db.batch([off, ...rebuild], "write")],
  ["migrate()", 1, (db) => db.migrate(rebuild)],
  ["executeMultiple()", 1, (db) => db.executeMultiple([off, "BEGIN", ...rebuild, "COMMIT"].join(";"))],
];

function connect(t, url) {
  const db = createClient({ url });
  t.after(() => db.close());
  return db;
}

for (const [transport, spell] of [["HTTP", String], ["WebSocket", overWebSocket]]) {
  for (const [how, children, migrate] of migrations) {
    test(`over ${transport}, a rebuild with ${how} leaves ${children} children`, async (t) => {
      const db = connect(t, spell((await freshObject()).other));
      await db.executeMultiple(`
        CREATE TABLE parent (id INTEGER PRIMARY KEY);
        CREATE TABLE child (parent REFERENCES parent ON DELETE CASCADE);
        INSERT INTO parent VALUES (1);
        INSERT INTO child VALUES (1)`);
      await migrate(db);
      const { rows } = await db.execute("SELECT id, name, (SELECT count(*) FROM child) FROM parent");
      assert.deepEqual(Array.from(rows[0]), [1, null, children]);
    });
  }
}

test("a double-quoted name of no column is a string, which libSQL refuses", async (t) => {
  const query = 'SELECT "nope"';
  assert.equal((await connect(t, (await freshObject()).owner).execute(query)).rows[0][0], "nope");
  await assert.rejects(connect(t, ":memory:").execute(query), /no such column/);
});
