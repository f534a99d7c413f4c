// A browser for the tests, and the moves that they share.
import assert from "node:assert/strict";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after } from "node:test";
import { setTimeout as pause } from "node:timers/promises";
import { chromium } from "playwright-core";

const patienceMs = 20_000;

const browser = await chromium.launch({
  executablePath: process.env.CHROMIUM,
  args: ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update", "--disable-sync"],
});
after(() => browser.close());

// Opens a node's console.
export const open = (t, node, fragment, options) => visit(t, node, `/console/#/${fragment}`, options);

// Opens a page. The test fails on an exception, a breach of the page's policy or a request to another origin.
export async function visit(t, origin, path, options = {}) {
  const context = await browser.newContext({ viewport: { width: 1280, height: 900 }, ...options });
  const page = await context.newPage();
  const [faults, urls] = [[], []];
  page.setDefaultTimeout(patienceMs);
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (message) => message.type() === "error" && !message.text().startsWith("Failed to load resource") && faults.push(message.text()));
  page.on("request", (request) => urls.push(request.url()));
  t.after(async () => {
    await context.close();
    assert.deepEqual(faults, []);
    assert.deepEqual(urls.filter((url) => new URL(url).origin !== origin), []);
  });
  await page.goto(origin + path);
  return { page, urls };
}

export const button = (within, name) => within.getByRole("button", { name, exact: true });

// Runs SQL in the editor by keyboard, and returns the cells of the last result.
export async function query(page, sql) {
  const input = page.getByRole("textbox", { name: "SQL" });
  await input.fill(sql);
  await input.press("Control+Enter");
  await page.locator('.output[aria-busy="false"]').waitFor();
  return page.locator(".result:last-of-type tbody tr").evaluateAll((rows) => rows.map((row) => [...row.cells].map((cell) => cell.textContent)));
}

export async function until(what, condition) {
  for (const deadline = Date.now() + patienceMs; !(await condition()); await pause(50)) {
    assert.ok(Date.now() < deadline, `gave up waiting until ${what}`);
  }
}

// Kills a node of this run's cluster. `covey dev` brings it back.
export function kill(name) {
  const file = readdirSync(tmpdir()).map((dir) => join(tmpdir(), dir, "cluster", `${name}.pid`)).find(existsSync);
  process.kill(Number(readFileSync(file, "utf8")), "SIGKILL");
}
