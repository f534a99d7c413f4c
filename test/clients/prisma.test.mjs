// Prisma's libSQL adapter, with a client generated from prisma/schema.prisma.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { copyFileSync, mkdtempSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, describe, test } from "node:test";
import { createClient } from "@libsql/client";
import { PrismaLibSql } from "@prisma/adapter-libsql";
import { freshObject, post, routes } from "./cluster.mjs";

const dir = mkdtempSync(join(tmpdir(), "prisma-"));
after(() => rmSync(dir, { recursive: true, force: true }));
symlinkSync(join(import.meta.dirname, "node_modules"), join(dir, "node_modules"));
copyFileSync(join(import.meta.dirname, "prisma/schema.prisma"), join(dir, "schema.prisma"));
execFileSync("node_modules/.bin/prisma", ["generate", "--no-hints"], {
  cwd: dir,
  timeout: 60_000,
  stdio: "pipe",
  // Only migrations run the schema engine, but Prisma downloads one for `generate` too unless it is given a path.
  env: { ...process.env, CHECKPOINT_DISABLE: "1", PRISMA_SCHEMA_ENGINE_BINARY: "/usr/bin/false" },
});
const { PrismaClient } = await import(join(dir, "generated/client.ts"));

const tables = `
  CREATE TABLE Author (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL UNIQUE, credits INTEGER NOT NULL, joined DATETIME NOT NULL);
  CREATE TABLE Post (id INTEGER PRIMARY KEY AUTOINCREMENT, title TEXT NOT NULL, published BOOLEAN NOT NULL, views BIGINT NOT NULL,
    extra JSONB, embedding F32_BLOB(3), authorId INTEGER NOT NULL REFERENCES Author ON DELETE CASCADE);
  CREATE INDEX near ON Post (libsql_vector_idx(embedding));`;

for (const route of routes) {
  describe(`Prisma through the ${route} node`, () => {
    async function open(t) {
      const url = (await freshObject())[route];
      const db = createClient({ url });
      await db.executeMultiple(tables).finally(() => db.close());
      const prisma = new PrismaClient({ adapter: new PrismaLibSql({ url }) });
      t.after(() => prisma.$disconnect());
      return { prisma, stored: async () => (await post(url, "SELECT name, credits FROM Author ORDER BY id")).rows };
    }

    test("create, read, update and delete", async (t) => {
      const { prisma, stored } = await open(t);
      const ann = { id: 1, name: "ann", credits: 0, joined: new Date("2026-01-02T03:04:05.678Z") };
      assert.deepEqual(await prisma.author.create({ data: { name: ann.name, joined: ann.joined } }), ann);
      assert.deepEqual(await prisma.author.createMany({ data: [{ name: "bob", credits: 2 }, { name: "cy", credits: 3 }] }), { count: 2 });
      const data = { title: "🐦", published: true, views: 2n ** 52n + 1n, extra: { tags: ["a", 1] }, authorId: 1 };
      await prisma.post.create({ data });
      assert.deepEqual(await prisma.post.findFirst(), { id: 1, embedding: null, ...data });

      await prisma.author.upsert({ where: { name: "bob" }, create: { name: "bob" }, update: { credits: { increment: 5 } } });
      assert.deepEqual(await prisma.author.updateMany({ where: { credits: { lt: 5 } }, data: { credits: { increment: 1 } } }), { count: 2 });
      assert.deepEqual(await prisma.author.findMany({ select: { name: true }, orderBy: { credits: "desc" }, skip: 1, take: 1 }), [{ name: "cy" }]);
      assert.equal((await prisma.author.aggregate({ _sum: { credits: true } }))._sum.credits, 12);
      await prisma.author.delete({ where: { name: "cy" } });
      await assert.rejects(prisma.author.delete({ where: { name: "cy" } }), { code: "P2025" });
      assert.deepEqual(await stored(), [["ann", 1], ["bob", 7]]);
    });

    test("relations", async (t) => {
      const { prisma } = await open(t);
      await prisma.author.create({ data: { name: "ann", posts: { create: [{ title: "one", published: true }, { title: "two" }] } } });
      await prisma.post.create({ data: { title: "three", author: { connectOrCreate: { where: { name: "bob" }, create: { name: "bob" } } } } });
      const authors = await prisma.author.findMany({ include: { posts: { orderBy: { id: "asc" } } }, orderBy: { id: "asc" } });
      assert.deepEqual(authors.map(({ name, posts }) => [name, posts.map(({ title }) => title)]), [["ann", ["one", "two"]], ["bob", ["three"]]]);
      const publishing = await prisma.author.findMany({ where: { posts: { some: { published: true } } }, select: { name: true, _count: true } });
      assert.deepEqual(publishing, [{ name: "ann", _count: { posts: 2 } }]);
      await assert.rejects(prisma.post.create({ data: { title: "orphan", authorId: 9 } }), /FOREIGN KEY constraint failed/);
      await prisma.author.delete({ where: { name: "ann" } });
      assert.deepEqual(await prisma.post.findMany({ select: { title: true } }), [{ title: "three" }]);
    });

    test("batch and interactive transactions", async (t) => {
      const { prisma, stored } = await open(t);
      const create = (name) => prisma.author.create({ data: { name, credits: 5 } });
      assert.equal((await prisma.$transaction([create("ann"), create("bob"), prisma.author.count()]))[2], 2);
      // The adapter makes P2002 of a number that @libsql/client gives only for a local file.
      await assert.rejects(prisma.$transaction([create("cy"), create("ann")]), { code: "P2039", message: /UNIQUE constraint failed: Author.name/ });

      const transfer = (amount) => prisma.$transaction(async (tx) => {
        const before = await stored();
        await tx.author.update({ where: { name: "bob" }, data: { credits: { increment: amount } } });
        const { credits } = await tx.author.update({ where: { name: "ann" }, data: { credits: { decrement: amount } } });
        assert.deepEqual(await stored(), before);
        if (credits < 0) throw new Error("overdrawn");
        return credits;
      }, { timeout: 60_000 });
      assert.equal(await transfer(3), 2);
      await assert.rejects(transfer(3), /overdrawn/);
      assert.deepEqual(await stored(), [["ann", 2], ["bob", 8]]);
    });

    test("vectors", async (t) => {
      const { prisma } = await open(t);
      const bytes = (...numbers) => new Uint8Array(Float32Array.from(numbers).buffer);
      await prisma.author.create({ data: { name: "ann", posts: { create: [{ title: "far", embedding: bytes(0, 0, 1) }, { title: "near" }, { title: "same", embedding: bytes(1, 0, 0) }] } } });
      assert.equal(await prisma.$executeRaw`UPDATE Post SET embedding = vector(${"[1,3,4]"}) WHERE title = ${"near"}`, 1);
      assert.deepEqual((await prisma.post.findUnique({ where: { id: 2 } })).embedding, bytes(1, 3, 4));
      const query = JSON.stringify([1, 0, 0]);
      const found = await prisma.$queryRaw`
        SELECT title, vector_distance_cos(embedding, ${query}) AS distance FROM vector_top_k('near', ${query}, ${2}) JOIN Post USING (id)`;
      assert.deepEqual(found.map(({ title, distance }) => [title, distance.toFixed(5)]), [["same", "0.00000"], ["near", "0.80388"]]);
    });
  });
}
