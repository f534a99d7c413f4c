// Every page, in light and dark, wide and narrow. With SCREENSHOTS set to a directory, it leaves a picture of each there.
import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { button, open, query, see } from "./browser.mjs";
import { startCluster } from "./cluster.mjs";

const { nodes, sql, admin, call } = await startCluster();
const migrations = [
  { name: "0001_customers", sql: "CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT NOT NULL, city TEXT DEFAULT 'Oslo')" },
  { name: "0002_orders", sql: `CREATE TABLE orders (id INTEGER PRIMARY KEY, customer INTEGER REFERENCES customers ON DELETE CASCADE, total REAL, note TEXT, receipt BLOB);
    CREATE INDEX by_customer ON orders (customer); CREATE VIEW large_orders AS SELECT * FROM orders WHERE total > 90` },
];
await call("POST", "admin/prefixes/shop-/migrate", { migrations });
await admin("PATCH", "prefixes/shop-", { capture: true, labels: { plan: "free" } });
for (const name of ["acme", "globex", "initech", "with-a-name-that-is-as-long-as-people-will-ever-make-one"]) {
  await sql(`shop-${name}`, "INSERT INTO customers VALUES (1, 'Harbour Books', 'Lisbon'), (2, 'Tea & Co', 'Kyoto'), (3, 'Northside Cycles', 'Oslo')",
    "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 611) INSERT INTO orders SELECT i, 1 + i * i % 7 % 3, i * 3719 % 10000 / 100.0, iif(i % 4 = 0, 'Leave it at the door', NULL), unhex(format('%08x', i * 2654435761 % 4294967296)) FROM n");
}
await sql("shop-globex", "INSERT INTO customers (name) VALUES ('Tea & Co')");
await call("POST", "admin/prefixes/shop-/migrate", { migrations: [...migrations, { name: "0003_unique_names", sql: "CREATE UNIQUE INDEX names ON customers (name)" }], max_failures: 9 });
const { undo_at: past } = await admin("POST", "objects/shop-acme/restore", { at: "0s" });
await sql("shop-gone", "SELECT 1");
await admin("DELETE", "objects/shop-gone");

const report = "SELECT name, city, count(*) AS orders, round(sum(total), 2) AS revenue\nFROM customers JOIN orders ON customer = customers.id\nGROUP BY name ORDER BY revenue DESC";
const form = (opener, text) => async (page) => (await button(page, opener).first().click(), see(page.getByRole("dialog"), text));

// For each picture: its address, what to do there, and a text that shows that it is drawn.
const views = {
  cluster: ["", "Takes writes"],
  objects: ["objects", "shop-globex"],
  activity: ["activity", "All objects"],
  migrations: ["migrations", "UNIQUE constraint"],
  query: ["query?prefix=shop-", "Tea & Co", (page) => query(page, "SELECT name, count(*) AS n FROM customers GROUP BY 1")],
  overview: ["objects/shop-acme", "Restored to"],
  data: ["objects/shop-acme/data?table=orders&sort=total&where.customer=2", "rows · page"],
  row: ["objects/shop-acme/data?table=orders", "Edit a row", form("Edit", "receipt")],
  sql: ["objects/shop-acme/sql", "3 rows", (page) => query(page, report)],
  plan: ["objects/shop-acme/sql", "sorts", (page) => query(page, `EXPLAIN QUERY PLAN ${report}`)],
  rollback: ["objects/shop-acme/sql", "was rolled back", (page) => query(page, "BEGIN;\nDELETE FROM orders;\nSELECT nothing_here;\nCOMMIT")],
  schema: ["objects/shop-acme/schema", "by_customer"],
  changes: ["objects/shop-acme/changes", "→", async (page) => (await see(page, "Following"), sql("shop-acme", "UPDATE orders SET total = total + 1 WHERE id < 5"))],
  settings: ["objects/shop-acme/settings", "label.plan"],
  restore: ["objects/shop-acme", "in this bar", async (page) => (await form("Restore", "in this range")(page), page.getByRole("slider").press("End"))],
  past: [`objects/shop-acme/data?at=${past}`, "Harbour Books"],
  deleted: ["objects/shop-gone", "Look at the data before it"],
};

for (const [colorScheme, width] of process.env.SCREENSHOTS ? [["light", 1280], ["dark", 1280], ["light", 360], ["dark", 360]] : [["light", 1280], ["dark", 360]]) {
  test(`every page fits a ${colorScheme} window of ${width} pixels`, async (t) => {
    const { page } = await open(t, nodes[0], "nowhere", { colorScheme, viewport: { width, height: 800 } });
    for (const [name, [fragment, text, act]] of Object.entries(views)) {
      await page.goto(`${nodes[0]}/console/#/${fragment}`);
      await act?.(page);
      await see(page, text);
      if (process.env.SCREENSHOTS) await page.screenshot({ path: join(process.env.SCREENSHOTS, `${name}-${colorScheme}-${width}.png`), fullPage: !(await page.getByRole("dialog").count()) });
      const overflowing = await page.evaluate(() => [document.documentElement, ...document.querySelectorAll(".card, dialog")].filter((e) => e.scrollWidth > e.clientWidth).map((e) => e.className || e.tagName));
      assert.deepEqual(overflowing, [], name);
    }
  });
}

test("the theme follows the system until one is chosen", async (t) => {
  const { page } = await open(t, nodes[0], "", { colorScheme: "dark" });
  const isDark = () => page.evaluate(() => parseInt(getComputedStyle(document.body).backgroundColor.slice("rgb(".length)) < 128);
  assert.equal(await isDark(), true);
  await button(page, "Theme: auto").click();
  await page.reload();
  assert.equal(await isDark(), false);
});
