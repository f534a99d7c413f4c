import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { becomes, button, cells, complete, open, query, region, saved, see, submit, tab } from "./browser.mjs";
import { startCluster } from "./cluster.mjs";

const { dir, nodes, sql, admin, covey } = await startCluster();
const rowsOf = (page) => cells(page.locator(".browser"));
const firstColumn = async (page) => (await rowsOf(page)).map(([value]) => value);
const onRow = (page, text, label) => button(page.getByRole("row").filter({ hasText: text }), label);

async function drop(page, files) {
  const dataTransfer = await page.evaluateHandle((all) => {
    const transfer = new DataTransfer();
    for (const [name, bytes] of all) transfer.items.add(new File([new Uint8Array(bytes)], name));
    return transfer;
  }, Object.entries(files).map(([name, content]) => [name, [...Buffer.from(content)]]));
  await page.dispatchEvent("main", "dragover", { dataTransfer });
  await see(page, "Drop a file to import it");
  await page.dispatchEvent("main", "drop", { dataTransfer });
}

test("a large table is paged, with a count, and sorted and filtered", async (t) => {
  await sql("large", "CREATE TABLE t (id INTEGER PRIMARY KEY, name TEXT, odd)",
    "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 1234) INSERT INTO t SELECT i, 'row ' || i, nullif(i % 2, 0) FROM n", "UPDATE t SET name = '100%' WHERE id = 7");
  const { page } = await open(t, nodes[0], "objects/large/sql");
  await page.getByRole("link", { name: "Show rows of t" }).click();
  await see(page, "1–100 of 1,234 rows · page 1 of 13");
  await button(page, "Last").click();
  await see(page, "1,201–1,234 of 1,234 rows");
  await button(page, "Previous").click();
  await see(page, "page 12 of 13");
  await page.reload();
  await see(page, "1,101–1,200 of 1,234 rows");
  assert.equal((await firstColumn(page))[0], "1101");

  await page.getByRole("columnheader", { name: "name" }).getByRole("button").click();
  await becomes(async () => (await firstColumn(page)).slice(0, 3), ["7", "1", "10"]);
  await page.getByRole("columnheader", { name: "name" }).getByRole("button").click();
  await becomes(async () => (await firstColumn(page))[0], "999");

  for (const [column, typed, total] of [["name", "%", 1], ["name", "ROW 12", 46], ["name", "=row 12", 1], ["name", "' OR 1 --", 0], ["id", "12", 1], ["id", ">= 1200", 35], ["odd", "null", 617], ["odd", "=1", 617], ["id", "!=1", 1233]]) {
    await page.getByRole("textbox", { name: `Filter ${column}` }).fill(typed);
    await page.locator('.browser [aria-busy="false"]').waitFor();
    await see(page, new RegExp(` of ${total.toLocaleString("en")} ${total === 1 ? "row" : "rows"} `));
    if (total !== 1233) await page.getByRole("textbox", { name: `Filter ${column}` }).fill("");
  }
  await page.reload();
  await see(page, "of 1,233 rows");
  const { name, text } = await saved(page, () => button(page, "Save as CSV").click());
  assert.deepEqual([name, text.split("\r\n").length, text.split("\r\n")[1]], ["large-t.csv", 1235, '999,"row 999",1']);
});

