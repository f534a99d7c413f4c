import assert from "node:assert/strict";
import { test } from "node:test";
import { parseTime } from "../../internal/api/console/web/object/time.js";
import { becomes, button, cells, complete, hold, open, query, region, saved, see, submit, tab, until } from "./browser.mjs";
import { startCluster } from "./cluster.mjs";

const { nodes, sql, admin, call } = await startCluster();
const value = async (name) => (await sql(name, "SELECT x FROM t"))[0][0];
const events = (page) => region(page, "Timeline").getByRole("heading", { level: 3 }).allTextContents().then((all) => all.map((text) => text.split(" ")[0]));
const undo = (page, did) => button(page.locator(".operation").filter({ hasText: did }).first(), "Undo");

// Returns a time after every write so far, and before any that follows.
async function mark(stepMs = 1) {
  const time = (Math.floor(Date.now() / stepMs) + 1) * stepMs;
  await until("that time has passed", () => Date.now() > time + 1);
  return new Date(time);
}

test("restores, imports and deletions are in the timeline after a reload, each with its undo", async (t) => {
  await sql("ledger", "CREATE TABLE t AS SELECT 'early' x");
  const early = await mark();
  await sql("ledger", "UPDATE t SET x = 'late'");
  const { page } = await open(t, nodes[0], "objects/ledger");

  await complete(page, "Restore", "Restore", { Time: early.toISOString() });
  assert.equal(await value("ledger"), "early");
  await page.reload();
  await complete(page, undo(page, "Restored"), "Restore");
  assert.equal(await value("ledger"), "late");

  const imported = await fetch(`${nodes[0]}/admin/objects/ledger/import?replace=true`, { method: "POST", body: "CREATE TABLE t AS SELECT 'imported' x;" });
  assert.ok(imported.ok);
  await complete(page, undo(page, "Imported"), "Restore");
  assert.equal(await value("ledger"), "late");

  await complete(page, "Delete", "Delete");
  await page.reload();
  await see(page, "ledger was deleted");
  await page.goto(`${nodes[0]}/console/#/objects/ledger/sql`);
  await see(page, "No such object");
  assert.equal(await button(page, "Run").count(), 0);
  await complete(page, undo(page, "Deleted"), "Restore");
  assert.deepEqual(await query(page, "SELECT x FROM t"), [["late"]]);
  await tab(page, "Overview");
  await becomes(async () => (await events(page)).filter((did) => did !== "Created"), ["Restored", "Deleted", "Restored", "Imported", "Restored", "Restored"]);
});

test("the outcome of a restore is shown after its page was left", async (t) => {
  await sql("away", "CREATE TABLE t AS SELECT 'early' x");
  const early = await mark();
  await sql("away", "UPDATE t SET x = 'late'");
  const { page } = await open(t, nodes[0], "objects");
  for (const [locked, outcome] of [[true, /Restore away failed.*protected/], [false, /Restored away to/]]) {
    await admin("PATCH", "objects/away", { protected: locked });
    await page.getByRole("link", { name: "away", exact: true }).click();
    const release = await hold(page, "**/restore");
    await submit(page, "Restore", "Restore", { Time: early.toISOString() });
    await page.goBack();
    await see(region(page, "Outcomes"), "Restore away is running");
    release();
    await see(region(page, "Outcomes"), outcome);
  }
  assert.equal(await value("away"), "early");
});

test("the picker shows the writes, takes a local time, and lets one look first", async (t) => {
  await sql("past", "CREATE TABLE t AS SELECT 'first' x");
  // A second or more apart, so that each write has a bar of its own.
  const between = await mark(1000);
  await mark(1000);
  await sql("past", "UPDATE t SET x = 'second'");
  await mark(1000);
  await sql("past", "DROP TABLE t");
  const timeZone = "Asia/Kathmandu";
  const { page } = await open(t, nodes[1], "objects/past", { timezoneId: timeZone });
  const dialog = page.getByRole("dialog");
  const time = dialog.getByRole("textbox", { name: "Time" });

  await button(page, "Restore").click();
  await see(dialog, "3 writes in this range");
  assert.equal(await dialog.locator(".bars rect").count(), 3);
  for (const key of ["End", "ArrowLeft"]) await dialog.getByRole("slider").press(key);
  const picked = await time.inputValue();
  await button(dialog, "Zoom in").click();
  await becomes(() => dialog.locator(".bars rect").count(), 1);
  assert.equal(await time.inputValue(), picked);
  await button(dialog, "Look first").click();
  await see(page, "the past");
  await becomes(() => cells(page.locator(".browser")), [["second"]]);
  assert.equal(await button(page, "Edit").count(), 0);
  await tab(page, "SQL");
  await query(page, "DELETE FROM t");
  await see(page, "Failed");
  assert.deepEqual(await query(page, "SELECT x, 9223372036854775807, 7.0 FROM t"), [["second", "9223372036854775807", "7.0"]]);
  assert.deepEqual(await sql("past", "SELECT name FROM sqlite_schema"), []);

  for (const form of ["Fork", "Export"]) {
    await button(page, form).click();
    assert.equal(await time.inputValue(), picked, form);
    await button(dialog, "Cancel").click();
  }
  await button(page, "Restore to this time").click();
  assert.equal(await time.inputValue(), picked);
  for (const [typed, refusal] of [["teatime", "is no time"], ["3 days ago", "before the history"], ["in 2 hours", "in the future"]]) {
    await see(await submit(page, null, "Restore", { Time: typed }), refusal);
  }
  const local = between.toLocaleString("sv", { timeZone });
  await time.fill(local);
  await see(dialog, `That is ${local} GMT+5:45`);
  await complete(page, null, "Restore");
  await becomes(() => cells(page.locator(".browser")), [["first"]]);
  assert.equal(await page.getByText("the past").count(), 0);
  assert.equal(await value("past"), "first");
});

