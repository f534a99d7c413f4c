// Needs a cluster at COVEY_URL. Each run uses tenants of its own.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { test } from "node:test";
import { createApp } from "../src/app.ts";
import { Tenants } from "../src/tenants.ts";

const { COVEY_URL, COVEY_TOKEN } = process.env;
assert.ok(COVEY_URL, "set COVEY_URL to a node of a cluster that the test may write to");

async function start(t) {
  const server = createApp(new Tenants(COVEY_URL, COVEY_TOKEN)).listen(0, "127.0.0.1");
  t.after(() => server.close());
  await once(server, "listening");
  return async (method, path, body) => {
    const response = await fetch(`http://127.0.0.1:${server.address().port}/${path}`, { method, body: JSON.stringify(body) });
    return [response.status, await response.json()];
  };
}

test("each tenant has its own to-dos", async (t) => {
  const call = await start(t);
  const [a, b] = [randomUUID(), randomUUID()];
  assert.deepEqual(await call("POST", `${a}/todos`, { title: "'; DROP TABLE todos" }), [201, { id: 1, title: "'; DROP TABLE todos", done: false }]);
  assert.deepEqual(await call("POST", `${b}/todos`, { title: "b" }), [201, { id: 1, title: "b", done: false }]);
  assert.equal((await call("DELETE", `${a}/todos/1`))[0], 200);
  assert.equal((await call("PATCH", `${b}/todos/1`, { done: true }))[0], 200);
  assert.deepEqual(await call("GET", `${a}/todos`), [200, []]);
  assert.deepEqual(await call("GET", `${b}/todos`), [200, [{ id: 1, title: "b", done: true }]]);
});

test("two copies of the app can meet a new tenant at once", async (t) => {
  const apps = [await start(t), await start(t)];
  const path = `${randomUUID()}/todos`;
  await Promise.all(Array.from({ length: 10 }, (_, i) => apps[i % 2]("POST", path, { title: `${i}` })));
  assert.equal((await apps[0]("GET", path))[1].length, 10);
});

test("bad requests are refused", async (t) => {
  const call = await start(t);
  const path = `${randomUUID()}/todos`;
  assert.equal((await call("POST", path, { title: 5 }))[0], 400);
  assert.equal((await call("PATCH", `${path}/9`, { done: true }))[0], 404);
  assert.equal((await call("GET", "No_Such/todos"))[0], 404);
});
