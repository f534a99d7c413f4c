import assert from "node:assert/strict";
import { test } from "node:test";
import { becomes, button, complete, editor, finished, hold, open, query, region, saved, see, tab, until, write } from "./browser.mjs";
import { startCluster } from "./cluster.mjs";

const { nodes, sql, admin } = await startCluster();
const numbers = (n) => `WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n${n ? ` LIMIT ${n}` : ""})`;
const countOf = async (name) => (await sql(name, "SELECT count(*) FROM t"))[0][0];

// Makes an object whose table t has the rows 1 to 3, and opens its editor.
async function editing(t, name, options) {
  await sql(name, "CREATE TABLE t (id INTEGER PRIMARY KEY)", "INSERT INTO t VALUES (1), (2), (3)");
  const opened = await open(t, nodes[1], `objects/${name}/sql`, options);
  await opened.page.getByRole("link", { name: "Show rows of t" }).waitFor();
  return opened;
}

async function select(page, from, length) {
  await editor(page).press("Control+Home");
  for (let i = 0; i < from + length; i++) await page.keyboard.press(i < from ? "ArrowRight" : "Shift+ArrowRight");
}

test("what will run is plain to see, also after a click elsewhere", async (t) => {
  const { page } = await editing(t, "selection");
  await write(page, "DELETE FROM t WHERE id = 1");
  await select(page, 0, "DELETE FROM t".length);
  await page.getByRole("heading", { level: 1 }).click({ position: { x: 150, y: 10 } });
  assert.equal(await button(page, "Run").count(), 0);
  assert.equal(await page.locator(".selected code").textContent(), "DELETE FROM t");
  assert.ok((await page.locator(".cm-selectionBackground").boundingBox()).width > 50);

  await button(page, "Run selection").click();
  await see(page.getByRole("dialog"), "only a part of a statement");
  await page.keyboard.press("Escape");
  assert.equal(await countOf("selection"), 3);
  await button(page, "Run all").click();
  await see(page, "1 row changed");

  await write(page, "-- DELETE FROM t WHERE id = 2");
  await select(page, 3, "DELETE FROM t".length);
  await page.keyboard.press("Control+Enter");
  await button(page.getByRole("dialog"), "Cancel").click();

  await write(page, "DELETE FROM t WHERE id = 2; DELETE FROM t");
  await select(page, 0, "DELETE FROM t WHERE id = 2".length);
  await page.keyboard.press("Control+Enter");
  await finished(page);
  assert.deepEqual(await sql("selection", "SELECT id FROM t"), [[3]]);
});

test("a double click, or a key that is held down, writes once", async (t) => {
  const { page } = await editing(t, "once");
  await write(page, "INSERT INTO t VALUES (NULL)");
  // Each waits for the write to end, so that a guard against only overlapping runs would not pass.
  const repeats = {
    "double click": async () => {
      await button(page, "Run").hover();
      for (const clickCount of [1, 2]) await page.mouse.down({ clickCount }).then(() => page.mouse.up({ clickCount })).then(() => finished(page));
    },
    "Ctrl+Enter": async () => {
      await editor(page).focus();
      await page.keyboard.down("Control");
      for (let i = 0; i < 3; i++) await page.keyboard.down("Enter").then(() => finished(page));
      await page.keyboard.up("Enter").then(() => page.keyboard.up("Control"));
    },
    "Enter on Run": async () => {
      await button(page, "Run").focus();
      for (let i = 0; i < 3; i++) await page.keyboard.down("Enter").then(() => finished(page));
      await page.keyboard.up("Enter");
    },
  };
  for (const [how, repeat] of Object.entries(repeats)) {
    const before = await countOf("once");
    await repeat();
    assert.equal(await countOf("once"), before + 1, how);
  }
});

test("a rollback is the first thing shown", async (t) => {
  const { page } = await editing(t, "rollback");
  const scripts = [
    ["BEGIN; DELETE FROM t; SELECT 1", true],
    ["SAVEPOINT a; DELETE FROM t; SAVEPOINT b; RELEASE b", true],
    ["BEGIN; SAVEPOINT a; DELETE FROM t; RELEASE a", true],
    ["BEGIN; DELETE FROM t; SAVEPOINT a; ROLLBACK TO a", true],
    ["BEGIN; DELETE FROM t; SELECT nothing_here; COMMIT", true],
    [`BEGIN; DELETE FROM t; ${numbers(5000)} SELECT i FROM n`, true],
    ['SAVEPOINT "a"; INSERT INTO t VALUES (NULL); SAVEPOINT b; RELEASE SAVEPOINT A', false],
    ["BEGIN; INSERT INTO t VALUES (NULL); END", false],
  ];
  for (const [script, undone] of scripts) {
    const before = await countOf("rollback");
    await query(page, script);
    assert.equal(/^The transaction was rolled back/.test(await page.locator(".output").textContent()), undone, script);
    assert.equal(await page.getByText(/rows? changed/).count(), undone ? 0 : 1, script);
    // A write would wait for a transaction that was still open.
    await sql("rollback", "UPDATE t SET id = id");
    assert.equal(await countOf("rollback"), undone ? before : before + 1, script);
  }
  await query(page, "BEGIN; INSERT INTO t VALUES (NULL); SAVEPOINT a; DELETE FROM t; ROLLBACK TO a; COMMIT; BEGIN; DELETE FROM t; ROLLBACK");
  assert.deepEqual(await page.locator(".result").filter({ hasText: "Rolled back" }).locator("code").allTextContents(), ["DELETE FROM t", "DELETE FROM t"]);
});