test("rows are added, edited and deleted", async (t) => {
  await sql("shop", "CREATE TABLE items (id INTEGER PRIMARY KEY, name TEXT NOT NULL, zip TEXT, price REAL DEFAULT 1.5, photo BLOB, loose, twice AS (price * 2))",
    "CREATE TABLE tags (item REFERENCES items ON DELETE CASCADE, id INTEGER PRIMARY KEY)", "CREATE TABLE votes (tag REFERENCES tags ON DELETE CASCADE)", "CREATE TABLE notes (item REFERENCES items ON DELETE SET NULL)");
  const { page } = await open(t, nodes[0], "objects/shop/data?table=items");
  const stored = () => sql("shop", "SELECT quote(id), name, quote(zip), quote(price), quote(photo), quote(loose) FROM items");
  await see(page, "No rows yet");

  await see(await submit(page, "Add row", "Add"), "NOT NULL constraint failed: items.name");
  await see(await submit(page, null, "Add", { name: "it's; --", price: "12,50" }), "“12,50” is no number");
  await complete(page, null, "Add", { id: "9223372036854775807", price: "", zip: "00501", photo: "00ff", loose: "007" });
  assert.deepEqual(await stored(), [["9223372036854775807", "it's; --", "'00501'", "1.5", "X'00FF'", "'007'"]]);

  await complete(page, onRow(page, "it's", "Edit"), "Save", { name: "lamp", price: "0.1", "Type of zip": { option: "null" } });
  assert.deepEqual(await stored(), [["9223372036854775807", "lamp", "NULL", "0.1", "X'00FF'", "'007'"]]);
  await becomes(() => rowsOf(page), [["9223372036854775807", "lamp", "NULL", "0.1", "x'00ff'", "007", "0.2"]]);
  assert.equal(await page.locator(":focus").textContent(), "Edit");

  for (const [opener, verb, fields] of [["Edit", "Save", { name: "mine" }], ["Delete", "Delete", {}]]) {
    await onRow(page, "lamp", opener).click();
    await page.getByRole("dialog").waitFor();
    await sql("shop", "UPDATE items SET price = price + 1");
    await see(await submit(page, null, verb, fields), "the row has changed or gone");
    await page.keyboard.press("Escape");
    assert.equal((await stored())[0][1], "lamp");
  }

  await onRow(page, "lamp", "Delete").click();
  await see(page, "deleted too, in tags, votes. Rows that refer to it are changed, in notes.");
  await complete(page, null, "Delete");
  await see(page, "No rows yet");
  assert.deepEqual(await stored(), []);
});

test("true and false are stored as SQLite reads them, except as text", async (t) => {
  await sql("truths", "CREATE TABLE t (paid BOOLEAN, sent INTEGER, word TEXT, loose)");
  const { page } = await open(t, nodes[0], "objects/truths/data?table=t");
  await complete(page, "Add row", "Add", { paid: "true", sent: "FALSE", word: "true", loose: "true" });
  assert.deepEqual(await sql("truths", "SELECT quote(paid), quote(sent), quote(word), quote(loose) FROM t"), [["1", "0", "'true'", "'true'"]]);
});

test("text that its column would turn into a number is refused", async (t) => {
  await sql("codes", "CREATE TABLE t (zip STRING, id UUID, loose)");
  const { page } = await open(t, nodes[0], "objects/codes/data?table=t");
  await see(await submit(page, "Add row", "Add", { zip: "00501", loose: "00501" }), "would turn the text “00501” into a number");
  await see(await submit(page, null, "Add", { zip: "", id: "12e4" }), "would turn the text “12e4” into a number");
  await complete(page, null, "Add", { zip: "N-0150", id: "12e4-a" });
  assert.deepEqual(await sql("codes", "SELECT quote(zip), quote(id), quote(loose) FROM t"), [["'N-0150'", "'12e4-a'", "'00501'"]]);
});

test("a row whose answer was lost is added once", async (t) => {
  await sql("lost", "CREATE TABLE t (v UNIQUE ON CONFLICT ROLLBACK, w)", "INSERT INTO t VALUES ('taken', 'old')");
  const { page } = await open(t, nodes[0], "objects/lost/data?table=t");
  await see(await submit(page, "Add row", "Add", { v: "taken", w: "new" }), "UNIQUE constraint failed");
  let losses = 1;
  await page.route("**/v3/cursor", (route) => (route.request().postData().includes("INSERT") && losses-- > 0 ? route.fetch().then(() => route.abort()) : route.continue()));
  await see(await submit(page, null, "Add", { v: "" }), "may or may not have run");
  await see(await submit(page, null, "Add", { w: "other" }), "An earlier try has run");
  await complete(page, null, "Add", { w: "new" });
  assert.deepEqual(await sql("lost", "SELECT w FROM t"), [["old"], ["new"]]);
});

