import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { renameSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { nodes } from "../clients/cluster.mjs";
import { button, open, query } from "./browser.mjs";

const mint = (...flags) => execFileSync(process.env.COVEY_BIN, ["token", ...flags], { cwd: tmpdir(), encoding: "utf8", stdio: "pipe" }).trim();

async function enter(page, token) {
  const input = page.getByRole("textbox", { name: "Token" });
  await input.fill(token);
  await input.press("Enter");
}

test("a token is asked for, checked, kept for the tab and never put in a URL", async (t) => {
  const { page, urls } = await open(t, nodes[0], "objects/vault");
  const dialog = page.getByRole("dialog", { name: "asks for a token" });
  const admin = mint("--admin");
  await dialog.waitFor();
  await page.keyboard.press("Escape");
  await button(page, "Enter a token").click();
  for (const [token, refusal] of [["two wörds", "That is no token"], ["nonsense", "UNAUTHORIZED"], [mint("--object", "vault"), "FORBIDDEN"]]) {
    await enter(page, token);
    await dialog.getByText(refusal).first().waitFor();
  }
  await enter(page, admin);
  await button(page, "Create it").click();
  assert.deepEqual(await query(page, "CREATE TABLE t AS SELECT 'secret' x; SELECT x FROM t"), [["secret"]]);

  await page.reload();
  await button(page, "Export").click();
  await Promise.all([page.waitForEvent("download"), button(page, "Download").click()]);
  assert.deepEqual([...urls, page.url()].filter((url) => url.includes(admin)), []);
  assert.equal(await page.evaluate(() => localStorage.length + document.cookie.length), 0);

  await button(page, "Forget token").click();
  await dialog.waitFor();
  assert.equal(await page.evaluate(() => sessionStorage.length), 0);
});

test("a token that stops working is asked for again, and the SQL stays", async (t) => {
  const { page } = await open(t, nodes[1], "objects/vault");
  await page.getByRole("dialog").waitFor();
  await enter(page, mint("--admin"));
  await page.getByRole("textbox", { name: "SQL" }).fill("SELECT x FROM t");
  mint("keygen", "--key", "next.key", "--public", "next.pub");
  renameSync(join(tmpdir(), "next.pub"), process.env.COVEY_AUTH_KEYS);
  await enter(page, mint("--admin", "--key", "next.key"));
  await button(page, "Run").click();
  await page.getByRole("cell", { name: "secret" }).waitFor();
});
