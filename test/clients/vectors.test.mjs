// Vectors, compared with the native libsql package on a local file.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, describe, test } from "node:test";
import { inspect } from "node:util";
import { createClient } from "@libsql/client";
import Database from "libsql";
import { freshObject, nodes, routes } from "./cluster.mjs";

const dir = mkdtempSync(join(tmpdir(), "vectors-"));
after(() => rmSync(dir, { recursive: true, force: true }));
let files = 0;
const freshFile = () => join(dir, `${files++}.db`);

// Each side is a function from a statement to its rows.
function libsql(t, file = freshFile()) {
  const db = new Database(file);
  t.after(() => db.close());
  return async (sql, ...args) => {
    const statement = db.prepare(sql);
    return statement.columns().length > 0 ? statement.raw().all(args) : (statement.run(args), []);
  };
}

const rowsOf = (client) => async (sql, ...args) => (await client.execute({ sql, args })).rows.map((row) => Array.from(row));

function covey(t, url) {
  const client = createClient({ url });
  t.after(() => client.close());
  return Object.assign(rowsOf(client), { client });
}

async function both(t, route = "owner") {
  const url = (await freshObject())[route];
  return sides(covey(t, url), libsql(t), url);
}

function sides(ours, theirs, url) {
  return {
    ours, theirs, url,
    async same(sql, ...args) {
      const rows = await theirs(sql, ...args);
      assert.deepEqual({ sql, args, rows: await ours(sql, ...args) }, { sql, args, rows });
      return rows;
    },
    async refuse(sql, words, ...args) {
      await assert.rejects(theirs(sql, ...args), words, `libSQL: ${sql} ${args}`.slice(0, 200));
      await assert.rejects(ours(sql, ...args), words, `Covey: ${sql} ${args}`.slice(0, 200));
    },
    // Compares an expression of `value`, or of `a` and `b`, over many inputs in one statement.
    async each(expression, inputs, agree = (got, want) => got === want) {
      const sql = `SELECT ${expression} FROM (SELECT key, value, ${Array.isArray(inputs[0]) ? "value ->> 0 AS a, value ->> 1 AS b" : "0"} FROM json_each(?)) ORDER BY key`;
      const [got, want] = await Promise.all([ours, theirs].map(async (side) => (await side(sql, JSON.stringify(inputs))).flat()));
      assert.equal(want.length, inputs.length);
      const differing = inputs.map((input, i) => ({ input, got: got[i], want: want[i] })).filter(({ input, got, want }) => !agree(got, want, input));
      assert.ok(differing.length === 0, `${expression} differs for ${differing.length} of ${inputs.length}: ${inspect(differing.slice(0, 4), { maxStringLength: 200 })}`);
    },
  };
}

// Numbers from -1 to 1, the same on every run.
function seeded(seed) {
  return () => (seed = (Math.imul(seed, 1664525) + 1013904223) >>> 0) / 2 ** 31 - 1;
}
const times = (n, make) => Array.from({ length: n }, (_, i) => make(i));
const textOf = (dims, next) => `[${times(dims, () => next().toPrecision(7))}]`;

const columnTypes = { vector32: "F32_BLOB", vector64: "F64_BLOB", vector16: "F16_BLOB", vectorb16: "FB16_BLOB", vector8: "F8_BLOB", vector1bit: "F1BIT_BLOB" };
const types = Object.keys(columnTypes);
const sources = ["value", ...types.map((from) => `${from}(value)`)];

const edges = [
  "0", "-0", "-0.0", "1", "+1", ".5", "5.", "1E2", "1e+2", "007", "0.1", "16777217", "123456789012345678901234567890",
  // Ties in the sixth digit, and where %g turns to exponents.
  "0.5", "100000.5", "100001.5", "1000005", "1000015", "1.015625", "0.0009765625", "999999", "999999.5", "1000000", "0.0001", "0.00009999995", "0.00001",
  // The ends of a half: subnormals, their ties, and overflow.
  "6.103515625e-5", "6.1e-5", "5.9604645e-8", "2.98023224e-8", "2.9802326e-8", "2.99e-8", "8.940697e-8", "1.4901161e-7", "1e-8",
  "1.00048828125", "1.00146484375", "65504", "65519.99", "65520", "65536",
  // The ends of the wider types.
  "1e-45", "7e-46", "1.17549435e-38", "3.4028235e38", "3.4028236e38", "1e39", "1e-50", "1e300", "1e-999", "1e999",
].flatMap((x) => (/^[+-]/.test(x) ? [x] : [x, `-${x}`]));

