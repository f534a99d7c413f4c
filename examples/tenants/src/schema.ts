import { integer, sqliteTable, text } from "drizzle-orm/sqlite-core";

// No table has a tenant column: each tenant has a database of its own.
export const todos = sqliteTable("todos", {
  id: integer().primaryKey({ autoIncrement: true }),
  title: text().notNull(),
  done: integer({ mode: "boolean" }).notNull().default(false),
});