test("an edit names the tables that follow its keys", async (t) => {
  await sql("follow", "CREATE TABLE a (code UNIQUE)", "CREATE TABLE b (c REFERENCES A (code) ON UPDATE SET NULL)", "CREATE TABLE c (c REFERENCES a (code))", "INSERT INTO a VALUES ('one')");
  const { page } = await open(t, nodes[0], "objects/follow/data?table=a");
  await onRow(page, "one", "Edit").click();
  await see(page, "those are changed too, in b.");
});

test("a filter does not order numbers by a text, or dates by a number", async (t) => {
  await sql("ordered", "CREATE TABLE t (n INTEGER, day DATE)", "INSERT INTO t VALUES (5, '2026-05-01'), (500000, '2027-05-01')");
  const { page } = await open(t, nodes[0], "objects/ordered/data?table=t");
  for (const [column, wrong, why, right] of [["n", "<1,000", "“1,000” is no number", "<1000"], ["day", "<2027", "as in 2027-01-01", "<2027-01-01"]]) {
    await page.getByRole("textbox", { name: `Filter ${column}` }).fill(wrong);
    await see(page, why);
    assert.deepEqual(await rowsOf(page), []);
    await page.getByRole("textbox", { name: `Filter ${column}` }).fill(right);
    await becomes(() => firstColumn(page), ["5"]);
  }
});

test("an edit touches one row, and only the fields that were changed, in any kind of table", async (t) => {
  const markup = '<img src=x onerror="alert(1)">';
  const quoted = `"${markup.replaceAll('"', '""')}"`;
  await sql("kinds",
    "CREATE TABLE twins (a, b)", "INSERT INTO twins VALUES ('same', 1), ('same', 1)",
    "CREATE TABLE shadowed (a, rowid)", "INSERT INTO shadowed VALUES ('same', 1), ('same', 1)",
    "CREATE TABLE keyed (a, b, c, PRIMARY KEY (c, b)) WITHOUT ROWID", "INSERT INTO keyed VALUES ('same', x'00', 1e999), ('same', x'01', 1e999)",
    "CREATE VIRTUAL TABLE words USING fts5(a)", "INSERT INTO words VALUES ('same'), ('same')",
    "CREATE TABLE odd (a, lines, broken, long)", "INSERT INTO odd SELECT 'same', 'x' || char(13, 10, 0), CAST(x'ff' AS TEXT), hex(zeroblob(5000)) FROM twins",
    `CREATE TABLE ${quoted} (a, ${quoted})`, `INSERT INTO ${quoted} SELECT a, '${markup}' FROM twins`,
    "CREATE TABLE greedy (a UNIQUE ON CONFLICT REPLACE)", "INSERT INTO greedy VALUES ('one'), ('two')", "CREATE VIEW seen AS SELECT * FROM twins");
  const { page } = await open(t, nodes[0], "objects/kinds/data");
  const pick = async (table) => {
    await page.getByRole("complementary").getByRole("link", { name: table }).click();
    await page.getByRole("table", { name: `Rows of ${table}` }).locator("tbody tr").first().waitFor();
  };
  for (const table of ["twins", "shadowed", "keyed", "words", "odd", markup]) {
    await pick(table);
    await complete(page, button(page, "Edit").last(), "Save", { a$: "edited" });
    assert.deepEqual(await sql("kinds", `SELECT a FROM "${table.replaceAll('"', '""')}"`), [["same"], ["edited"]], table);
  }
  assert.deepEqual(await sql("kinds", "SELECT DISTINCT hex(lines), hex(broken), length(long) FROM odd"), [["780D0A00", "FF", 10000]]);
  await page.getByRole("columnheader", { name: markup }).waitFor();
  await page.getByRole("cell", { name: markup, exact: true }).first().waitFor();
  assert.equal(await page.locator("main img").count(), 0);

  await pick("odd");
  await see(page, "9.77 KB in all");
  await pick("greedy");
  await see(await submit(page, button(page, "Edit").last(), "Save", { a$: "one" }), "UNIQUE constraint failed");
  await page.keyboard.press("Escape");
  await pick("seen");
  assert.equal(await page.getByRole("button", { name: /^(Edit|Add row)$/ }).count(), 0);
});