const texts = (() => {
  const next = seeded(1);
  const scaled = (span) => () => next() * 10 ** Math.round(span * next());
  return [
    " [ 1 ,\t2,\n3\r] ", "[0,0,0]", "[7,7,7,7,7]", "[-0.1,-0.1]", "[0,-0]", "[-0,0]", "[-0,0,1]", "[0,-0,1]", "[-3e38,3e38,1]", "[0,1e-44]", "[0,0.5,1.5,254.5,255]",
    ...edges.flatMap((x) => [`[${x}]`, `[1,${x},-2]`]),
    ...[...times(34, (i) => i + 1), 63, 64, 65, 384, 1536].flatMap((dims) => [next, scaled(8), scaled(30)].map((numbers) => textOf(dims, numbers))),
  ];
})();

// libSQL leaves an F8's padding as it was in memory.
const bytesOf = (type, argument) => {
  const v = `${type}(${argument})`;
  return type === "vector8" ? `hex(substr(${v}, 1, length(vector32(${argument})) / 4)) || ' ' || hex(substr(${v}, -11)) || ' ' || length(${v})` : `hex(${v})`;
};

// libSQL misses the nearest double of about one number in 5,000.
const doublesOf = (text) => Buffer.from(Float64Array.from(text.replace(/[[\]]/g, "").split(",")).buffer).toString("hex").toUpperCase() + "02";
const sameOrNearest = (got, want, text) => got === want || got === doublesOf(text);

