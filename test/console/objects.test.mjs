import assert from "node:assert/strict";
import { test } from "node:test";
import { becomes, button, cells, complete, open, region, see, submit, tab } from "./browser.mjs";
import { startCluster } from "./cluster.mjs";

const { nodes, sql, admin } = await startCluster();
const names = async (page) => (await cells(page.locator(".objects"))).map(([name]) => name);

test("an empty cluster says how to begin, and looking creates nothing", async (t) => {
  const { page, urls } = await open(t, nodes[0], "objects");
  await see(page, "No objects yet");
  await page.getByRole("searchbox").fill("ghost");
  await page.getByRole("link", { name: "Open ghost" }).click();
  await see(page, "No such object");
  assert.equal((await fetch(`${nodes[0]}/admin/objects/ghost`)).status, 404);
  assert.deepEqual(urls.filter((url) => url.includes("/db/")), []);
  await complete(page, "Create it", "Create");
  await tab(page, "Data");
  await see(page, "No tables yet");
});

test("New makes acme while acme-2 exists", async (t) => {
  await sql("acme-2", "CREATE TABLE t AS SELECT 'template' x");
  const { page } = await open(t, nodes[0], "objects?prefix=acme");
  await becomes(() => names(page), ["acme-2"]);
  for (const [name, refusal] of [["acme-2", "ALREADY_EXISTS"], ["<b>", "INVALID_NAME"], ["..", "is no name"]]) {
    await see(await submit(page, "New", "Create", { Name: name }), refusal);
    await page.keyboard.press("Escape");
  }
  await complete(page, "New", "Create", { "Copy of": "acme-2" });
  await page.waitForURL(/#\/objects\/acme$/);
  assert.deepEqual(await sql("acme", "SELECT x FROM t"), [["template"]]);
});

test("the list follows the objects, and a page's address gives its true number", async (t) => {
  await Promise.all(Array.from({ length: 43 }, (_, i) => sql(`shop-${10 + i}`, "CREATE TABLE t (x)")));
  const { page } = await open(t, nodes[0], "");
  await page.keyboard.press("/");
  await page.keyboard.type("Shop-");
  await see(page, "1–20 of 43 objects · page 1 of 3");
  for (const number of [2, 3]) await button(page, "Next").press("Enter").then(() => see(page, `page ${number} of 3`));

  for (const fragment of [page.url().split("#/")[1], "objects?prefix=shop-&after=shop-49"]) {
    const { page: other } = await open(t, nodes[1], fragment);
    await see(other, "41–43 of 43 objects · page 3 of 3");
    await button(other, "Previous").click();
    await see(other, "21–40 of 43 objects · page 2 of 3");
    await other.close();
  }

  await page.getByRole("link", { name: "shop-52" }).press("Enter");
  await region(page, "Copies").waitFor();
  await page.goBack();
  await becomes(() => names(page), ["shop-50", "shop-51", "shop-52"]);
  await admin("DELETE", "objects/shop-50");
  await admin("POST", "objects/shop-60/create");
  await sql("shop-51", "INSERT INTO t VALUES (zeroblob(2000000))");
  await becomes(() => names(page), ["shop-51", "shop-52", "shop-60"]);
  await see(page.getByRole("row", { name: "shop-51" }), /^1\.9\d MB$/);

  await sql("shop-33", "INSERT INTO t VALUES (1), (2), (3)");
  for (const [column, first] of [["Size", "shop-51"], ["Rows written", "shop-33"], ["Name", "shop-10"], ["Name", "shop-60"]]) {
    await button(page, column).click();
    await becomes(async () => (await names(page))[0], first);
  }
});

test("settings are shown with their source, and changed", async (t) => {
  await admin("PATCH", "prefixes/free-", { max_size_mb: 100 });
  await sql("free-acme", "CREATE TABLE t (x)");
  const { page } = await open(t, nodes[0], "objects/free-acme/settings");
  const shown = (key) => async () => (await cells(region(page, "Settings"))).find(([name]) => name === key)?.slice(1, 3);
  await becomes(shown("max_size_mb"), ["100", "prefix free-"]);
  await see(await submit(page, "Change max_size_mb", "Set", { Value: "1.5" }), "is no limit");
  await complete(page, null, "Set", { Value: "unlimited" });
  await becomes(shown("max_size_mb"), ["unlimited", "object"]);
  await complete(page, "Change max_size_mb", "Set", { Value: "" });
  await becomes(shown("max_size_mb"), ["100", "prefix free-"]);
  await see(page, "It has the value of the prefix free-.");

  await complete(page, "Change block", "Set", { Value: { option: "writes" } });
  await see(page, "Writes blocked");
  await assert.rejects(sql("free-acme", "INSERT INTO t VALUES (1)"), /BLOCKED/);
  await complete(page, "Change protected", "Set", { Value: { option: "true" } });
  await see(await submit(page, "Delete", "Delete"), "is protected");
  await page.keyboard.press("Escape");

  await complete(page, "Add a label", "Set", { Name: "reason", Value: "<b>unpaid" });
  await becomes(shown("label.reason"), ["<b>unpaid", "object"]);
  await see(await submit(page, "Add a label", "Set", { Name: "reason", Value: "other" }), "is “<b>unpaid” already");
  await page.keyboard.press("Escape");
  await complete(page, "Change label.reason", "Set", { Value: "" });
  await becomes(shown("label.reason"), undefined);
  await see(page, "This cluster asks for no token");
});
