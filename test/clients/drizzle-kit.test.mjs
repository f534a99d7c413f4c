// drizzle-kit with dialect "turso", as its users run it.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, relative } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";
import { freshObject, post } from "./cluster.mjs";

const here = import.meta.dirname;

// Returns a function that runs drizzle-kit with one of the schemas in drizzle/.
function project(t, url) {
  const dir = mkdtempSync(join(tmpdir(), "drizzle-kit-"));
  t.after(() => rmSync(dir, { recursive: true, force: true }));
  const kit = async (schema, ...args) => {
    const config = join(dir, "drizzle.config.json");
    // drizzle-kit cannot take an absolute "out".
    writeFileSync(config, JSON.stringify({ dialect: "turso", schema: `drizzle/${schema}.mjs`, out: relative(here, dir), dbCredentials: { url } }));
    const { stdout, stderr } = await promisify(execFile)("node_modules/.bin/drizzle-kit", [...args, "--config", config], { cwd: here, timeout: 60_000 });
    return stdout + stderr;
  };
  return { kit, dir };
}

async function seed(url) {
  await post(url, "INSERT INTO teams VALUES (1, 'red')");
  await post(url, "INSERT INTO players VALUES (1, 'ann', '5', 1)");
}

async function assertMigrated(url) {
  await post(url, "INSERT INTO players (id) VALUES (2)");
  assert.deepEqual((await post(url, "SELECT * FROM players")).rows, [[1, "ann", "5", 1, 1], [2, "anon", null, null, 1]]);
  assert.deepEqual((await post(url, "SELECT name FROM pragma_index_list('players')")).rows, [["by_name"]]);
  assert.deepEqual((await post(url, "PRAGMA integrity_check")).rows, [["ok"]]);
}

test("drizzle-kit push, through the owner", async (t) => {
  const { owner: url } = await freshObject();
  const { kit } = project(t, url);
  await kit("before", "push");
  await seed(url);
  // The table that holds idempotency keys must not look like one of the user's.
  const keyed = await fetch(`${url}sql`, { method: "POST", headers: { "Idempotency-Key": "k" }, body: `{"sql": "UPDATE teams SET name = 'blue'"}` });
  assert.equal(keyed.status, 200, await keyed.text());
  const output = await kit("after", "push", "--verbose");
  assert.match(output, /ALTER COLUMN/);
  assert.doesNotMatch(output, /DROP TABLE/);
  await assertMigrated(url);
  assert.match(await kit("after", "push"), /No changes detected/);
});

test("drizzle-kit migrate, through another node", async (t) => {
  const { other: url } = await freshObject();
  const { kit, dir } = project(t, url);
  await kit("before", "generate", "--name", "create");
  await kit("before", "migrate");
  await seed(url);
  await kit("after", "generate", "--name", "alter");
  assert.match(readFileSync(join(dir, "0001_alter.sql"), "utf8"), /ALTER COLUMN/);
  await kit("after", "migrate");
  await assertMigrated(url);
  assert.deepEqual((await post(url, "SELECT count(*) FROM __drizzle_migrations")).rows, [[2]]);
});