describe("vector functions", () => {
  for (const type of ["vector", ...types]) {
    test(`${type} makes the same bytes, from text and from every type`, async (t) => {
      const { each } = await both(t);
      for (const argument of sources) {
        const parsesDoubles = type === "vector64" && ["value", "vector64(value)"].includes(argument);
        await each(bytesOf(type, argument), [...texts, "[]", " [ ] "], parsesDoubles ? sameOrNearest : undefined);
      }
    });
  }

  test("vector_extract writes the same text", async (t) => {
    const { each } = await both(t, "other");
    for (const argument of sources) await each(`vector_extract(${argument})`, [...texts, "[]"]);
  });

  test("every half and every upper half reads the same", async (t) => {
    const { each } = await both(t);
    const all = Buffer.from(Uint16Array.from(times(65536, (i) => i)).buffer);
    for (const type of ["05", "06"]) {
      const blobs = times(1024, (i) => all.toString("hex", 128 * i, 128 * (i + 1)) + type);
      for (const read of [...types.map((to) => bytesOf(to, "unhex(value)")), "vector_extract(unhex(value))"]) await each(read, blobs);
    }
  });

  test("the numbers of JavaScript are read the same", async (t) => {
    const { each } = await both(t);
    const next = seeded(4);
    const numbers = times(5000, () => `[${(next() / 3) * 10 ** Math.round(6 * next())}]`);
    await each("hex(vector64(value))", numbers, sameOrNearest);
    for (const read of ["hex(vector32(value))", "vector_extract(vector64(value))"]) await each(read, numbers);
  });

  for (const type of types) {
    test(`${type} has the same distances`, async (t) => {
      const { each } = await both(t);
      const next = seeded(2);
      const pairs = (sizes) => sizes.flatMap((dims) => times(10, () => [textOf(dims, next), textOf(dims, next)]));
      const short = [...pairs(times(16, (i) => i + 1)), ["[]", "[]"], ["[0,0]", "[1,2]"], ["[1,2,3]", "[1,2,3]"], ["[1,2,3]", "[-1,-2,-3]"], ...edges.map((x) => [`[1,${x}]`, `[${x},2]`])];
      const long = pairs([17, 31, 32, 33, 100, 384, 1536]);
      for (const metric of type === "vector1bit" ? ["cos"] : ["cos", "l2"]) {
        const distance = `vector_distance_${metric}(${type}(a), ${type}(b))`;
        // A cast, since JSON has no infinity.
        await each(`iif(abs(${distance}) = 1e999, CAST(${distance} AS TEXT), ${distance})`, short);
        await each(distance, long, (got, want) => Math.abs(got - want) <= 3e-6 * Math.max(1, want));
      }
    });
  }

  test("both refuse the same inputs", async (t) => {
    const { refuse, same } = await both(t, "other");
    const zeros = (dims) => `[${"0,".repeat(dims - 1)}0]`;
    for (const [words, inputs] of [
      [/must start with '\['/, ["''", "'1,2'", "'{1}'"]],
      [/must end with '\]'/, ["'['", "'[1,2'"]],
      [/after closing '\]'/, ["'[1]]'", "'[1] x'", "'[],'"]],
      [/invalid float at position 0/, ["'[,]'", "'[x]'", "'[[1]]'", "'[NaN]'", "'[Inf]'", "'[0x10]'", "'[1_0]'", "'[1e]'", "'[.]'", "'[-]'", "'[--1]'", "'[1.2.3]'", `'["1"]'`]],
      [/invalid float at position 1/, ["'[1,]'", "'[1,,2]'", "'[1,null]'"]],
      [/unexpected value type: got NULL/, ["NULL"]],
      [/unexpected value type: got INTEGER/, ["1"]],
      [/unexpected value type: got FLOAT/, ["1.5"]],
      [/unexpected binary type/, ["x'00'", "x'000007'", "x'00000000ff'"]],
      [/max size exceeded/, ["zeroblob(4 * 65537)", `'${zeros(65537)}'`]],
      [/vector: /, ["x'000001'", "x'0000000002'", "x'03'", "x'04'", `'[${"1".repeat(1100)}]'`]],
    ]) {
      for (const input of inputs) for (const call of ["vector(?)", "vector8(?)", "vector_extract(?)"]) await refuse(`SELECT ${call.replace("?", input)}`, words);
    }
    for (const blob of ["0000", "000000000000", "010203040000000000000000000404"]) await refuse(`SELECT vector(x'${blob}')`, /unexpected data part size/);
    await refuse("SELECT vector_distance_cos('[1]', '[1,2]')", /same length: 1 != 2/);
    await refuse("SELECT vector_distance_l2(vector64('[1]'), '[1]')", /same type: 2 != 1/);
    await refuse("SELECT vector_distance_l2(vector1bit('[1]'), vector1bit('[1]'))", /not supported for float1bit/);
    await refuse("SELECT vector_distance_cos(NULL, '[1]')", /got NULL/);
    await refuse("SELECT vector('[1]', '[2]')", /wrong number of arguments/);
    assert.deepEqual(await same("SELECT length(vector(?)), vector_extract(x'0000803f01')", zeros(65536)), [[4 * 65536, "[1]"]]);
  });
});

const dims = 8;
const queries = times(5, (i) => textOf(dims, seeded(1000 * i + 7)));

// With so few rows, libSQL's graph finds the nearest too.
async function fill(run, { type = "vector32", table = "(id INTEGER PRIMARY KEY, year INTEGER, e $)", id = "key + 1" } = {}) {
  const next = seeded(3);
  await run(`CREATE TABLE films ${table.replace("$", `${columnTypes[type]}(${dims})`)}`);
  await run(`INSERT INTO films SELECT ${id}, 1980 + key, ${type}(value) FROM json_each(?)`, JSON.stringify(times(40, () => textOf(dims, next))));
}

async function sameNearest(same, { index = "near", type = "vector32", k = 5 } = {}) {
  for (const query of queries) assert.equal((await same(`SELECT id FROM vector_top_k(?, ${type}(?), ?)`, index, query, k)).length, k);
}

