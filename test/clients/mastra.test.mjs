// Mastra's libSQL stores, with made-up embeddings.
import assert from "node:assert/strict";
import { test } from "node:test";
import { freshObject, post } from "./cluster.mjs";

process.env.MASTRA_TELEMETRY_DISABLED = "1";
const { LibSQLStore, LibSQLVector } = await import("@mastra/libsql");

// After most failures Mastra only warns, and goes another way: a search, for one, reads the whole table.
function forbidWarnings(t, store) {
  const logged = [];
  const note = (...args) => logged.push(args);
  store.__setLogger({ debug() {}, info() {}, warn: note, error: note, trackException: note });
  t.after(() => assert.deepEqual(logged, []));
}

test("Mastra's LibSQLVector", async (t) => {
  const { owner, other: url } = await freshObject();
  const open = () => {
    const store = new LibSQLVector({ id: "vectors", url });
    t.after(() => store.close());
    forbidWarnings(t, store);
    return store;
  };
  const [store, indexName] = [open(), "docs"];
  const ids = async (options, from = store) => (await from.query({ indexName, queryVector: [1, 0, 0], ...options })).map(({ id }) => id);

  await store.createIndex({ indexName, dimension: 3 });
  await store.createIndex({ indexName, dimension: 3 });
  await store.createIndex({ indexName: "spare", dimension: 1536 });
  await store.upsert({
    indexName,
    ids: ["a", "b", "c", "d"],
    vectors: [[1, 0, 0], [4, 3, 0], [3, 4, 0], [0, 0, 1]],
    metadata: [{ year: 1990, tags: ["red"] }, { year: 2000, tags: ["red", "blue"] }, { year: 2010, by: { name: "ann" } }, { year: 2020 }],
  });
  assert.deepEqual(await store.listIndexes(), ["docs", "spare"]);
  assert.deepEqual(await store.describeIndex({ indexName }), { dimension: 3, count: 4, metric: "cosine" });
  assert.deepEqual((await post(owner, "SELECT id FROM vector_top_k('docs_vector_idx', '[0,1,0]', 2)")).rows, [[3], [2]]);

  const found = await store.query({ indexName, queryVector: [3, 4, 0], topK: 2, includeVector: true });
  assert.deepEqual(found.map((row) => [row.id, row.score.toFixed(5), row.vector, row.metadata.year]), [["c", "1.00000", [3, 4, 0], 2010], ["b", "0.96000", [4, 3, 0], 2000]]);
  assert.deepEqual(await ids({ minScore: 0.7 }), ["a", "b"]);
  for (const [filter, want] of [
    [{ year: { $gte: 2000 } }, ["b", "c"]],
    [{ year: { $in: [1990, 2020] } }, ["a", "d"]],
    [{ $or: [{ year: 2020 }, { "by.name": "ann" }] }, ["c", "d"]],
    [{ tags: { $all: ["red", "blue"] } }, ["b"]],
    [{ year: 1800 }, []],
  ]) {
    assert.deepEqual(await ids({ filter, topK: 2 }), want, JSON.stringify(filter));
  }

  await assert.rejects(store.upsert({ indexName, ids: ["e", "f"], vectors: [[1, 2], [3, 4]] }), /expects 3 dimensions but got 2/);
  await store.upsert({ indexName, ids: ["a"], vectors: [[0, 1, 0.1]], metadata: [{ year: 1991 }] });
  await store.updateVector({ indexName, id: "d", update: { vector: [9, 1, 0], metadata: { year: 2021 } } });
  assert.deepEqual(await ids({ topK: 1 }), ["d"]);
  assert.deepEqual(await ids({ filter: { year: { $in: [1991, 2021] } } }), ["d", "a"]);
  await store.deleteVector({ indexName, id: "d" });
  await store.deleteVectors({ indexName, filter: { year: 2010 } });

  const reopened = open();
  assert.deepEqual(await ids({}, reopened), ["b", "a"]);
  assert.ok(reopened.hasVectorIndex(indexName));
  await store.truncateIndex({ indexName });
  assert.deepEqual(await ids({}), []);
  await store.deleteIndex({ indexName });
  assert.deepEqual(await store.listIndexes(), ["spare"]);
  assert.deepEqual((await post(owner, "SELECT DISTINCT tbl_name FROM sqlite_schema")).rows, [["spare"]]);
});

test("Mastra's LibSQLStore: threads and messages", async (t) => {
  const { owner, other: url } = await freshObject();
  const open = async () => {
    const store = new LibSQLStore({ id: "store", url });
    t.after(() => store.close());
    forbidWarnings(t, store);
    await store.init();
    return store.getStore("memory");
  };
  const at = (minute) => new Date(Date.UTC(2026, 0, 1, 0, minute));
  const content = (text) => ({ format: 2, parts: [{ type: "text", text }] });
  const texts = ({ messages }) => messages.map((message) => message.content.parts[0].text);

  let memory = await open();
  for (const [i, [id, resourceId]] of [["t1", "ann"], ["t2", "ann"], ["t3", "bob"]].entries()) {
    await memory.saveThread({ thread: { id, resourceId, title: id, metadata: { topic: `topic ${i}` }, createdAt: at(i), updatedAt: at(i) } });
  }
  const said = [["t1", "hello"], ["t1", "hi 🐦"], ["t1", "bye"], ["t2", "elsewhere"]];
  await memory.saveMessages({ messages: said.map(([threadId, text], i) => ({ id: `m${i}`, threadId, resourceId: "ann", role: i % 2 ? "assistant" : "user", content: content(text), createdAt: at(i) })) });
  await memory.updateThread({ id: "t1", title: "Greetings", metadata: { starred: true } });

  // A second start finds its tables there.
  memory = await open();
  const { title, metadata, createdAt } = await memory.getThreadById({ threadId: "t1" });
  assert.deepEqual([title, metadata, createdAt], ["Greetings", { topic: "topic 0", starred: true }, at(0)]);
  const threads = async (filter) => (await memory.listThreads({ filter })).threads.map(({ id }) => id);
  assert.deepEqual(await threads({ resourceId: "ann" }), ["t2", "t1"]);
  assert.deepEqual(await threads({ metadata: { topic: "topic 2" } }), ["t3"]);
  const page = await memory.listMessages({ threadId: "t1", perPage: 2 });
  assert.deepEqual([texts(page), page.total, page.hasMore], [["hello", "hi 🐦"], 3, true]);

  await memory.updateMessages({ messages: [{ id: "m0", content: content("good day") }] });
  await memory.deleteMessages(["m1"]);
  assert.deepEqual(texts(await memory.listMessages({ threadId: "t1" })), ["good day", "bye"]);
  await memory.deleteThread({ threadId: "t1" });
  assert.equal(await memory.getThreadById({ threadId: "t1" }), null);
  assert.deepEqual((await post(owner, "SELECT id FROM mastra_messages")).rows, [["m3"]]);
});
