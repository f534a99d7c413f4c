// What clients see of each other, and what happens when many call at once.
const COUNTER = ["CREATE TABLE t (n INTEGER)", "INSERT INTO t VALUES (0)"];
const first = async (target, sql) => (await target.execute(sql)).rows[0][0];

export default {
  async "PRAGMAs stay with their client"({ db, connect, fails }) {
    await db.batch(["CREATE TABLE p (id INTEGER PRIMARY KEY)", "CREATE TABLE c (p REFERENCES p)"], "write");
    await connect().executeMultiple("PRAGMA foreign_keys = off; INSERT INTO c VALUES (1); PRAGMA case_sensitive_like = on; PRAGMA query_only = on");
    await db.execute("PRAGMA foreign_keys");
    await db.execute("SELECT 'a' LIKE 'A' AS folded");
    await fails(db.execute("INSERT INTO c VALUES (2)"));
    await db.batch(["INSERT INTO p VALUES (1)", "SELECT * FROM c"], "write");
  },

  async "TEMP tables stay with their client"({ db, connect, see, fails }) {
    await db.batch(COUNTER, "write");
    const tx = await connect().transaction("deferred");
    await tx.batch(["CREATE TEMP TABLE t (n)", "CREATE TEMP TABLE mine (n)", "INSERT INTO t VALUES (99)"]);
    await db.execute("SELECT * FROM t");
    await fails(db.execute("SELECT * FROM mine"));
    see(await first(tx, "SELECT n FROM t"));
    await tx.commit();
    await fails(db.execute("INSERT INTO mine VALUES (1)"));
    await db.execute("UPDATE t SET n = n + 1 RETURNING n");
  },

  async "last_insert_rowid() and changes() stay with their client"({ db, connect, see }) {
    await db.batch(COUNTER, "write");
    await db.execute("INSERT INTO t (rowid, n) VALUES (77, 1), (78, 1)");
    const counters = "SELECT last_insert_rowid(), changes(), total_changes()";
    see(Array.from((await connect().execute(counters)).rows[0]));
    const tx = await connect().transaction("write");
    see(Array.from((await tx.execute(counters)).rows[0]));
    await tx.execute("INSERT INTO t VALUES (2)");
    see(Array.from((await tx.execute(counters)).rows[0]));
    await tx.commit();
  },

  async "an uncommitted schema is invisible"({ db, connect, fails }) {
    await db.batch(COUNTER, "write");
    const tx = await connect().transaction("write");
    await tx.batch(["DROP TABLE t", "CREATE TABLE fresh (a)"]);
    await db.execute("SELECT * FROM t");
    await fails(db.execute("SELECT * FROM fresh"));
    await tx.commit();
    await fails(db.execute("SELECT n FROM t"));
    await db.execute("SELECT * FROM fresh");
  },

  async "a read transaction keeps its snapshot and blocks no writer"({ db, connect, see }) {
    await db.batch(COUNTER, "write");
    const readers = [];
    for (let i = 0; i < 3; i++) {
      readers.push(await connect().transaction(i === 1 ? "deferred" : "read"));
      see(await first(readers[i], "SELECT n FROM t"));
      await db.execute("UPDATE t SET n = n + 1");
    }
    await db.execute("DROP TABLE t");
    for (const tx of readers) {
      see(await first(tx, "SELECT n FROM t"));
      await tx.commit();
    }
  },

  async "a stale snapshot cannot write"({ db, connect, fails }) {
    await db.batch(COUNTER, "write");
    const tx = await connect().transaction("deferred");
    await tx.execute("SELECT n FROM t");
    await db.execute("UPDATE t SET n = 10");
    await fails(tx.execute("UPDATE t SET n = n + 1"));
    tx.close();
    await db.execute("SELECT n FROM t");
  },

  async "concurrent writes each count once"({ db, connect, see, together }) {
    await db.batch(COUNTER, "write");
    const client = connect({ concurrency: 64 });
    const seen = await together(200, () => first(client, "UPDATE t SET n = n + 1 RETURNING n"));
    see(seen.sort((a, b) => a - b));
  },

  async "concurrent transactions queue"({ db, connect, together }) {
    await db.batch(COUNTER, "write");
    const client = connect();
    await together(20, async () => {
      const tx = await client.transaction("write");
      await tx.execute({ sql: "UPDATE t SET n = ?", args: [(await first(tx, "SELECT n FROM t")) + 1] });
      await tx.commit();
    });
    await db.execute("SELECT n FROM t");
  },

  async "one writer's failure does not touch its neighbours"({ db, connect, see, together }) {
    await db.batch([
      "CREATE TABLE p (id INTEGER PRIMARY KEY)",
      "CREATE TABLE t (id INTEGER PRIMARY KEY, p REFERENCES p DEFERRABLE INITIALLY DEFERRED)",
      "INSERT INTO t VALUES (-1, NULL)",
    ], "write");
    const client = connect({ concurrency: 64 });
    const writes = [(i) => `INSERT INTO t VALUES (${i}, NULL)`, (i) => `INSERT OR ROLLBACK INTO t VALUES (${i}, NULL), (-1, NULL)`, (i) => `INSERT INTO t VALUES (${i}, 404)`];
    see(await together(90, (i) => client.execute(writes[i % 3](i)).then((r) => r.lastInsertRowid, () => "failed")));
    await db.execute("SELECT id FROM t");
  },

  async "readers never see half a batch"({ db, connect, see, together }) {
    await db.batch(["CREATE TABLE t (id, n)", "INSERT INTO t VALUES (1, 100), (2, 0)"], "write");
    const client = connect();
    const transfer = ["UPDATE t SET n = n - 1 WHERE id = 1", "UPDATE t SET n = n + 1 WHERE id = 2"];
    see(await together(80, (i) => (i % 2 ? first(client, "SELECT sum(n) FROM t") : client.batch(transfer, "write").then(() => 100))));
    await db.execute("SELECT * FROM t");
  },

  async "a write is visible to the next read of any client"({ db, connect, see }) {
    await db.batch(COUNTER, "write");
    const [writer, reader] = [connect(), connect()];
    for (let i = 0; i < 25; i++) {
      await writer.execute("UPDATE t SET n = n + 1");
      see(await first(reader, "SELECT n FROM t"));
    }
  },
};
