// SQLite's features, which must behave as they do on a local file.
const series = (n) => `WITH RECURSIVE s(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM s WHERE i < ${n})`;
const ALL = "SELECT * FROM t ORDER BY 1";

export default {
  async "triggers, with semicolons in their bodies"({ db, fails }) {
    await db.executeMultiple(`
      CREATE TABLE t (id INTEGER PRIMARY KEY, n INT);
      CREATE TABLE log (id INTEGER PRIMARY KEY, what TEXT);
      INSERT INTO log VALUES (100, 'start');
      CREATE TRIGGER guard BEFORE INSERT ON t WHEN new.n < 0 BEGIN SELECT RAISE(ABORT, 'negative; no'); END;`);
    await db.execute(`CREATE TRIGGER audit AFTER INSERT ON t BEGIN
      INSERT INTO log (what) VALUES (CASE WHEN new.n > 1 THEN 'big;' ELSE 'small' END);
      INSERT INTO log (what) VALUES ('end');
    END`);
    await db.execute("INSERT INTO t (n) VALUES (1), (2)");
    await fails(db.execute("INSERT INTO t (n) VALUES (3), (-1)"));
    await db.batch([ALL, "SELECT * FROM log"], "read");
  },

  async "views and INSTEAD OF triggers"({ db, fails }) {
    await db.batch(["CREATE TABLE t (a INT, b TEXT)", "CREATE VIEW v AS SELECT a * 2 AS twice, b FROM t"], "write");
    await fails(db.execute("INSERT INTO v VALUES (4, 'x')"));
    await db.execute("CREATE TRIGGER i INSTEAD OF INSERT ON v BEGIN INSERT INTO t VALUES (new.twice / 2, new.b); END");
    await db.execute("INSERT INTO v VALUES (4, 'x')");
    await db.execute("SELECT * FROM v");
  },

  async "RETURNING and upserts"({ db }) {
    await db.execute("CREATE TABLE t (id INTEGER PRIMARY KEY AUTOINCREMENT, k TEXT UNIQUE, n INT DEFAULT 1)");
    await db.execute("INSERT INTO t (k) VALUES ('a'), ('b') RETURNING *");
    await db.execute("INSERT INTO t (k) VALUES ('a') ON CONFLICT (k) DO UPDATE SET n = n + 1 RETURNING n");
    await db.execute("INSERT OR IGNORE INTO t (k) VALUES ('b')");
    await db.execute("REPLACE INTO t (k, n) VALUES ('b', 9)");
    await db.execute("UPDATE t SET n = -n RETURNING k, n");
    await db.execute("DELETE FROM t WHERE k = 'a' RETURNING id");
    await db.batch([ALL, "SELECT * FROM sqlite_sequence"], "read");
  },

  async "nested savepoints"({ db, fails }) {
    await db.execute("CREATE TABLE t (n)");
    const tx = await db.transaction("write");
    for (const sql of ["INSERT INTO t VALUES (1)", "SAVEPOINT a", "INSERT INTO t VALUES (2)", "SAVEPOINT b", "INSERT INTO t VALUES (3)",
      "ROLLBACK TO b", ALL, "ROLLBACK TO a", "INSERT INTO t VALUES (4)", "RELEASE a"]) await tx.execute(sql);
    await fails(tx.execute("RELEASE b"));
    await tx.commit();
    await db.executeMultiple("SAVEPOINT top; INSERT INTO t VALUES (5); RELEASE top");
    await db.execute(ALL);
  },

  async "deferred foreign keys"({ db, fails }) {
    await db.batch(["CREATE TABLE p (id INTEGER PRIMARY KEY)", "CREATE TABLE t (p REFERENCES p DEFERRABLE INITIALLY DEFERRED)"], "write");
    await db.batch(["INSERT INTO t VALUES (1)", "INSERT INTO p VALUES (1)"], "write");
    await fails(db.batch(["INSERT INTO p VALUES (2)", "INSERT INTO t VALUES (3)"], "write"));
    await fails(db.execute("INSERT INTO t VALUES (4)"));
    const tx = await db.transaction("write");
    await tx.execute("INSERT INTO t VALUES (5)");
    await fails(tx.execute("COMMIT"));
    await tx.execute("INSERT INTO p VALUES (5)");
    await tx.commit();
    await db.batch([ALL, "SELECT * FROM p"], "read");
  },

  async "ON CONFLICT ROLLBACK ends the transaction"({ db, fails }) {
    await db.batch(["CREATE TABLE t (n UNIQUE ON CONFLICT ROLLBACK)", "INSERT INTO t VALUES (1)"], "write");
    await fails(db.batch(["INSERT INTO t VALUES (2)", "INSERT INTO t VALUES (1)", "INSERT INTO t VALUES (3)"], "write"));
    const tx = await db.transaction("write");
    await tx.execute("INSERT INTO t VALUES (4)");
    await fails(tx.execute("INSERT INTO t VALUES (1)"));
    // The codes differ: on a file the client itself notices the rollback.
    await tx.execute("INSERT INTO t VALUES (5)").catch(() => {});
    tx.close();
    await db.execute(ALL);
  },

  async "OR FAIL keeps the rows before the conflict"({ db, fails }) {
    await db.execute("CREATE TABLE t (n UNIQUE)");
    await fails(db.execute("INSERT OR FAIL INTO t VALUES (1), (2), (1), (3)"));
    await fails(db.execute("INSERT OR ABORT INTO t VALUES (4), (1)"));
    await db.execute(ALL);
  },

  async FTS5({ db, fails }) {
    await db.execute("CREATE VIRTUAL TABLE docs USING fts5 (title, body, tokenize = 'porter unicode61')");
    await db.execute("INSERT INTO docs VALUES ('Quail', 'birds running in a covey'), ('Café', 'a bird runs'), ('Rock', 'still')");
    await db.execute("SELECT rowid, highlight(docs, 1, '[', ']') AS h FROM docs WHERE docs MATCH 'run' ORDER BY rank");
    await db.execute("DELETE FROM docs WHERE rowid = 1");
    await db.execute("INSERT INTO docs (docs) VALUES ('optimize') RETURNING 1 AS done");
    await db.execute("SELECT title FROM docs(?)", ["cafe OR covey"]);
    await fails(db.execute("SELECT * FROM docs('AND AND')"));
  },

  async "R*Tree"({ db }) {
    await db.execute("CREATE VIRTUAL TABLE boxes USING rtree (id, x0, x1, y0, y1)");
    await db.execute(`${series(300)} INSERT INTO boxes SELECT i, i, i + 2, -i, 0 FROM s`);
    await db.execute("SELECT id, x0, y0 FROM boxes WHERE x0 <= 100 AND x1 >= 99 ORDER BY id");
    await db.execute("SELECT rtreecheck('boxes') AS c");
  },

  async JSON({ db, fails }) {
    await db.execute("CREATE TABLE t (doc TEXT, name TEXT AS (doc ->> 'name') STORED)");
    await db.execute("INSERT INTO t VALUES (json_object('name', 'ann', 'tags', json_array(1, 'two', null)))");
    await db.execute("SELECT name, doc -> '$.tags' AS tags, json(jsonb_set(doc, '$.n', 1.5)) AS changed FROM t");
    await db.execute("SELECT e.key, e.value, e.type FROM t, json_each(doc, '$.tags') e");
    await fails(db.execute("SELECT json('{')"));
  },

  async "REGEXP, dates and windows"({ db }) {
    await db.execute("SELECT 'covey' REGEXP '^c.v+[a-f]y$' AS yes, 'covey' REGEXP '\\d' AS no");
    await db.execute("SELECT date('2024-02-28', '+1 day') AS a, unixepoch('2001-09-09 01:46:40') AS b, date('now') > '2024' AS c");
    await db.execute(`${series(5)} SELECT i, sum(i) OVER (ORDER BY i ROWS 1 PRECEDING) AS pair, lag(i) OVER () AS before FROM s`);
  },

  async "VACUUM, ANALYZE and REINDEX"({ db, see }) {
    await db.batch(["CREATE TABLE t (n INT, pad)", "CREATE INDEX by_n ON t (n)", `${series(2000)} INSERT INTO t SELECT i % 10, zeroblob(500) FROM s`], "write");
    await db.execute("DELETE FROM t WHERE rowid > 100");
    for (const sql of ["VACUUM", "ANALYZE", "REINDEX"]) see((await db.execute(sql)).rows);
    await db.execute("PRAGMA freelist_count");
    await db.execute("SELECT * FROM sqlite_stat1");
    await db.execute("SELECT count(*) AS c, sum(n) AS s FROM t");
    await db.execute("PRAGMA integrity_check");
  },

  async introspection({ db }) {
    await db.batch([
      "CREATE TABLE p (id INTEGER PRIMARY KEY, code TEXT UNIQUE) STRICT",
      "CREATE TABLE t (a INT NOT NULL DEFAULT 1 REFERENCES p ON DELETE CASCADE, b TEXT, c AS (a + 1), PRIMARY KEY (a, b)) WITHOUT ROWID",
      "CREATE INDEX partial ON t (b DESC) WHERE a > 0",
    ], "write");
    for (const pragma of ["table_info(t)", "table_xinfo(t)", "index_list(t)", "index_xinfo(partial)", "foreign_key_list(t)", "table_list(p)", "foreign_key_check"]) {
      await db.execute(`PRAGMA ${pragma}`);
    }
    await db.execute("SELECT type, name, tbl_name, sql FROM sqlite_master ORDER BY name");
    await db.execute("SELECT m.name AS t, c.name AS c FROM sqlite_schema m, pragma_table_info(m.name) c WHERE m.type = 'table' ORDER BY 1, 2");
  },

  async "user_version is part of the database"({ db, connect, see }) {
    await db.batch(["PRAGMA user_version = 7", "PRAGMA application_id = 42"], "write");
    see((await connect().batch(["PRAGMA user_version", "PRAGMA application_id"], "read")).map((r) => r.rows[0][0]));
  },

  async "ALTER TABLE, with libSQL's ALTER COLUMN"({ db, fails }) {
    await db.batch(["CREATE TABLE old (id INTEGER PRIMARY KEY, a TEXT, gone INT)", "INSERT INTO old VALUES (1, 'x', 2)"], "write");
    for (const change of ["ADD COLUMN b INT DEFAULT 5", "RENAME COLUMN a TO name", "DROP COLUMN gone", "RENAME TO t"]) await db.execute(`ALTER TABLE old ${change}`);
    await db.execute("ALTER TABLE t ALTER COLUMN name TO name TEXT NOT NULL DEFAULT 'anon'");
    await fails(db.execute("INSERT INTO t (name) VALUES (NULL)"));
    await db.execute("INSERT INTO t (id) VALUES (2)");
    await db.batch([ALL, "PRAGMA table_info(t)"], "read");
  },

  async "NUL, emoji and control characters in text"({ db, connect, see, local }) {
    await db.execute("CREATE TABLE t (s TEXT)");
    for (const text of ["a\0b", "\0", "👩‍👩‍👧 𝄞", "\u0001\u001f\u007f\u2028\ufeff\\u0000", "lone \ud83d"]) {
      await db.execute("INSERT INTO t VALUES (?)", [text]);
      await db.execute("SELECT hex(s) AS h FROM t WHERE s = ?", [text]);
      // On a file the client cuts text at its first NUL.
      see(local ? text.toWellFormed() : (await connect().execute({ sql: "SELECT s FROM t WHERE s = ?", args: [text] })).rows[0].s);
    }
    await db.execute('SELECT 1 AS "🐦 ""q"""');
  },

  async "64-bit and floating-point extremes"({ db, fails }) {
    await db.execute("CREATE TABLE t (id INTEGER PRIMARY KEY, f REAL)");
    await db.execute("INSERT INTO t VALUES (?, ?)", [-(2n ** 63n), Number.MIN_VALUE]);
    // On a file the client would round this lastInsertRowid.
    await db.execute("INSERT INTO t VALUES (?, ?) RETURNING id", [2n ** 63n - 1n, Number.MAX_VALUE]);
    await db.execute(ALL);
    for (const f of [0.1 + 0.2, 1e21, 1e-7, 2 ** 53, -1.5e300]) await db.execute("SELECT ? AS f", [f]);
    await db.execute("SELECT 9e999 AS up, -9e999 AS down, 9223372036854775807 + 1 AS promoted");
    await fails(db.execute("SELECT abs(-9223372036854775807 - 1)"));
  },

  async "empty text, an empty blob and NULL are three things"({ db }) {
    await db.execute("SELECT typeof(?1) AS a, typeof(?2) AS b, typeof(?3) AS c, ?1 AS d, ?3 AS e", ["", new Uint8Array(0), null]);
  },

  async "megabyte values"({ db, connect, see }) {
    const blob = Uint8Array.from({ length: 2 << 20 }, (_, i) => i * 7 + (i >> 12));
    const text = "né\n\"🐦".repeat(150_000);
    await db.execute("CREATE TABLE t (b BLOB, s TEXT)");
    await db.execute("INSERT INTO t VALUES (?, ?)", [blob, text]);
    await db.execute("SELECT b, length(s) AS n FROM t");
    see((await connect().execute("SELECT s FROM t")).rows[0].s === text);
  },

  async "an answer of more than 10 MB"({ connect, see }) {
    const { rows } = await connect().execute(`${series(12_000)} SELECT i, printf('%01000d', i) AS pad FROM s`);
    see([rows.length, rows.at(-1).i, rows.every((row) => Number(row.pad) === row.i)]);
  },

  async "thousands of arguments and of steps"({ db, connect, see }) {
    await db.execute("CREATE TABLE t (n)");
    const args = Array.from({ length: 5000 }, (_, i) => BigInt(i));
    await db.execute(`INSERT INTO t VALUES ${args.map(() => "(?)")}`, args);
    see((await connect().batch(args.slice(0, 2000).map((n) => ({ sql: "INSERT INTO t VALUES (?)", args: [n] })), "write")).length);
    await db.execute("SELECT count(*) AS c, sum(n) AS s FROM t");
  },
};
