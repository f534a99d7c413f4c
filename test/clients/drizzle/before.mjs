import { index, integer, sqliteTable, text } from "drizzle-orm/sqlite-core";

export const teams = sqliteTable("teams", { id: integer().primaryKey(), name: text().notNull().unique() });

export const players = sqliteTable("players", {
  id: integer().primaryKey(),
  name: text(),
  score: text(),
  team: integer().references(() => teams.id),
}, (t) => [index("by_name").on(t.name)]);