for (const route of routes) {
  describe(`vector indexes through the ${route} node`, () => {
    for (const type of types.filter((type) => type !== "vector1bit")) {
      test(`on ${columnTypes[type]}`, async (t) => {
        const { same } = await both(t, route);
        await fill(same, { type });
        for (const [i, options] of ["", ", 'metric=l2'", ", 'METRIC=Cos', 'type=diskann', 'max_neighbors=30', 'alpha=1.3', 'search_l=100', 'insert_l=50'"].entries()) {
          await same(`CREATE INDEX near${i} ON films (libsql_vector_idx(e${options}))`);
          await sameNearest(same, { index: `near${i}`, type });
        }
      });
    }

    test("on F1BIT_BLOB, where rows tie", async (t) => {
      const { same } = await both(t, route);
      await fill(same, { type: "vector1bit" });
      await same("CREATE INDEX near ON films (libsql_vector_idx(e))");
      for (const query of queries) {
        const rows = await same("SELECT vector_distance_cos(e, vector1bit(?)) FROM vector_top_k('near', vector1bit(?), 9) JOIN films USING (id)", query, query);
        assert.equal(rows.length, 9);
      }
    });

    test("partial, compressed, and WITHOUT ROWID", async (t) => {
      const { same, ours, theirs } = await both(t, route);
      await fill(same, { table: "(id TEXT PRIMARY KEY, year INTEGER, e $) WITHOUT ROWID", id: "'film ' || key" });
      await same("CREATE INDEX near ON films (libsql_vector_idx(e, 'compress_neighbors=float8'))");
      await same("CREATE INDEX recent ON films (libsql_vector_idx((e))) WHERE year >= 2010");
      await same("CREATE INDEX IF NOT EXISTS recent ON films (libsql_vector_idx(e))");
      await sameNearest(same);
      await sameNearest(same, { index: "main.recent" });
      await same("UPDATE films SET year = 1900 WHERE year > 2016");
      await same("UPDATE films SET year = 2020 WHERE year = 1980");
      assert.deepEqual(
        await ours("SELECT id, year FROM vector_top_k('recent', ?, 99) JOIN films USING (id)", queries[0]),
        await theirs("SELECT id, year FROM films WHERE year >= 2010 ORDER BY vector_distance_cos(e, ?)", queries[0]),
      );
    });

    // libSQL's graph loses rows and keeps stale ones after some of these, so its side has no index and reads every row.
    test("writes and rollbacks", async (t) => {
      const { same, ours, theirs } = await both(t, route);
      await fill(same);
      await ours("CREATE INDEX near ON films (libsql_vector_idx(e))");
      const nearest = async (side) => (await side("SELECT id FROM vector_top_k('near', ?, 99)", queries[0])).flat();
      const sorted = async () => (await theirs("SELECT id FROM films WHERE e IS NOT NULL ORDER BY vector_distance_cos(e, ?)", queries[0])).flat();
      const write = async (side, sql, ...args) => {
        await sides(side, theirs).same(sql, ...args);
        assert.deepEqual(await nearest(side), await sorted(), sql);
      };
      await write(ours, "INSERT INTO films VALUES (50, 0, vector(?))", queries[0]);
      await write(ours, "UPDATE films SET id = 51 WHERE id = 50");
      await write(ours, "UPDATE films SET e = NULL WHERE id = 51");
      await write(ours, "INSERT INTO films VALUES (51, 0, ?) ON CONFLICT DO UPDATE SET e = excluded.e", queries[1]);
      await write(ours, "REPLACE INTO films VALUES (51, 0, vector(?))", queries[2]);
      await write(ours, "UPDATE films SET e = vector(?) WHERE id = 1", queries[3]);
      await write(ours, "DELETE FROM films WHERE id % 4 = 0");
      const before = await sorted();
      assert.equal(before.length, 31);

      const transaction = await ours.client.transaction("write");
      t.after(() => transaction.close());
      await theirs("BEGIN");
      const inside = rowsOf(transaction);
      await write(inside, "INSERT INTO films VALUES (60, 0, vector(?))", queries[0]);
      for (const sql of ["SAVEPOINT s", "DELETE FROM films WHERE id > 20", "ROLLBACK TO s"]) await write(inside, sql);
      assert.deepEqual([await nearest(inside), await nearest(ours)], [[60, ...before], before]);
      await Promise.all([transaction.rollback(), theirs("ROLLBACK")]);
      assert.deepEqual(await nearest(ours), before);
      await write(ours, "DELETE FROM films");
    });

    test("both refuse the same statements", async (t) => {
      const { same, refuse } = await both(t, route);
      await fill(same);
      await same("CREATE INDEX near ON films (libsql_vector_idx(e))");
      await same("CREATE TABLE odd (a, b, e F32_BLOB(2), bare F32_BLOB, none F32_BLOB(0), huge F32_BLOB(65537), PRIMARY KEY (a, b)) WITHOUT ROWID");
      const index = (expression, table = "films") => `CREATE INDEX i ON ${table} (${expression})`;
      const top = (args) => `SELECT id FROM vector_top_k(${args.replace("?", `'${queries[0]}'`)})`;
      for (const [sql, words] of [
        ["INSERT INTO films (e) VALUES (vector('[1,2]'))", /vector index\(insert\): dimensions are different: 2 != 8/],
        ["INSERT INTO films (e) VALUES (vector64('[1,2,3,4,5,6,7,8]'))", /vector type differs from column type: 2 != 1/],
        ["INSERT INTO films (e) VALUES (5)", /unexpected value type/],
        ["UPDATE films SET e = vector('[1]') WHERE id = 1", /dimensions are different: 1 != 8/],
        [top("'near', '[1,2]', 1"), /vector index\(search\): dimensions are different: 2 != 8/],
        [top("'near', vector64(?), 1"), /vector type differs from column type: 2 != 1/],
        [top("'near', NULL, 1"), /unexpected value type/],
        ...["-1", "1.5", "'1'", "NULL"].map((k) => [top(`'near', ?, ${k}`), /third parameter \(k\) must be/]),
        [top("1, ?, 1"), /first parameter \(index\) must be a string/],
        [top("'missing', ?, 1"), /vector index\(search\)/],
        [top("'near', ?"), /vector index\(search\)/],
        [index("libsql_vector_idx(year)"), /unexpected vector column type/],
        [index("libsql_vector_idx(e), year"), /exactly one column/],
        [index("libsql_vector_idx(vector(e))"), /must be a column token/],
        [index("libsql_vector_idx(e) COLLATE NOCASE"), /vector index: /],
        [index("libsql_vector_idx(e, 5)"), /must be strings/],
        ...["metric", "metric=dot", "colour=red", "max_neighbors=0", "search_l=-1", "alpha=x", "compress_neighbors=float64"].map((option) => [index(`libsql_vector_idx(e, '${option}')`), /invalid vector index parameter/]),
        [index("libsql_vector_idx(e)", "odd"), /composite primary key/],
        ...["bare", "none", "huge"].map((column) => [index(`libsql_vector_idx(${column})`, "odd"), /vector index: .*F32_BLOB/]),
      ]) {
        await refuse(sql, words);
      }
      await sameNearest(same);
    });
  });
}

