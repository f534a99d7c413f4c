import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { nodes, post } from "../clients/cluster.mjs";
import { button, kill, open, query, until } from "./browser.mjs";

const sql = (name, text, node = nodes[0]) => post(`${node}/db/${name}/`, text);
const inspect = (name) => fetch(`${nodes[0]}/admin/objects/${name}`);
const see = (within, text) => within.getByText(text).first().waitFor();
const region = (page, name) => page.getByRole("region", { name, exact: true });
const urlOf = (node) => nodes[Number(node.slice(1)) - 1];

async function submit(page, opener, verb, fields) {
  await button(page, opener).press("Enter");
  const dialog = page.getByRole("dialog");
  for (const [label, value] of Object.entries(fields)) await dialog.getByLabel(label).fill(value);
  await button(dialog, verb).press("Enter");
  return dialog;
}

test("an empty cluster says how to begin, and looking creates nothing", async (t) => {
  const { page, urls } = await open(t, nodes[0], "objects");
  await see(page, "No objects yet");
  await page.getByRole("searchbox").fill("ghost");
  await page.getByRole("link", { name: "Open ghost" }).click();
  await see(page, "No such object");
  assert.equal((await inspect("ghost")).status, 404);
  assert.deepEqual(urls.filter((url) => url.includes("/db/")), []);
  await button(page, "Create it").click();
  await see(page, "No tables yet");
});

test("the cluster page shows health, and plots writes", async (t) => {
  const { page } = await open(t, nodes[0], "");
  await see(page, "3 of 3");
  assert.equal(await page.getByText("Healthy", { exact: true }).count(), 3);
  await sql("busy", "CREATE TABLE t (x)");
  await until("writes and their latency are plotted", async () => {
    await sql("busy", "INSERT INTO t VALUES (1)");
    const [writes, latency] = await Promise.all(["Writes", "Latency"].map((name) => region(page, name).locator(".legend").textContent()));
    return /[1-9][\d.]*\/s/.test(writes) && / ms/.test(latency);
  });
  assert.ok((await region(page, "Writes").locator("path.line").count()) >= 3);
  await region(page, "Writes").getByRole("img").press("ArrowLeft");
  await see(region(page, "Writes"), "s ago");
});

test("objects are searched and paged by keyboard", async (t) => {
  await Promise.all(Array.from({ length: 23 }, (_, i) => sql(`shop-${10 + i}`, "CREATE TABLE t (x)")));
  const { page } = await open(t, nodes[0], "");
  await page.keyboard.press("/");
  await page.keyboard.type("Shop-");
  await page.waitForURL(/prefix=Shop-$/);
  await see(page, "shop-29");
  await button(page, "Next").press("Enter");
  await see(page, "3 objects on page 2");
  await page.getByRole("link", { name: "shop-32" }).press("Enter");
  await region(page, "Copies").waitFor();
  await page.goBack();
  await see(page, "3 objects on page 2");
  await button(page, "Previous").press("Enter");
  await see(page, "20 objects on page 1");
  await page.getByRole("searchbox").fill("<b>");
  await see(page, "INVALID_NAME");
});

