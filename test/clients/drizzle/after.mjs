// From before.mjs, drizzle-kit changes the default of "name" with ALTER COLUMN.
import { index, integer, sqliteTable, text } from "drizzle-orm/sqlite-core";

export const teams = sqliteTable("teams", { id: integer().primaryKey(), name: text().notNull().unique() });

export const players = sqliteTable("players", {
  id: integer().primaryKey(),
  name: text().default("anon"),
  score: text(),
  team: integer().references(() => teams.id),
  active: integer().notNull().default(1),
}, (t) => [index("by_name").on(t.name)]);