test("a form says truly what happened, and offers nothing that would do harm", async (t) => {
  const wide = Array.from({ length: 1200 }, (_, i) => `c${i}`);
  await sql("rules", "CREATE TABLE soft (a, gone DEFAULT 0, ends DEFAULT (char(97, 13, 98)))", "INSERT INTO soft (a) VALUES ('kept')",
    "CREATE TRIGGER spare BEFORE DELETE ON soft BEGIN UPDATE soft SET gone = 1; SELECT raise(IGNORE); END",
    "CREATE TRIGGER refuse AFTER UPDATE OF a ON soft BEGIN SELECT raise(FAIL, 'not allowed'); END",
    "CREATE VIRTUAL TABLE libsql_search USING fts5(a, content = soft)", `CREATE TABLE wide (${wide})`, "INSERT INTO wide (c0) VALUES ('first')");
  const { page } = await open(t, nodes[0], "objects/rules/data?table=soft");
  const dialog = await submit(page, "Edit", "Save", { a$: "changed" });
  for (const text of ["not allowed", "has mixed line ends"]) await see(dialog, text);
  await page.keyboard.press("Escape");
  await complete(page, onRow(page, "kept", "Delete"), "Delete");
  await see(page, "passed the row over");
  assert.deepEqual(await sql("rules", "SELECT a, gone FROM soft"), [["kept", 1]]);

  await page.getByRole("link", { name: "libsql_search" }).click();
  await becomes(() => rowsOf(page), [["kept"]]);
  assert.equal(await page.getByRole("button", { name: /^(Edit|Add row)$/ }).count(), 0);

  await page.getByRole("link", { name: "wide" }).click();
  await page.locator("td.actions button").first().click();
  await page.locator("dialog textarea").first().fill("edited");
  await page.keyboard.press("Enter");
  await becomes(() => sql("rules", "SELECT c0 FROM wide"), [["edited"]]);
});

test("nothing that a page sends brings a deleted object back", async (t) => {
  await sql("doomed", "CREATE TABLE t (x)");
  const { page } = await open(t, nodes[1], "objects/doomed/data");
  await button(page, "Add row").click();
  await admin("DELETE", "objects/doomed");
  await see(await submit(page, null, "Add"), "NOT_FOUND");
  assert.equal((await fetch(`${nodes[0]}/admin/objects/doomed`)).status, 404);
});

test("rows are marked after a write from elsewhere, and read again after a change of schema or a restore", async (t) => {
  await sql("drift", "CREATE TABLE t AS SELECT 'first' x");
  const at = new Date(Date.now() + 1).toISOString();
  const { page } = await open(t, nodes[0], "objects/drift/data");
  await becomes(() => rowsOf(page), [["first"]]);
  await sql("drift", "UPDATE t SET x = 'second'");
  await see(page, "May be out of date");
  await button(page, "Refresh").click();
  await becomes(() => rowsOf(page), [["second"]]);
  assert.equal(await page.getByText("May be out of date").count(), 0);
  await sql("drift", "ALTER TABLE t ADD y DEFAULT 5");
  await becomes(() => rowsOf(page), [["second", "5"]]);
  await admin("POST", "objects/drift/restore", { at });
  await becomes(() => rowsOf(page), [["first"]]);
});