test("the editor", async (t) => {
  await sql("values", "SELECT 1");
  const { page, urls } = await open(t, nodes[1], "objects/values");

  await t.test("shows each value truly", async () => {
    const rows = await query(page, "SELECT 9223372036854775807, -9223372036854775808, 7.0, 1e999, x'00ff10', x'', NULL, 'a' || char(0) || 'é😀', ''");
    assert.deepEqual(rows, [["9223372036854775807", "-9223372036854775808", "7.0", "Inf", "x'00ff10'", "x''", "NULL", "aU+0000é😀", ""]]);
    await query(page, "SELECT zeroblob(100)");
    await page.getByRole("button", { name: "show all 100 B" }).click();
    assert.equal(await page.locator("td.blob").textContent(), `x'${"00".repeat(100)}'`);
  });

  await t.test("keeps markup as text", async () => {
    const markup = '<img src=x onerror="alert(1)">';
    const name = `"${markup.replaceAll('"', '""')}"`;
    await query(page, `CREATE TABLE ${name} (${name}); INSERT INTO ${name} VALUES ('${markup}')`);
    await button(page, `Show rows of ${markup}`).click();
    await page.getByRole("cell", { name: markup, exact: true }).waitFor();
    await page.getByRole("columnheader", { name: markup, exact: true }).waitFor();
    await query(page, "SELECT * FROM [<img src=y>]");
    await see(page, "no such table: <img src=y>");
    assert.equal(await page.locator("main img").count(), 0);
  });

  await t.test("runs a script up to its first error", async () => {
    const script = `CREATE TABLE a (x); CREATE TABLE b ("y;"); -- a comment; with 'a quote
      CREATE TRIGGER copy AFTER INSERT ON a BEGIN INSERT INTO b VALUES (CASE WHEN 1 THEN new.x END); END;;
      INSERT INTO a VALUES ('it''s; /* fine'); SELECT * FROM b; /* the end; */`;
    assert.deepEqual(await query(page, script), [["it's; /* fine"]]);
    await query(page, "SELECT nothing_here; DELETE FROM b");
    await see(page, "1 later statement did not run");
    assert.equal((await sql("values", "SELECT * FROM b")).rows.length, 1);
  });

  await t.test("rolls back a transaction that is left open", async () => {
    await query(page, "BEGIN; DELETE FROM b");
    await see(page, "it was rolled back");
    assert.equal((await sql("values", "DELETE FROM b")).rows_affected, 1);
  });

  await t.test("cuts an endless result short", async () => {
    const rows = await query(page, "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT i FROM n");
    assert.equal(rows.length, 1000);
    await see(page, "there are more");
  });

  await t.test("stops a query that never ends", async () => {
    const stopped = query(page, "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT count(*) FROM n");
    await Promise.all([stopped, button(page, "Stop").press("Enter")]);
    await see(page, "The query was stopped");
  });

  await t.test("sends no SQL while it is only looked at", async () => {
    urls.length = 0;
    await until("the page has polled", () => urls.filter((url) => url.endsWith("/admin/objects/values")).length >= 3);
    assert.deepEqual(urls.filter((url) => url.includes("/db/")), []);
  });
});

test("restore, undo, export and fork", async (t) => {
  await sql("ledger", "CREATE TABLE t AS SELECT 'early-value' x");
  const { page, urls } = await open(t, nodes[0], "objects/ledger");
  await button(page, "Show rows of t").waitFor();
  const early = new Date().toISOString();
  await query(page, "UPDATE t SET x = 'later-value'");

  const refused = await submit(page, "Restore", "Restore", { Time: "yesterday" });
  await see(refused, "is no time");
  await page.keyboard.press("Escape");
  await submit(page, "Restore", "Restore", { Time: early });
  await see(page, "Restored to");
  assert.deepEqual(await query(page, "SELECT x FROM t"), [["early-value"]]);
  await (await submit(page, "Undo", "Restore", {})).waitFor({ state: "detached" });
  assert.deepEqual(await query(page, "SELECT x FROM t"), [["later-value"]]);

  const [download] = await Promise.all([page.waitForEvent("download"), submit(page, "Export", "Download", {})]);
  assert.equal(download.suggestedFilename(), "ledger.db");
  assert.match(readFileSync(await download.path(), "latin1"), /^SQLite format 3\0.*later-value/s);

  for (const keys of [["Home"], ["Home", "End"]]) {
    await button(page, "Export").click();
    for (const key of keys) await page.getByRole("slider").press(key);
    assert.notEqual(await page.getByLabel("Time (optional)").inputValue(), "");
    await Promise.all([page.waitForEvent("download"), button(page, "Download").click()]);
  }

  await submit(page, "Fork", "Fork", { "New name": "ledger-then", Time: early });
  await page.getByRole("link", { name: "ledger-then" }).click();
  await see(page, "Asleep");
  await see(page, "Reading the schema would wake the object");
  assert.deepEqual(urls.filter((url) => url.includes("/db/ledger-then/")), []);
  assert.deepEqual(await query(page, "SELECT x FROM t"), [["early-value"]]);
});

