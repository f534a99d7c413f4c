// Everyday use of the client. ../observe.mjs describes what a case receives.
import { fileURLToPath } from "node:url";
import { eq, gt } from "drizzle-orm";
import { drizzle } from "drizzle-orm/libsql";
import { migrate } from "drizzle-orm/libsql/migrator";
import { blob, integer, real, sqliteTable, text } from "drizzle-orm/sqlite-core";

const USERS = "CREATE TABLE users (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, age INT CONSTRAINT adult CHECK (age >= 18))";
const ALL = "SELECT * FROM users ORDER BY id";
const add = (name) => ["INSERT INTO users (name) VALUES (?)", [name]];

const NOTES = "CREATE TABLE notes (id INTEGER PRIMARY KEY, title TEXT NOT NULL UNIQUE, done INTEGER, due INTEGER, score REAL, tags TEXT, icon BLOB)";
const notes = sqliteTable("notes", {
  id: integer().primaryKey(),
  title: text().notNull(),
  done: integer({ mode: "boolean" }),
  due: integer({ mode: "timestamp_ms" }),
  score: real(),
  tags: text({ mode: "json" }),
  icon: blob({ mode: "buffer" }),
});

export default {
  async "literals of every storage class"({ db }) {
    await db.execute("SELECT NULL, 0, -42, 1.5, 2.0, 'text', '', x'00ff10'");
  },

  async "arguments keep their storage class"({ db }) {
    for (const value of [null, 7n, -7n, 7, 0.1, "7", "", "naïve \"q\" \\ <&>\n", new Uint8Array([1, 2, 3])]) {
      await db.execute("SELECT ?1 AS value, typeof(?1) AS type", [value]);
    }
  },

  async "booleans and dates as arguments"({ db }) {
    await db.execute("CREATE TABLE t (yes INTEGER, no INTEGER, at INTEGER)");
    await db.execute("INSERT INTO t VALUES (?, ?, ?)", [true, false, new Date("2024-02-29T12:00:00.123Z")]);
    await db.execute("SELECT *, typeof(at) FROM t");
  },

  async "blobs of every base64 padding"({ db }) {
    for (const size of [1, 2, 3, 4, 256]) {
      await db.execute("SELECT ?1 AS b, hex(?1) AS h", [Uint8Array.from({ length: size }, (_, i) => 255 - i)]);
    }
  },

  async "integer modes"({ connect, see, fails }) {
    const big = "SELECT 9007199254740993 AS n";
    for (const intMode of ["bigint", "string"]) see((await connect({ intMode }).execute(big)).rows);
    const client = connect({ intMode: "number" });
    see((await client.execute("SELECT 9007199254740991 AS n")).rows);
    await fails(client.execute(big));
  },

  async "column names and declared types"({ db }) {
    await db.execute('CREATE TABLE t (a INTEGER, b VARCHAR(20), c DATETIME, d BOOLEAN, "e f" DECIMAL(10,2), g)');
    await db.execute("SELECT * FROM t");
    await db.execute("INSERT INTO t VALUES (1, 'x', '2024-01-02 03:04:05', 1, 9.75, NULL)");
    await db.execute("SELECT *, a AS alias, a + 1, a FROM t");
  },

  async "positional and numbered arguments"({ db }) {
    await db.execute("SELECT ?, ?, ?", [1n, "two", 3.5]);
    await db.execute("SELECT ?2 AS a, ?1 AS b, ?2 AS c, '?' AS d", ["first", "second"]);
  },

  async "named arguments with and without a prefix"({ db }) {
    const sql = "SELECT :a AS a, @b AS b, $c AS c, :a AS again";
    await db.execute(sql, { c: 3n, a: 1n, b: "two" });
    await db.execute(sql, { ":a": 1n, "@b": "two", $c: null });
  },

  async "rowsAffected and lastInsertRowid"({ db }) {
    await db.execute(USERS);
    await db.execute(...add("ann"));
    await db.execute("INSERT INTO users (id, name) VALUES (40, 'bob'), (NULL, 'cy')");
    await db.execute("UPDATE users SET age = 30 WHERE id > 1");
    await db.execute("UPDATE users SET age = 30 WHERE 0");
    await db.execute(ALL);
    await db.execute("DELETE FROM users");
  },

  async "semicolons and comments around one statement"({ db }) {
    for (const sql of ["SELECT 1 AS n;", "\n  -- lead\n  SELECT ';' AS n;\n", "/* a; b */ SELECT 1 AS n; -- tail"]) await db.execute(sql);
  },

  async "batch in each mode"({ db }) {
    await db.batch([USERS, add("ann"), add("bob"), ALL], "write");
    await db.batch([add("cy"), ["UPDATE users SET age = :age", { age: 20n }]], "deferred");
    await db.batch([ALL, "SELECT count(*) FROM users"], "read");
    await db.batch([], "write");
  },

  async "a failing batch changes nothing"({ db, see, fails }) {
    await db.execute(USERS);
    see((await fails(db.batch([add("ann"), add("bob"), add("ann"), add("cy")], "write"))).statementIndex);
    see((await fails(db.batch([add("dee"), "SELECT * FROM missing"], "write"))).statementIndex);
    await db.execute(ALL);
  },

  async "a batch of many repeated and distinct statements"({ db }) {
    const distinct = Array.from({ length: 60 }, (_, i) => `INSERT INTO users (name) VALUES ('d${i}')`);
    await db.batch([USERS, ...distinct.flatMap((sql, i) => [sql, add(`r${i}`)]), ALL], "write");
  },

  async "a transaction commits"({ db }) {
    await db.execute(USERS);
    for (const mode of ["write", "deferred"]) {
      const tx = await db.transaction(mode);
      await tx.execute(...add(mode));
      await tx.batch([add(`${mode} 2`), ALL]);
      await tx.commit();
    }
    await db.execute(ALL);
  },

  async "a transaction rolls back or is abandoned"({ db, fails }) {
    await db.execute(USERS);
    for (const end of ["rollback", "close"]) {
      const tx = await db.transaction("write");
      await tx.execute(...add(end));
      await tx[end]();
      await fails(tx.execute(ALL));
    }
    await db.batch([add("kept"), ALL], "write");
  },

  async "a read transaction"({ db }) {
    await db.batch([USERS, add("ann")], "write");
    const tx = await db.transaction("read");
    await tx.execute(ALL);
    await tx.execute("SELECT name FROM users WHERE id = ?", [1n]);
    await tx.commit();
  },

  async "uncommitted writes are invisible"({ db }) {
    await db.execute(USERS);
    const tx = await db.transaction("write");
    await tx.execute(...add("ann"));
    await db.execute(ALL);
    await tx.commit();
    await db.execute(ALL);
  },

  async "a transaction survives a failed statement"({ db, fails }) {
    await db.execute(USERS);
    const tx = await db.transaction("write");
    await tx.execute(...add("ann"));
    await fails(tx.execute(...add("ann")));
    await tx.execute(...add("bob"));
    await tx.commit();
    await db.execute(ALL);
  },

  async "executeMultiple stops at the first error"({ db, fails }) {
    await db.executeMultiple(`${USERS}; INSERT INTO users (name) VALUES ('a;b'); ${ALL};`);
    await fails(db.executeMultiple("INSERT INTO users (name) VALUES ('kept'); DELETE FROM missing; DELETE FROM users"));
    await db.execute(ALL);
  },

  async "constraint errors"({ db, fails }) {
    await db.batch([USERS, add("ann")], "write");
    for (const row of ["2, 'ann', 20", "1, 'bob', 20", "2, NULL, 20", "2, 'bob', 3", "'x', 'bob', 20"]) {
      await fails(db.execute(`INSERT INTO users VALUES (${row})`));
    }
    await db.execute(ALL);
  },

  async "errors in the SQL text"({ db, fails }) {
    await db.execute(USERS);
    for (const sql of ["SELEC 1", "SELECT * FROM missing", "SELECT missing FROM users", "SELECT nope()", USERS, "COMMIT"]) {
      await fails(db.execute(sql));
    }
    await db.execute(ALL);
  },

  async "foreign keys are on by default"({ db, fails }) {
    await db.execute("PRAGMA foreign_keys");
    await db.batch([USERS, "CREATE TABLE pets (owner REFERENCES users ON DELETE CASCADE)", add("ann"), "INSERT INTO pets VALUES (1)"]);
    await fails(db.execute("INSERT INTO pets VALUES (2)"));
    await db.execute("DELETE FROM users");
    await db.execute("SELECT * FROM pets");
  },

  async "Drizzle CRUD"({ db, connect, see, fails }) {
    await db.execute(NOTES);
    const orm = drizzle(connect());
    const full = { title: "a", done: true, due: new Date(1.7e12), score: 0.5, tags: ["x", { y: 1 }], icon: Buffer.from("png") };
    see(await orm.insert(notes).values([full, { title: "b" }]).returning());
    see((await orm.insert(notes).values({ title: "c" })).lastInsertRowid);
    see((await orm.update(notes).set({ done: false }).where(gt(notes.id, 1))).rowsAffected);
    see(await orm.delete(notes).where(eq(notes.title, "b")).returning({ id: notes.id }));
    await fails(orm.insert(notes).values({ title: "a" }));
    see(await orm.select().from(notes).orderBy(notes.id));
  },

  async "Drizzle transactions and batch"({ db, connect, see, fails }) {
    await db.execute(NOTES);
    const orm = drizzle(connect());
    await orm.transaction((tx) => tx.insert(notes).values({ title: "kept" }));
    await fails(orm.transaction(async (tx) => {
      await tx.insert(notes).values({ title: "lost" });
      tx.rollback();
    }));
    see(await orm.batch([orm.insert(notes).values({ title: "batched" }).returning(), orm.select().from(notes).orderBy(notes.id)]));
  },

  async "Drizzle migrations apply once"({ db, connect }) {
    const migrationsFolder = fileURLToPath(new URL("migrations", import.meta.url));
    for (let run = 0; run < 2; run++) await migrate(drizzle(connect()), { migrationsFolder });
    await db.execute("SELECT p.id, t.name FROM players p JOIN teams t ON t.id = p.team_id ORDER BY p.id");
    await db.execute("SELECT hash, created_at FROM __drizzle_migrations ORDER BY created_at");
  },
};
