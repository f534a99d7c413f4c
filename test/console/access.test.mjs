import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync, renameSync } from "node:fs";
import { request } from "node:http";
import { createServer } from "node:https";
import { join } from "node:path";
import { test } from "node:test";
import { becomes, button, cells, complete, editor, open, query, saved, see, submit, tab, until, visit, write } from "./browser.mjs";
import { startCluster } from "./cluster.mjs";

const [guarded, free] = await Promise.all([startCluster({ size: 1, tokens: true }), startCluster({ size: 1 })]);
const { dir, nodes: [node], covey } = guarded;
const mint = (...flags) => covey("token", ...flags);
const enter = (page, token) => submit(page, null, "Use token", { Token: token });
const opens = async (token, name = "vault") => (await fetch(`${node}/db/${name}/sql`, { method: "POST", headers: { Authorization: `Bearer ${token}` }, body: '{"sql": "SELECT 1"}' })).ok;

test("a wrong token is told what is wrong, and what to do", async (t) => {
  const { page } = await open(t, node, "");
  mint("keygen", "--key", "other.key", "--public", "other.pub");
  const expired = mint("--admin", "--expires", "1s");
  await until("the token has expired", async () => !(await opens(expired, "other")));
  const wrong = [
    ["two wörds", /no token/],
    ["nonsense", /not a token/],
    [mint("--admin").slice(0, -9), /cut short/],
    [mint("--admin", "--key", "other.key"), /key/],
    [expired, /expired/],
    [mint("--object", "vault"), /admin token/],
  ];
  for (const [token, cause] of wrong) {
    const alert = (await enter(page, token)).getByRole("alert");
    await see(alert, cause);
    const message = await alert.textContent();
    assert.match(message, /covey token|copy it again|get a new one|make one/, "it says what to do");
    assert.doesNotMatch(message, /segments|malformed|unverifiable|invalid claims|signature is invalid|base64/);
  }
});

test("a token is kept for the tab, never put in a URL, and forgotten with all that it showed", async (t) => {
  const { page, urls } = await open(t, node, "objects/vault/sql");
  const [dialog, admin] = [page.getByRole("dialog", { name: "asks for a token" }), mint("--admin")];
  await dialog.waitFor();
  await page.keyboard.press("Escape");
  await button(page, "Enter a token").click();
  await enter(page, `Bearer ${admin}`);
  await complete(page, "Create it", "Create");
  await tab(page, "SQL");
  assert.deepEqual(await query(page, "CREATE TABLE t AS SELECT 'secret' x; SELECT x FROM t"), [["secret"]]);

  await page.reload();
  await saved(page, () => complete(page, "Export", "Download"));
  assert.deepEqual([...urls, page.url()].filter((url) => url.includes(admin)), []);
  assert.ok(!(await page.evaluate(() => JSON.stringify(localStorage) + document.cookie)).includes(admin));

  await button(page, "Forget token").click();
  await dialog.waitFor();
  assert.equal(await page.evaluate(() => sessionStorage.length + localStorage.length), 0);
});

test("an object's tokens are revoked, one or all", async (t) => {
  const [admin, one, other] = [mint("--admin"), mint("--object", "vault"), mint("--object", "vault", "--read-only")];
  const { page } = await open(t, node, "objects/vault/settings");
  await enter(page, admin);
  await see(page, "covey token --object vault");
  await see(await submit(page, "Revoke a token", "Revoke", { "The token": admin }), "this console is using");
  await complete(page, null, "Revoke", { "The token": one });
  assert.deepEqual([await opens(one), await opens(other)], [false, true]);
  await complete(page, "Revoke all", "Revoke all");
  await see(page, "were issued before");
  assert.equal(await opens(other), false);
});

// Ends TLS, and mounts each cluster below a path. It passes the Host header on, or puts the node's in its place.
async function startProxy(t, mounts, passHost) {
  covey("certs", "localhost", "--renew");
  const [key, cert] = ["key", "crt"].map((kind) => readFileSync(join(dir, `certs/localhost/tls.${kind}`)));
  const strays = [];
  const server = createServer({ key, cert }, (from, to) => {
    const mount = Object.keys(mounts).find((path) => from.url.startsWith(`${path}/`));
    if (!mount) return strays.push(from.url), to.writeHead(404).end();
    const target = new URL(mounts[mount] + from.url.slice(mount.length));
    const upstream = request(target, { method: from.method, headers: { ...from.headers, ...(passHost ? {} : { host: target.host }) } }, (answer) => {
      to.writeHead(answer.statusCode, answer.headers).flushHeaders();
      answer.pipe(to);
    });
    to.on("close", () => upstream.destroy());
    from.pipe(upstream.on("error", () => to.destroy()));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => {
    server.close().closeAllConnections();
    assert.deepEqual(strays, []);
  });
  return `https://localhost:${server.address().port}`;
}

for (const passHost of [true, false]) {
  test(`it works behind a proxy with TLS and a path, which ${passHost ? "passes" : "rewrites"} Host`, async (t) => {
    const origin = await startProxy(t, { "/db/guarded": node, "/db/free": free.nodes[0] }, passHost);
    const { page } = await visit(t, origin, "/db/guarded/console", { ignoreHTTPSErrors: true });
    const sent = [];
    page.on("request", (r) => r.url().includes("/free/") && sent.push(r.headers().authorization));
    await enter(page, mint("--admin"));
    for (const [mount, cluster] of [["guarded", guarded], ["free", free]]) {
      const name = `behind-${passHost}`;
      await page.getByText("Live", { exact: true }).waitFor();
      await page.goto(`${origin}/db/${mount}/console/#/objects`);
      await complete(page, "New", "Create", { Name: name });
      await tab(page, "SQL");
      // The editor is empty: another cluster's SQL is not offered.
      await editor(page).locator(".cm-placeholder").waitFor();
      await query(page, "CREATE TABLE t AS SELECT 'proxied' x");
      await tab(page, "Data");
      await becomes(() => cells(page.locator(".browser")), [["proxied"]]);
      await saved(page, () => complete(page, "Export", "Download"));
      await tab(page, "Changes");
      await complete(page, "Turn capture on", "Turn on");
      await see(page, "Following");
      await cluster.sql(name, "UPDATE t SET x = 'streamed'");
      await see(page, "streamed");
    }
    assert.deepEqual([...new Set(sent)], [undefined], "one cluster's token does not go to the other");
  });
}

test("a token that stops working is asked for again, and the SQL stays", async (t) => {
  const { page } = await open(t, node, "objects/vault/sql");
  await enter(page, mint("--admin"));
  await write(page, "SELECT x FROM t");
  mint("keygen", "--key", "next.key", "--public", "next.pub");
  renameSync(join(dir, "next.pub"), join(dir, "token.pub"));
  await enter(page, mint("--admin", "--key", "next.key"));
  await button(page, "Run").click();
  await page.getByRole("cell", { name: "secret" }).waitFor();
});