test("an object that is deleted loses its editor, and can be restored", async (t) => {
  await sql("doomed", "CREATE TABLE t AS SELECT 'back' x");
  const before = new Date(Date.now() + 1).toISOString();
  const { page } = await open(t, nodes[0], "objects/doomed");
  await button(page, "Show rows of t").waitFor();
  assert.ok((await fetch(`${nodes[0]}/admin/objects/doomed`, { method: "DELETE" })).ok);
  await see(page, "doomed was deleted");
  assert.equal(await button(page, "Run").count(), 0);
  await submit(page, "Restore a deleted one", "Restore", { Time: before });
  await see(page, "Restored to");
  assert.deepEqual(await query(page, "SELECT x FROM t"), [["back"]]);
});

test("the timeline marks an accepted loss (T8) and a record that fails its checks", async (t) => {
  const { page } = await open(t, nodes[0], "");
  const name = "<img src=x>";
  const verdict = { outcome: "QuorumMiss", votes: 1, required: 2 };
  const lost = { key: "b", time: "2001-01-01T00:00:00Z", from_epoch: 2, epoch: 3, from_owner: name, owner: "n1", verdict, votes: [{ node: name, vote: "absent" }] };
  await page.route("**/history?*", (route) => route.fulfill({ json: { transitions: [lost, { key: "a", problem: "it is missing", votes: [] }] } }));
  await page.goto(`${nodes[0]}/console/#/objects/values`);
  for (const text of [`n1 took over from ${name}`, "writes may be lost", "fails verification: it is missing"]) await see(page, text);
});

test("the theme follows the system until one is chosen, and every page fits a narrow window", async (t) => {
  const { page } = await open(t, nodes[0], "", { colorScheme: "dark", viewport: { width: 360, height: 700 } });
  const isDark = () => page.evaluate(() => parseInt(getComputedStyle(document.body).backgroundColor.slice("rgb(".length)) < 128);
  assert.equal(await isDark(), true);
  await button(page, "Theme: auto").click();
  await page.reload();
  assert.equal(await isDark(), false);
  for (const [fragment, text] of [["", "3 of 3"], ["objects", "Awake"], ["objects/values", "Show rows"]]) {
    await page.goto(`${nodes[0]}/console/#/${fragment}`);
    await see(page, new RegExp(`^${text}$`));
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360, fragment);
  }
});

test("an owner is killed", async (t) => {
  await sql("acme", "CREATE TABLE notes (body TEXT)");
  const { owner } = await (await inspect("acme")).json();
  const survivor = nodes.find((node) => node !== urlOf(owner));
  const { page: orphan } = await open(t, urlOf(owner), "objects/acme");
  const { page } = await open(t, survivor, "objects/acme");
  assert.deepEqual(await query(page, "INSERT INTO notes VALUES ('kept') RETURNING body"), [["kept"]]);
  await page.getByRole("group", { name: `${owner}, owner` }).waitFor();
  await see(page, "No takeovers");
  await orphan.getByRole("textbox", { name: "SQL" }).fill("SELECT body FROM notes");
  kill(owner);
  // The node is back in seconds, which a slow browser could miss.
  await orphan.context().setOffline(true);

  await t.test("its own console keeps what it showed, and offers the other nodes", async () => {
    const links = orphan.getByRole("link", { name: "Continue on" });
    await links.first().waitFor();
    assert.equal(await links.first().getAttribute("href"), `${survivor}/console/#/objects/acme`);
    assert.ok(await region(orphan, "Copies").isVisible());
  });

  await t.test("another's shows the takeover and its votes (T9)", async () => {
    assert.deepEqual(await query(page, "SELECT body FROM notes"), [["kept"]]);
    const takeover = page.locator(".takeover").filter({ hasText: `took over from ${owner}` });
    await takeover.waitFor();
    assert.equal(await takeover.locator(".votes li").count(), 3);
    assert.ok((await takeover.getByText("granted").count()) >= 2);
  });

  await t.test("its own goes on when it is back", async () => {
    await orphan.context().setOffline(false);
    await orphan.getByText("Live", { exact: true }).waitFor();
    await see(orphan, `took over from ${owner}`);
    await button(orphan, "Run").click();
    await orphan.getByRole("cell", { name: "kept" }).waitFor();
  });
});