describe("vector indexes on the move", () => {
  const nameOf = (url) => url.split("/").at(-2);
  async function admin(url, action, init) {
    const response = await fetch(`${nodes[0]}/admin/objects/${nameOf(url)}/${action}`, init);
    if (!response.ok) assert.fail(`${action}: ${response.status} ${await response.text()}`);
    return response;
  }
  async function imported(t, body) {
    const { other } = await freshObject();
    const { skipped } = await (await admin(other, "import?replace=true", { method: "PUT", body })).json();
    assert.equal(skipped, undefined);
    return covey(t, other);
  }

  const indexes = {
    near: "CREATE INDEX near ON films (libsql_vector_idx(e))",
    recent: "CREATE INDEX recent ON films (libsql_vector_idx(e, 'metric=l2', 'max_neighbors=30')) WHERE year >= 2000",
  };
  async function indexed(run) {
    await fill(run);
    for (const sql of Object.values(indexes)) await run(sql);
  }
  async function assertAnswersLike(ours, theirs) {
    for (const index of Object.keys(indexes)) await sameNearest(sides(ours, theirs).same, { index });
    assert.deepEqual(await ours("SELECT name FROM sqlite_schema ORDER BY 1"), [["films"], ["near"], ["recent"]]);
    assert.deepEqual(await ours("PRAGMA integrity_check"), [["ok"]]);
  }

  test("a fork has the index, and goes its own way", async (t) => {
    const { same, ours, theirs, url } = await both(t);
    await indexed(same);
    await admin(url, "fork", { method: "POST", body: JSON.stringify({ to: `${nameOf(url)}-fork` }) });
    const fork = covey(t, url.replace(/\/$/, "-fork/"));
    await assertAnswersLike(fork, theirs);
    await fork("INSERT INTO films VALUES (50, 2020, vector(?))", queries[0]);
    assert.deepEqual(await fork("SELECT id FROM vector_top_k('near', ?, 1)", queries[0]), [[50]]);
    await assertAnswersLike(ours, theirs);
  });

  test("a file that libSQL wrote imports, and so does its dump", async (t) => {
    const file = freshFile();
    const theirs = libsql(t, file);
    await indexed(theirs);
    for (const body of [readFileSync(file), execFileSync("sqlite3", [file, ".dump"], { maxBuffer: 1 << 26 })]) await assertAnswersLike(await imported(t, body), theirs);
  });

  test("an export suits SQLite and libSQL, and imports again", async (t) => {
    const { same, ours, theirs, url } = await both(t);
    await indexed(same);
    const file = freshFile();
    const bytes = Buffer.from(await (await admin(url, "export")).arrayBuffer());
    writeFileSync(file, bytes);
    assert.equal(execFileSync("sqlite3", [file, "PRAGMA integrity_check"], { encoding: "utf8" }), "ok\n");
    await assertAnswersLike(await imported(t, bytes), theirs);

    const opened = libsql(t, file);
    const parked = await opened("SELECT name, sql FROM _covey_vector_indexes");
    assert.deepEqual(Object.fromEntries(parked), indexes);
    for (const [, sql] of parked) await opened(sql);
    await assertAnswersLike(ours, opened);
    await opened("INSERT INTO films VALUES (50, 2020, vector(?))", queries[0]);
    await opened("PRAGMA wal_checkpoint(TRUNCATE)");
    await assertAnswersLike(await imported(t, readFileSync(file)), opened);
  });
});