test("a PRAGMA that ends with its run says so", async (t) => {
  const { page } = await editing(t, "pragma");
  for (const [script, warned] of [["pragma main.foreign_keys = off", true], ["PRAGMA foreign_keys", false], ["PRAGMA foreign_keys(0); PRAGMA foreign_keys", true], ["PRAGMA user_version=3", false],
    ["PRAGMA foreign_keys=OFF; DELETE FROM t; PRAGMA foreign_keys=ON", false]]) {
    await query(page, script);
    assert.equal(/^The PRAGMA ended with this run/.test(await page.locator(".output").textContent()), warned, script);
  }
});

test("the outcome of a write is shown after its page was left", async (t) => {
  const { page } = await editing(t, "leaving");
  const outcomes = region(page, "Outcomes");
  async function leaveDuring(script) {
    await page.goto(`${nodes[1]}/console/#/objects/leaving/sql`);
    await page.getByRole("link", { name: "Show rows of t" }).waitFor();
    const release = await hold(page, "**/cursor");
    await write(page, script);
    await button(page, "Run").click();
    await page.getByRole("link", { name: "Cluster" }).click();
    await see(outcomes, "is running");
    return release;
  }
  (await leaveDuring("DELETE FROM t WHERE id < 3"))();
  await see(outcomes, "on leaving succeeded. 2 rows changed");
  (await leaveDuring("INSERT INTO t VALUES (3)"))();
  await see(outcomes, /failed.*UNIQUE constraint failed/);
  (await leaveDuring("BEGIN; DELETE FROM t"))();
  await see(outcomes, "was rolled back");

  await leaveDuring("DELETE FROM t");
  const [asked] = await Promise.all([page.waitForEvent("dialog"), page.reload()]);
  assert.equal(asked.type(), "beforeunload");
  await see(outcomes, "may or may not have taken effect");
  await see(outcomes, "2 rows changed");
  await button(outcomes, "Dismiss").first().click();
  assert.equal(await outcomes.getByText("2 rows changed").count(), 0);
});

test("a long script's error is in view, and the SQL and its history outlast a reload", async (t) => {
  const { page } = await editing(t, "long", { viewport: { width: 1000, height: 380 } });
  const script = `${"SELECT * FROM t;\n".repeat(60)}INSERT INTO t VALUES (4);\nSELECT nothing_here;\nDELETE FROM t`;
  await query(page, script);
  const error = page.getByRole("alert").filter({ hasText: "no such column" });
  assert.match(await error.textContent(), /Statement 62 of 63, on line 62. What ran before it stays. 1 later statement did not run/);
  const box = await error.boundingBox();
  assert.ok(box.y >= 0 && box.y + box.height <= 380, JSON.stringify(box));
  assert.equal((await page.locator(".cm-line .failed").allTextContents()).join(""), "SELECT nothing_here");

  await editor(page).press("Control+A");
  await page.keyboard.type("SELECT 'typed, not run'");
  await page.reload();
  assert.equal(await editor(page).textContent(), "SELECT 'typed, not run'");
  await button(page, "History").click();
  await page.getByRole("dialog").getByRole("button", { name: "SELECT * FROM t;" }).click();
  await page.keyboard.press("Control+End");
  await see(editor(page), "nothing_here");
  assert.equal(await countOf("long"), 4);
});

test("results are marked, and the schema follows, when the database changes from elsewhere", async (t) => {
  const { page, urls } = await editing(t, "moving");
  const polled = (n) => (urls.length = 0, until("the page has polled", () => urls.filter((url) => url.endsWith("/admin/objects/moving")).length >= n));
  await query(page, "INSERT INTO t VALUES (4); SELECT * FROM t");
  await polled(3);
  assert.equal(await page.locator(".stale-mark").count(), 0);
  const { restorable } = await admin("GET", "objects/moving");

  await sql("moving", "CREATE TABLE later (x)");
  await see(page, "These results may be out of date");
  await page.getByRole("link", { name: "Show rows of later" }).waitFor();
  await query(page, "SELECT * FROM t");
  assert.equal(await page.locator(".stale-mark").count(), 0);

  await admin("POST", "objects/moving/restore", { at: restorable.from });
  await see(page, "from before a restore");
  await page.getByRole("link", { name: "Show rows of later" }).waitFor({ state: "detached" });

  await polled(2);
  await polled(3);
  assert.deepEqual(urls.filter((url) => url.includes("/db/")), [], "a page that is only looked at sends no SQL");
});