test("the schema has keys, indexes, triggers and views, even beside a broken view", async (t) => {
  await sql("parts", "CREATE TABLE teams (id INTEGER PRIMARY KEY, code TEXT NOT NULL UNIQUE)", "CREATE TABLE users (team REFERENCES teams (id) ON DELETE SET NULL, name DEFAULT 'anon')",
    "CREATE INDEX by_name ON users (name DESC, lower(name))", "CREATE TRIGGER audit AFTER DELETE ON USERS BEGIN SELECT 'bye'; END",
    "CREATE TABLE gone (x)", "CREATE VIEW broken AS SELECT * FROM gone", "DROP TABLE gone", "CREATE VIEW names AS SELECT name FROM users");
  const { page } = await open(t, nodes[0], "objects/parts/schema");
  const listed = (table, title) => region(page, table).getByRole("list", { name: title }).textContent();
  assert.match(await listed("users", "Foreign keys"), /^team → teams \(id\) on delete set null$/);
  assert.match(await listed("users", "Indexes"), /^by_name \(name DESC, \(expression\)\)/);
  assert.match(await listed("users", "Triggers"), /^audit.*SELECT 'bye'/);
  assert.match(await listed("teams", "Indexes"), /^from a constraint \(code\) unique$/);
  assert.deepEqual((await cells(region(page, "teams"))).map((row) => row.map((cell) => cell.trim())), [["id", "INTEGER", "primary key", ""], ["code", "TEXT", "not null", ""]]);
  assert.equal((await cells(region(page, "names")))[0][0], "name");
  await see(region(page, "broken"), "no such table");
});

test("a file that is dropped is imported", async (t) => {
  await sql("source", "CREATE TABLE t AS SELECT 'from the file' x");
  covey("export", "source", "source.db");
  const database = readFileSync(join(dir, "source.db"));
  const { page } = await open(t, nodes[0], "objects");
  await button(page, "New").waitFor();

  await drop(page, { "My Shop (1).db": database });
  await complete(page, null, "Import");
  await region(page, "Outcomes").getByRole("link", { name: "Show rows" }).click();
  await page.waitForURL(/objects\/my-shop-1\/data/);
  await becomes(() => rowsOf(page), [["from the file"]]);

  await drop(page, { "Q1 orders.csv": "\ufeffzip;total\r\n00501;12,50\r\n" });
  await complete(page, null, "Import");
  await see(page, "Imported 1 row of Q1 orders.csv into Q1_orders");
  assert.deepEqual(await sql("my-shop-1", "SELECT * FROM Q1_orders"), [["00501", 12.5]]);

  await drop(page, { "dump.sql": "CREATE TABLE fresh AS SELECT 'replaced' x;" });
  await see(await submit(page, null, "Import"), "ALREADY_EXISTS");
  await complete(page, null, "Import", { "Replace all": true });
  await tab(page, "SQL");
  assert.deepEqual(await query(page, "SELECT x FROM fresh"), [["replaced"]]);

  await drop(page, { "bad.csv": "a,b\n1,2,3\n" });
  await see(await submit(page, null, "Import"), "line 2");
  await page.keyboard.press("Escape");
  await drop(page, { "a.db": database, "a.db-wal": "x" });
  await see(page, "Nothing was imported");
});

test("changes appear as they happen, and none is missed while another tab is shown", async (t) => {
  await sql("live", "CREATE TABLE t (id INTEGER PRIMARY KEY, body)");
  const { page } = await open(t, nodes[2], "objects/live/changes");
  const listed = async () => (await page.getByRole("list", { name: "Changes" }).getByRole("listitem").allTextContents()).map((text) => text.replace(/^[\d :-]+/, ""));
  await complete(page, "Turn capture on", "Turn on");
  await see(page, "Following");
  await sql("live", "INSERT INTO t VALUES (9223372036854775807, '<b>')", "UPDATE t SET body = 2.0");
  await becomes(listed, ["updatetid9223372036854775807body<b>→2.0", "inserttid9223372036854775807body<b>"]);
  await tab(page, "Overview");
  await region(page, "Copies").waitFor();
  await sql("live", "DELETE FROM t");
  await tab(page, "Changes");
  await becomes(async () => (await listed()).map((text) => text.slice(0, 6)), ["delete", "update", "insert"]);
  await admin("POST", "objects/live/restore", { at: "0s" });
  await see(page, "replaced, by a restore");
});