// Each case has libSQL's answer, if it can be asked, and then Covey's.
describe("where Covey differs from libSQL", () => {
  const table = "CREATE TABLE t (id INTEGER PRIMARY KEY, e F32_BLOB(2))";
  const rows = "INSERT INTO t VALUES (1, vector('[1,0]')), (2, vector('[0,1]')), (3, vector('[1,0.9]'))";
  const index = "CREATE INDEX near ON t (libsql_vector_idx(e))";
  const nearest = (name) => `SELECT id FROM vector_top_k('${name}', '[1,0.9]', 1)`;
  for (const [name, statements, ...answers] of [
    ["a space does not join digits", ["SELECT vector_extract('[1 2]')"], [["[12]"]], /invalid float at position 0/],
    ["a NUL does not end a text", ["SELECT vector_extract('[1]' || char(0) || 'x')"], [["[1]"]], /after closing/],
    ["every function checks a blob's size", ["SELECT vector_extract(x'0000')"], [["[]"]], /unexpected data part size/],
    // libSQL's answer depends on the processor's long double.
    ["a decimal becomes the nearest double", ["SELECT hex(vector64('[1.007186e-8]'))"], process.arch === "x64" && [[doublesOf("1.0071860000000001e-8")]], [[doublesOf("1.007186e-8")]]],
    ["an option needs a value", [table, "CREATE INDEX i ON t (libsql_vector_idx(e, 'metric='))"], [], /invalid vector index parameter/],
    ["an option's number is all digits", [table, "CREATE INDEX i ON t (libsql_vector_idx(e, 'max_neighbors=5x'))"], [], /invalid vector index parameter/],
    // libSQL makes one, fails an insert as "malformed", and then crashes the process.
    ["an index cannot be UNIQUE", [table, index.replace("INDEX", "UNIQUE INDEX")], null, /cannot be UNIQUE/],
    ["an index's name has no case", [table, rows, index, nearest("NEAR")], /failed to parse/, [[3]]],
    ["a DELETE of every row empties the index", [table, rows, index, "DELETE FROM t", nearest("near")], [[3]], []],
    ["a TEMP table has no index", [table.replace("TABLE", "TEMP TABLE"), rows, index, nearest("temp.near")], [[3]], /cannot be on a TEMP table/],
  ]) {
    test(name, async (t) => {
      const { ours, theirs } = await both(t);
      const transaction = await ours.client.transaction("write");
      t.after(() => transaction.close());
      for (const [i, side] of [theirs, rowsOf(transaction)].entries()) {
        const last = () => statements.reduce((earlier, sql) => earlier.then(() => side(sql)), Promise.resolve());
        if (answers[i] instanceof RegExp) await assert.rejects(last, answers[i]);
        else if (answers[i]) assert.deepEqual(await last(), answers[i]);
      }
    });
  }
});
