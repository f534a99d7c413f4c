// A browser for the tests, and the moves that they share.
import assert from "node:assert/strict";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after } from "node:test";
import { setTimeout as pause } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { chromium } from "playwright-core";

const patienceMs = 20_000;

const browser = await chromium.launch({
  executablePath: process.env.CHROMIUM,
  args: ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update", "--disable-sync"],
});
after(() => browser.close());

// Opens a node's console.
export const open = (t, node, fragment, options) => visit(t, new URL(node).origin, `${new URL(node).pathname.replace(/\/$/, "")}/console/#/${fragment}`, options);

// Opens a page. The test fails on an exception, a breach of the page's policy or a request to another origin.
export async function visit(t, origin, path, options = {}) {
  const context = await browser.newContext({ viewport: { width: 1280, height: 900 }, ...options });
  const page = await context.newPage();
  const [faults, urls] = [[], []];
  page.setDefaultTimeout(patienceMs);
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (message) => message.type() === "error" && !message.text().startsWith("Failed to load resource") && faults.push(message.text()));
  // The page asks before it is left in the middle of a write.
  page.on("dialog", (dialog) => dialog.accept());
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

export const see = (within, text) => within.getByText(text).first().waitFor();
export const region = (page, name) => page.getByRole("region", { name, exact: true });
export const tab = (page, name) => page.getByRole("navigation", { name: "Tabs" }).getByRole("link", { name }).click();
export const editor = (page) => page.getByRole("textbox", { name: "SQL", exact: true });

// The text of each cell of the rows within, but for those that hold a row's buttons.
export const cells = (within) =>
  within.locator("tbody tr").evaluateAll((rows) => rows.map((row) => [...row.cells].filter((cell) => !cell.matches(".actions")).map((cell) => cell.textContent)));

// Waits for a run to end, and returns the cells of its last result.
export async function finished(page) {
  await page.locator('.output[aria-busy="false"]').waitFor();
  return cells(page.locator(".result:last-of-type"));
}

// Types over what the editor has.
export async function write(page, sql) {
  await editor(page).press("Control+A");
  await page.keyboard.insertText(sql);
}

// Runs SQL in the editor by keyboard.
export async function query(page, sql) {
  await write(page, sql);
  await editor(page).press("Control+Enter");
  return finished(page);
}

// Opens a form with a button, fills it in and sends it. A field's value is text, a tick, or {option}.
export async function submit(page, opener, verb, fields = {}) {
  await (typeof opener === "string" ? button(page, opener) : opener)?.press("Enter");
  const dialog = page.getByRole("dialog");
  for (const [label, value] of Object.entries(fields)) {
    const input = dialog.getByRole(value === true ? "checkbox" : value.option === undefined ? "textbox" : "combobox", { name: new RegExp(`^${label}`) });
    await (value === true ? input.check() : value.option === undefined ? input.fill(value) : input.selectOption(value.option));
  }
  await button(dialog, verb).press("Enter");
  return dialog;
}

// The same, and waits for the form to close.
export const complete = async (...form) => (await submit(...form)).waitFor({ state: "detached" });

// Returns the name and the text of the file that action has the browser save.
export async function saved(page, action, encoding = "utf8") {
  const [download] = await Promise.all([page.waitForEvent("download"), action()]);
  return { name: download.suggestedFilename(), text: readFileSync(await download.path(), encoding) };
}

// Holds back the requests that match, until the returned function is called.
export async function hold(page, pattern) {
  const { promise, resolve } = Promise.withResolvers();
  await page.route(pattern, (route) => promise.then(() => route.continue()).catch(() => {}));
  return resolve;
}

// Waits until read gives what is expected.
export async function becomes(read, expected) {
  for (const deadline = Date.now() + patienceMs; Date.now() < deadline && !isDeepStrictEqual(await read(), expected); ) await pause(50);
  assert.deepEqual(await read(), expected);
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
