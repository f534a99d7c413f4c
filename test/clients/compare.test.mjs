// Runs each case in cases/ on a local file (the oracle), and on fresh objects by
// each transport and route, and compares what the runs observed.
import assert from "node:assert/strict";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import { inspect } from "node:util";
import basic from "./cases/basic.mjs";
import isolation from "./cases/isolation.mjs";
import kysely from "./cases/kysely.mjs";
import sqlite from "./cases/sqlite.mjs";
import { freshObject, overWebSocket, routes } from "./cluster.mjs";
import { observe } from "./observe.mjs";

const MAX_PROBLEMS = 4;

const brief = (value) =>
  inspect(value, { depth: 4, breakLength: Infinity, compact: true, maxArrayLength: 8, maxStringLength: 80 }).slice(0, 240);

// Yields one line for each place where two normalised values differ.
function* differences(want, got, path) {
  const nested = [want, got].every((v) => v !== null && typeof v === "object");
  if (nested && String(Object.keys(want)) === String(Object.keys(got))) {
    for (const key of Object.keys(want)) yield* differences(want[key], got[key], `${path}.${key}`);
  } else if (want !== got) {
    yield `${path}: want ${brief(want)}, got ${brief(got)}`;
  }
}

function* problems(oracle, subject) {
  for (const [i, { label, value }] of subject.log.slice(0, oracle.log.length).entries()) {
    yield* differences(oracle.log[i].value, value, `#${i + 1} [${label.replace(/\s+/g, " ").slice(0, 60)}]`);
  }
  if (subject.crash) yield `stopped after ${subject.log.length} observations: ${subject.crash}`;
  else if (subject.log.length !== oracle.log.length) yield `want ${oracle.log.length} observations, got ${subject.log.length}`;
}

const dir = mkdtempSync(join(tmpdir(), "client-suite-"));
after(() => rmSync(dir, { recursive: true, force: true }));

for (const [index, [name, body]] of [basic, sqlite, isolation, kysely].flatMap(Object.entries).entries()) {
  test(name, async () => {
    const oracle = await observe(body, `file:${join(dir, `${index}.db`)}`);
    assert.equal(oracle.crash, undefined, `the case fails on a local file: ${oracle.crash}`);
    assert.notEqual(oracle.log.length, 0, "the case observes nothing");
    const found = [];
    for (const route of routes) {
      for (const transport of [String, overWebSocket]) {
        const url = transport((await freshObject())[route]);
        const lines = Array.from(problems(oracle, await observe(body, url))).slice(0, MAX_PROBLEMS);
        if (lines.length > 0) found.push(`${url} (${route})`, ...lines.map((line) => `  ${line}`));
      }
    }
    if (found.length > 0) assert.fail(found.join("\n"));
  });
}
