// LangChain's LibSQLVectorStore, with made-up embeddings.
import assert from "node:assert/strict";
import { test } from "node:test";
import { createClient } from "@libsql/client";
import { freshObject, post } from "./cluster.mjs";

for (const name of ["LANGSMITH_TRACING", "LANGSMITH_TRACING_V2", "LANGCHAIN_TRACING_V2"]) process.env[name] = "false";
// Any value of this one turns tracing on.
delete process.env.LANGCHAIN_TRACING;
const { LibSQLVectorStore } = await import("@langchain/community/vectorstores/libsql");

// A text's vector counts three words.
const embed = (text) => ["cat", "dog", "fish"].map((word) => text.split(word).length - 1);
const embeddings = { embedQuery: async (text) => embed(text), embedDocuments: async (texts) => texts.map(embed) };

test("LangChain's LibSQLVectorStore", async (t) => {
  const { owner, other: url } = await freshObject();
  const db = createClient({ url });
  t.after(() => db.close());
  // The store looks for an index of this very name.
  await db.executeMultiple(`
    CREATE TABLE docs (id INTEGER PRIMARY KEY AUTOINCREMENT, content TEXT, metadata TEXT, embedding F32_BLOB(3));
    CREATE INDEX idx_docs_embedding ON docs (libsql_vector_idx(embedding));`);
  const store = new LibSQLVectorStore(embeddings, { db, table: "docs", column: "embedding" });
  const search = async (...args) => (await store.similaritySearch(...args)).map(({ pageContent }) => pageContent);

  // The ids are not the places in a result, which the store's join on rowid could mistake for them.
  const documents = ["fish", "dog dog cat", "cat dog", "cat"].map((pageContent, i) => ({ pageContent, metadata: { year: 2000 + i } }));
  assert.deepEqual(await store.addDocuments(documents), ["1", "2", "3", "4"]);
  const scored = await store.similaritySearchWithScore("cat", 2);
  assert.deepEqual(scored.map(([doc, distance]) => [doc.id, doc.pageContent, doc.metadata, distance.toFixed(5)]), [
    ["4", "cat", { year: 2003 }, "0.00000"],
    ["3", "cat dog", { year: 2002 }, "0.29289"],
  ]);
  assert.deepEqual(await search("cat", 3, { year: { operator: "<", value: 2003 } }), ["cat dog", "dog dog cat"]);
  assert.deepEqual(await search("cat", 4, { year: { operator: "IN", value: [2000, 2003] } }), ["cat", "fish"]);
  assert.deepEqual(await search("cat", 4, "content LIKE 'dog%'"), ["dog dog cat"]);
  assert.deepEqual((await store.asRetriever(1).invoke("dog")).map(({ id }) => id), ["2"]);
  await assert.rejects(store.addVectors([[1, 0, 0], [1, 2]], documents), /dimensions are different: 2 != 3/);

  await store.delete({ ids: ["3", "4"] });
  assert.deepEqual(await search("cat", 9), ["dog dog cat", "fish"]);
  assert.deepEqual((await post(owner, "SELECT id, vector_extract(embedding) FROM docs")).rows, [[1, "[0,0,1]"], [2, "[1,2,0]"]]);
  await store.delete({ deleteAll: true });
  assert.deepEqual(await search("cat", 9), []);
});
