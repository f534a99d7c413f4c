import assert from "node:assert/strict";
import { test } from "node:test";
import { becomes, button, cells, complete, open, query, region, saved, see, until } from "./browser.mjs";
import { startCluster } from "./cluster.mjs";

const { nodes, sql, call } = await startCluster();

test("the cluster page shows health and zones, and plots writes", async (t) => {
  const { page } = await open(t, nodes[0], "");
  for (const text of ["3 of 3", "Has a quorum", "Takes writes"]) await see(page, text);
  assert.equal(await page.getByText("Healthy", { exact: true }).count(), 3);
  assert.deepEqual((await cells(region(page, "Zones"))).map((row) => row.slice(0, 3)), ["a", "b", "c"].map((zone, i) => [zone, "1 of 1 node healthy", `n${i + 1}`]));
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

test("the busiest object is listed, and its query can be cancelled", async (t) => {
  const { page } = await open(t, nodes[1], "activity");
  await see(page, "Nothing is running");
  const endless = assert.rejects(sql("hog", "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT count(*), '<b>' FROM n"), /CANCELLED/);
  await becomes(async () => (await cells(region(page, "Busiest now")))[1]?.[0], "hog");
  await button(page, "Memory").click();
  await page.locator('[aria-sort="descending"]').getByText("Memory").waitFor();
  await see(region(page, "Running queries"), "count(*), '<b>'");
  await complete(page, button(region(page, "Running queries"), "Cancel"), "End the query");
  await endless;
  await see(page, "Nothing is running");
});

test("a migration is shown with its failures, and can be stopped", async (t) => {
  const { page } = await open(t, nodes[0], "migrations");
  await see(page, "No prefix has a schema");
  const migrations = [{ name: "1_users", sql: "CREATE TABLE users (email)" }];
  await call("POST", "admin/prefixes/tenant-/migrate", { migrations });
  for (const name of ["a", "b", "c"]) await sql(`tenant-${name}`, "INSERT INTO users VALUES ('=one')");
  await sql("tenant-b", "INSERT INTO users VALUES ('=one')");
  migrations.push({ name: "2_unique", sql: "CREATE UNIQUE INDEX once ON users (email)" });
  await call("POST", "admin/prefixes/tenant-/migrate", { migrations, max_failures: 5 });

  const schema = region(page, "tenant-");
  await see(schema, "Done, with failures");
  await becomes(async () => (await cells(schema.getByRole("table", { name: "Versions" }))).map(([name, ...counts]) => [name.split(" ")[0], ...counts]), [["2_unique", "2", "0"], ["1_users", "1", "1"]]);
  await see(schema.getByRole("row", { name: "tenant-b" }), "UNIQUE constraint failed: users.email");

  for (const name of ["a", "b", "c"]) await sql(`slow-${name}`, "CREATE TABLE t (x)");
  const slow = call("POST", "admin/prefixes/slow-/migrate", { migrations, rate: 0.1 });
  await complete(page, button(region(page, "slow-"), "Stop"), "Stop it");
  await see(region(page, "slow-"), "Stopped");
  await slow;

  await schema.getByRole("link", { name: "tenant-b" }).click();
  await see(page, "Its last migration failed");
});

test("a query reads a prefix, names the objects that fail, and never writes", async (t) => {
  await sql("sum-a", "CREATE TABLE t AS SELECT 9007199254740993 n");
  await sql("sum-b", "CREATE TABLE t AS SELECT 2 n");
  const { page } = await open(t, nodes[2], "query");
  await query(page, "SELECT n FROM t");
  await see(page, "Give the prefix");
  await page.getByLabel("begins with").fill("sum-");
  assert.deepEqual(await query(page, "SELECT n FROM t"), [["sum-a", "9007199254740993"], ["sum-b", "2"]]);
  assert.equal((await saved(page, () => button(page, "Save as CSV").click())).text, "\ufeffobject,n\r\nsum-a,9007199254740993\r\nsum-b,2\r\n");
  await query(page, "DELETE FROM t");
  await see(page, "Failed");

  await sql("sum-c", "CREATE TABLE other (x)");
  await page.getByLabel("Then").fill("SELECT sum(n) FROM results");
  assert.deepEqual(await query(page, "SELECT n FROM t"), []);
  await see(page, "so it did not run");
  await see(page.getByRole("row", { name: "sum-c" }), "no such table: t");
  await page.getByLabel("Even if").check();
  assert.deepEqual(await query(page, "SELECT n FROM t"), [["9007199254740995"]]);
  await see(page, "Their rows are missing");
});
