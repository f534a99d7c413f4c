import assert from "node:assert/strict";
import { renameSync, rmSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import { becomes, button, cells, open, query, region, see, tab, until, write } from "./browser.mjs";
import { startCluster } from "./cluster.mjs";

const { nodes, bucket, sql, admin, start, kill, urlOf } = await startCluster({ env: { NODE_TTL_SECS: "5" } });
const ways = (page) => page.getByRole("link", { name: "Continue on" }).evaluateAll((links) => links.map((link) => link.href));

test("nodes are killed", async (t) => {
  await sql("acme", "CREATE TABLE notes (body TEXT)", "INSERT INTO notes VALUES ('kept')");
  const { owner } = await admin("GET", "objects/acme");
  const [second, third] = ["n1", "n2", "n3"].filter((name) => name !== owner);
  // By another name than the node knows itself by, as behind a proxy.
  const { page: orphan } = await open(t, urlOf(owner).replace("127.0.0.1", "localhost"), "objects/acme/sql");
  const { page } = await open(t, urlOf(second), "objects/acme");
  await page.getByRole("group", { name: `${owner}, owner` }).waitFor();
  await orphan.getByText("Live", { exact: true }).waitFor();
  await write(orphan, "SELECT body FROM notes");
  await kill(owner);

  await t.test("the dead one's console offers the others, and not itself", async () => {
    await becomes(() => ways(orphan), [second, third].map((name) => `${urlOf(name)}/console/#/objects/acme/sql`));
  });

  await t.test("another's shows the takeover and its votes (T9)", async () => {
    await tab(page, "SQL");
    assert.deepEqual(await query(page, "SELECT body FROM notes"), [["kept"]]);
    await tab(page, "Overview");
    const takeover = page.locator(".takeover").filter({ hasText: `took over from ${owner}` });
    await takeover.waitFor();
    assert.equal(await takeover.locator(".votes li").count(), 3);
    assert.ok((await takeover.getByText("granted").count()) >= 2);
    await see(page, "The cluster needs an operator");
  });

  await t.test("the node is still listed after a reload, with all that status says", async () => {
    await page.getByRole("link", { name: "Cluster", exact: true }).click();
    await see(region(page, "Nodes"), "Missing");
    await page.reload();
    await see(region(page, "Nodes").getByRole("row", { name: owner }), "Missing");
    await see(region(page, "Objects at risk"), "acme");
    await until("the page has the node's problems", async () => {
      const [shown, { problems }] = await Promise.all([region(page, "Problems").getByRole("listitem").allTextContents(), admin("GET", "health")]);
      return problems.length > 1 && shown.join() === problems.join().replaceAll("`", "");
    });
    assert.deepEqual((await cells(region(page, "Zones"))).filter(([, health]) => health.startsWith("0 of")).map((row) => row[2]), [owner]);
    await see(page, "Degraded");
  });

  await t.test("a node that is known to be dead is no way out", async () => {
    await kill(second);
    await becomes(() => ways(page), [`${urlOf(third)}/console/#/`]);
  });

  await t.test("a console goes on when its node is back, with the SQL that was typed", async () => {
    await Promise.all([owner, second].map(start));
    await orphan.getByText("Live", { exact: true }).waitFor();
    await button(orphan, "Run").click();
    await orphan.getByRole("cell", { name: "kept" }).waitFor();
  });
});

test("an outage of the bucket is shown, and SQL still runs", async (t) => {
  await sql("acme", "INSERT INTO notes VALUES ('awake')");
  renameSync(bucket, `${bucket}.aside`);
  writeFileSync(bucket, "");
  t.after(() => (rmSync(bucket), renameSync(`${bucket}.aside`, bucket)));
  const { page } = await open(t, nodes[0], "objects/acme/sql");
  await see(page, "the bucket takes no write");
  assert.deepEqual(await query(page, "SELECT count(*) FROM notes"), [["2"]]);
  await page.getByRole("link", { name: "Cluster", exact: true }).click();
  await see(region(page, "Bucket"), "Takes no write");
});

test("an outage of etcd is shown on a page that was open before it", async (t) => {
  const { page } = await open(t, nodes[0], "");
  await see(region(page, "etcd"), "Has a quorum");
  await kill("etcd");
  await see(region(page, "etcd"), "No quorum");
  await page.reload();
  await see(region(page, "Problems"), "etcd has no quorum");
  await see(region(page, "etcd"), "Down");
  assert.equal((await cells(region(page, "Nodes"))).length, 3);
});