test("the editor", async (t) => {
  const { page } = await editing(t, "values");

  await t.test("shows each value truly", async () => {
    const rows = await query(page, "SELECT 9223372036854775807, -9223372036854775808, 7.0, 1e999, x'00ff10', x'', NULL, 'a' || char(0) || 'é😀', ''");
    assert.deepEqual(rows, [["9223372036854775807", "-9223372036854775808", "7.0", "Inf", "x'00ff10'", "x''", "NULL", "aU+0000é😀", ""]]);
    await query(page, "SELECT zeroblob(100)");
    await page.getByRole("button", { name: "show all 100 B" }).click();
    assert.equal(await page.locator("td .blob").textContent(), `x'${"00".repeat(100)}'`);
  });

  await t.test("runs a script up to its first error", async () => {
    const script = `CREATE TABLE a (x); CREATE TABLE b ("y;"); -- a comment; with 'a quote
      CREATE TRIGGER copy AFTER INSERT ON a BEGIN INSERT INTO b VALUES (CASE WHEN 1 THEN new.x END); END;;
      INSERT INTO a VALUES ('it''s; /* fine'); SELECT * FROM b; /* the end; */`;
    assert.deepEqual(await query(page, script), [["it's; /* fine"]]);
    await query(page, "SELECT nothing_here; DELETE FROM b");
    await see(page, "1 later statement did not run");
    assert.equal((await sql("values", "SELECT * FROM b")).length, 1);
  });

  await t.test("cuts an endless result short, and saves none of it", async () => {
    assert.equal((await query(page, `${numbers()} SELECT i FROM n`)).length, 1000);
    await see(page, "there are more");
    await button(page, "Save as CSV").click();
    await see(page, "Nothing was saved");
  });

  await t.test("stops a query that never ends", async () => {
    await Promise.all([query(page, `${numbers()} SELECT count(*) FROM n`), button(page, "Stop").press("Enter")]);
    await see(page, "The query was stopped");
  });

  await t.test("shows a plan, and runs nothing for it", async () => {
    await write(page, "DELETE FROM t WHERE id IN (SELECT x FROM a)");
    await button(page, "Plan").click();
    const plan = page.getByRole("group", { name: "Plan" });
    await see(plan, "SEARCH t USING INTEGER PRIMARY KEY");
    assert.match(await plan.locator("ul ul").first().textContent(), /^SCAN a\s*reads every row/);
    assert.equal(await countOf("values"), 3);
  });

  await t.test("completes the names of tables", async () => {
    await query(page, "CREATE TABLE invoices (x)");
    await page.getByRole("link", { name: "Show rows of invoices" }).waitFor();
    await write(page, "SELECT * FROM ");
    await page.keyboard.type("invo");
    await page.getByRole("option", { name: "invoices" }).click();
    assert.equal(await editor(page).textContent(), "SELECT * FROM invoices");
  });

  await t.test("saves CSV in which no cell is a formula", async () => {
    const texts = ["=1+1", "+a", "-b", "@SUM(1)", "\t=1", " =1", "\n=1", "＝1", "a;=1", "-5", 'say "hi", twice', ""];
    await query(page, `SELECT ${texts.map((text, i) => `'${text}' AS c${i}`).join(", ")}, -7 AS "=head", 7.0 AS r, NULL AS n, x'00ff' AS b`);
    const { name, text } = await saved(page, () => button(page, "Save as CSV").click());
    assert.equal(name, "values.csv");
    assert.equal(text, `\ufeff${texts.map((_, i) => `c${i}`).join()},'=head,r,n,b\r\n` +
      `'=1+1,'+a,'-b,'@SUM(1),"'\t'=1","' =1","'\n=1",'＝1,"a;'=1",-5,"say ""hi"", twice","",-7,7.0,,x'00ff'\r\n`);
  });

  await t.test("saves JSON with every digit, and every row", async () => {
    await query(page, "SELECT 9223372036854775807 AS a, 7.0 AS a, '=x' AS \"1\", NULL AS n, x'00ff' AS b, 1e999 AS i");
    assert.equal((await saved(page, () => button(page, "Save as JSON").click())).text, '[\n{"a":9223372036854775807,"a:1":7.0,"1":"=x","n":null,"b":{"base64":"AP8="},"i":9e999}\n]\n');
    await query(page, `${numbers(2500)} SELECT i FROM n`);
    assert.deepEqual(JSON.parse((await saved(page, () => button(page, "Save as JSON").click())).text).slice(2499), [{ i: 2500 }]);
  });

  await t.test("keeps its results while another tab is shown", async () => {
    await query(page, "SELECT 'still here'");
    await tab(page, "Overview");
    await complete(page, "Fork", "Fork");
    await tab(page, "SQL");
    await becomes(() => finished(page), [["still here"]]);
  });
});