test("times are read as people type them", () => {
  process.env.TZ = "America/New_York";
  const now = Date.parse("2027-03-20T19:00:00Z");
  const times = {
    "14:30": "2027-03-20T18:30:00", "2:30 pm": "2027-03-20T18:30:00", " 14:30:05 ": "2027-03-20T18:30:05", "yesterday 9am": "2027-03-19T13:00:00", "yesterday at noon": "2027-03-19T16:00:00",
    "10m": "2027-03-20T18:50:00", "1h30m": "2027-03-20T17:30:00", "2 d": "2027-03-18T19:00:00", "10 minutes ago": "2027-03-20T18:50:00", "an hour ago": "2027-03-20T18:00:00", now: "2027-03-20T19:00:00",
    "2027-03-13 14:30": "2027-03-13T19:30:00", "2027-03-19T14:30:05": "2027-03-19T18:30:05", "2027-03-19 14:30 UTC": "2027-03-19T14:30:00", "2027-03-19 14:30:05 GMT+5:45": "2027-03-19T08:45:05",
    "Mar 19, 2027, 2:30:05 PM": "2027-03-19T18:30:05", "19 March 14:30": "2027-03-19T18:30:00", "19/03/2027 14:30": "2027-03-19T18:30:00", "3/19/2027 14:30": "2027-03-19T18:30:00",
  };
  for (const [typed, utc] of Object.entries(times)) assert.equal(parseTime(typed, now), `${utc}.000Z`, typed);
  assert.equal(parseTime("2027-03-19 14:30:05.123456z", now), "2027-03-19T14:30:05.123456Z");
  const refusals = { "03/04/2027 14:30": /could each be the month/, "3.4.2027 14:30": /could each be the month/, yesterday: /time of day/, "2027-03-19": /time of day/, 1430: /no time/, "14:30 or so": /no time/, "9am to 5pm": /no time/ };
  for (const [typed, refusal] of Object.entries(refusals)) assert.throws(() => parseTime(typed, now), refusal, typed);
});

test("export and fork, of the present and of the past", async (t) => {
  await sql("books", "CREATE TABLE t AS SELECT 'early-value' x");
  const early = (await mark()).toISOString();
  await sql("books", "UPDATE t SET x = 'later-value'");
  const { page, urls } = await open(t, nodes[0], "objects/books");
  for (const [fields, content] of [[{}, /^SQLite format 3\0.*later-value/s], [{ Time: early }, /early-value/]]) {
    const { name, text } = await saved(page, () => complete(page, "Export", "Download", fields), "latin1");
    assert.equal(name, "books.db");
    assert.match(text, content);
  }
  await complete(page, "Fork", "Fork", { "New name": "books-then", Time: early, "Delete it after": "1h" });
  await page.getByRole("link", { name: "Open books-then" }).click();
  for (const text of ["Asleep", "Deletes itself at", "Forked from books"]) await see(page, text);
  assert.deepEqual(urls.filter((url) => url.includes("/db/")), []);
  assert.equal(await value("books-then"), "early-value");
});

test("the timeline marks an accepted loss (T8) and a record that fails its checks", async (t) => {
  await call("POST", "admin/objects/marked/create");
  const { page } = await open(t, nodes[0], "");
  const name = "<img src=x>";
  const verdict = { outcome: "QuorumMiss", votes: 1, required: 2 };
  const lost = { key: "b", time: "2001-01-01T00:00:00Z", from_epoch: 2, epoch: 3, from_owner: name, owner: "n1", verdict, votes: [{ node: name, vote: "absent" }] };
  await page.route("**/history?*", (route) => route.fulfill({ json: { transitions: [lost, { key: "a", problem: "it is missing", votes: [] }] } }));
  await page.goto(`${nodes[0]}/console/#/objects/marked`);
  for (const text of [`n1 took over from ${name}`, "writes may be lost", "fails verification: it is missing"]) await see(page, text);
});
