package engine_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

// generator writes schemas and statements that often fail halfway. Values come
// from a range so small that keys collide and parents go missing all the time.
type generator struct {
	*rand.Rand
	// fullText is set if the schema has the virtual tables words and boxes.
	fullText bool
}

// Every table is t0, t1, ..., with the columns id, a and b, and a parent in p.
const generatedTables = 3

func (g generator) oneOf(choices ...string) string { return choices[g.IntN(len(choices))] }

// maybe returns text one time in n.
func (g generator) maybe(n int, text string) string {
	if g.IntN(n) == 0 {
		return text
	}
	return ""
}

func (g generator) list(most int, separator string, item func() string) string {
	items := make([]string, 1+g.IntN(most))
	for i := range items {
		items[i] = item()
	}
	return strings.Join(items, separator)
}

func (g generator) table() string  { return fmt.Sprint("t", g.IntN(generatedTables)) }
func (g generator) column() string { return g.oneOf("id", "a", "b", "p") }
func (g generator) number() string { return fmt.Sprint(1 + g.IntN(9)) }
func (g generator) resolution() string {
	return g.oneOf("ROLLBACK", "ABORT", "FAIL", "FAIL", "IGNORE", "REPLACE")
}
func (g generator) onConflict() string { return g.maybe(2, " ON CONFLICT "+g.resolution()) }

// schema also gives the tables their first rows, some of them orphans.
func (g generator) schema() []string {
	sqls := []string{"PRAGMA foreign_keys = off", "CREATE TABLE log(what ANY, changed INT, last INT) STRICT"}
	for i := range generatedTables {
		sqls = append(sqls, g.createTable(fmt.Sprint("t", i)))
		for range g.IntN(6) {
			sqls = append(sqls, fmt.Sprintf("INSERT OR IGNORE INTO t%d(id, a, b, p) VALUES (%s, %s, %s, %s)", i, g.number(), g.number(), g.number(), g.number()))
		}
	}
	if g.fullText {
		sqls = append(sqls, "CREATE VIRTUAL TABLE words USING fts5(body)", "CREATE VIRTUAL TABLE boxes USING rtree(id, low, high)")
	}
	sqls = append(sqls, "CREATE VIEW v AS SELECT id, a, b, p FROM t0",
		"CREATE TRIGGER through INSTEAD OF INSERT ON v BEGIN INSERT INTO t1(id, a, b, p) VALUES (new.id, new.a, new.b, new.p); END")
	for range g.IntN(5) {
		sqls = append(sqls, g.createTrigger())
	}
	return append(sqls, "PRAGMA foreign_keys = on")
}

func (g generator) createTable(name string) string {
	key, options := "INTEGER PRIMARY KEY"+g.onConflict(), []string{}
	switch g.IntN(5) {
	case 0:
		options = append(options, "WITHOUT ROWID")
	case 1:
		key += " AUTOINCREMENT"
	case 2:
		key = "INT UNIQUE" + g.onConflict()
	}
	if g.IntN(2) == 0 {
		options = append(options, "STRICT")
	}
	constraints := func(column string) string {
		return g.maybe(3, " UNIQUE"+g.onConflict()) + g.maybe(3, " NOT NULL"+g.onConflict()) +
			g.maybe(5, " CHECK ("+column+" <> "+g.number()+")") + g.maybe(3, " DEFAULT "+g.number())
	}
	action := func() string { return g.oneOf("CASCADE", "SET NULL", "SET DEFAULT", "RESTRICT", "NO ACTION") }
	parent := " REFERENCES " + g.table() + "(id)" + g.maybe(3, " ON DELETE "+action()) + g.maybe(3, " ON UPDATE "+action()) +
		g.oneOf("", " DEFERRABLE INITIALLY DEFERRED", " DEFERRABLE INITIALLY DEFERRED")
	generated := ", g INT AS (" + g.oneOf("a + id", "b", "a / 2.0", g.failing("a")) + ")" + g.oneOf(" STORED", " VIRTUAL") +
		g.maybe(3, " UNIQUE") + g.maybe(4, " NOT NULL")
	return fmt.Sprintf("CREATE TABLE IF NOT EXISTS %s(id %s, a INT%s, b %s%s, p INT%s%s) %s", name, key, constraints("a"),
		g.oneOf("TEXT", "REAL", "ANY", "INT"), constraints("b"), g.oneOf("", parent, parent), g.maybe(3, generated), strings.Join(options, ", "))
}

func (g generator) createTrigger() string {
	event, row := g.oneOf("INSERT", "UPDATE", "DELETE"), "new."
	if event == "DELETE" {
		row = "old."
	}
	step := func() string {
		return g.oneOf(
			"INSERT INTO log VALUES ("+row+g.column()+", "+g.oneOf("0", g.counter())+", last_insert_rowid())",
			"INSERT INTO log VALUES ("+g.failing(row+g.column())+", "+g.oneOf("0", row+"b")+", 0)",
			"SELECT RAISE("+g.oneOf("IGNORE", "ABORT, 'no'", "FAIL, 'no'", "ROLLBACK, 'no'")+") WHERE "+row+g.column()+" = "+g.number(),
			"INSERT"+g.orClause()+" INTO "+g.table()+"(id, a, b) VALUES ("+row+g.column()+", "+g.number()+", "+g.value()+")",
			"UPDATE "+g.table()+" SET a = "+g.value()+" WHERE id = "+row+"p",
			"DELETE FROM "+g.table()+" WHERE id = "+row+g.column(),
		) + "; "
	}
	return fmt.Sprintf("CREATE TRIGGER r%s %s %s ON %s%s BEGIN %sEND", g.number(), g.oneOf("BEFORE", "AFTER"), event, g.table(),
		g.maybe(2, " WHEN "+row+g.column()+" > "+g.number()), g.list(3, "", step))
}

// failing is its operand, but for one value, at which a function fails.
func (g generator) failing(operand string) string {
	return fmt.Sprintf(g.oneOf("iif(%[1]s = %[2]s, json('{' || %[1]s), %[1]s)", "iif(%[1]s = %[2]s, abs(%[1]s - %[2]s - 9223372036854775807 - 1), %[1]s)",
		"iif(%[1]s = %[2]s, 'x' REGEXP '(' || %[1]s, %[1]s)"), operand, g.number())
}

// counter stays away from FTS5, whose writes to its own tables SQLite counts whenever they happen to be flushed.
func (g generator) counter() string {
	if g.fullText {
		return "last_insert_rowid()"
	}
	return g.oneOf("changes()", "last_insert_rowid()", "total_changes()")
}

func (g generator) value() string {
	if g.IntN(6) > 0 {
		return g.number()
	}
	return g.oneOf("NULL", "NULL", "NULL", "'text'", "'4'", "2.5", "x'00'", g.failing(g.number()), g.counter()+" % 9")
}

func (g generator) expression() string {
	return g.oneOf(g.value(), g.column(), g.column()+" + 1", g.failing(g.column()), "iif(id = "+g.number()+", "+g.oneOf("'text'", "NULL")+", "+g.column()+")")
}

func (g generator) orClause() string { return g.maybe(2, " OR "+g.resolution()) }

func (g generator) where() string {
	return g.oneOf("", " WHERE "+g.column()+g.oneOf(" = ", " < ", " > ")+g.number(), " WHERE id = "+g.number(), " WHERE "+g.failing(g.column())+" > 2")
}

func (g generator) returning() string {
	return g.maybe(4, " RETURNING "+g.oneOf("*", g.expression(), g.counter()))
}

// change is a statement that may share a commit.
func (g generator) change() string {
	row := func() string { return "(" + g.value() + ", " + g.value() + ", " + g.value() + ", " + g.value() + ")" }
	into := "INSERT" + g.orClause() + " INTO " + g.oneOf(g.table(), g.table(), g.table(), g.table(), "v") + "(id, a, b, p) "
	upsert := g.maybe(5, " ON CONFLICT DO "+g.oneOf("NOTHING", "UPDATE SET a = excluded.b", "UPDATE SET "+g.column()+" = "+g.expression()))
	switch n := g.IntN(12); {
	case g.fullText && n%3 == 0:
		return g.oneOf(
			"INSERT"+g.orClause()+" INTO words(rowid, body) VALUES "+g.list(3, ", ", func() string { return "(" + g.value() + ", 'word')" }),
			"INSERT"+g.orClause()+" INTO boxes VALUES "+g.list(3, ", ", func() string { return "(" + g.value() + ", " + g.number() + ", 7)" }),
			"UPDATE"+g.orClause()+" "+g.oneOf("words SET rowid = rowid + 1", "boxes SET id = id + 1", "boxes SET low = id"),
			"DELETE FROM "+g.oneOf("words", "boxes")+" WHERE "+g.failing("rowid")+" > "+g.number())
	case n < 5:
		return into + "VALUES " + g.list(3, ", ", row) + upsert + g.returning()
	case n < 7:
		return into + "SELECT id + " + g.number() + ", " + g.expression() + ", " + g.expression() + ", p FROM " + g.table() + " WHERE true LIMIT 4" + upsert + g.returning()
	case n < 10:
		return "UPDATE" + g.orClause() + " " + g.table() + " SET " + g.list(2, ", ", func() string { return g.column() + " = " + g.expression() }) + g.where() + g.returning()
	}
	return "DELETE FROM " + g.table() + g.where() + g.returning()
}

func (g generator) query() string {
	return g.oneOf("SELECT "+g.counter()+", "+g.counter(), "SELECT "+g.expression()+", count(*) OVER () FROM "+g.table()+g.where())
}

// lone is a statement for outside a transaction. ANALYZE is not among them: after
// it, two SQLite connections may plan differently, and so order their rows differently.
func (g generator) lone() string {
	if g.IntN(12) > 0 {
		return g.change()
	}
	return g.oneOf(g.createTable(g.table()), g.createTable(g.table()), g.createTable(g.table()), g.createTrigger(), "DROP TRIGGER r"+g.number(),
		g.oneOf("DROP TABLE "+g.table(), "DROP INDEX i", "DROP TABLE copy", "REINDEX"),
		"CREATE UNIQUE INDEX i ON "+g.table()+"("+g.oneOf(g.column(), g.failing("a"))+")",
		"CREATE TABLE copy AS SELECT "+g.failing(g.column())+" AS x FROM "+g.table(),
		"INSERT"+g.orClause()+" INTO "+g.table()+" SELECT * FROM "+g.table(),
		"ALTER TABLE "+g.table()+" ADD COLUMN c "+g.oneOf("INT DEFAULT 'text'", "INT DEFAULT 1 CHECK (c < a)", "INT NOT NULL DEFAULT 0"))
}

// setting is a PRAGMA that stays with the stream.
func (g generator) setting() string {
	return "PRAGMA " + g.oneOf("foreign_keys", "ignore_check_constraints", "reverse_unordered_selects") + " = " + g.oneOf("on", "off")
}

// transaction is the statements from a BEGIN to its end.
func (g generator) transaction() []string {
	begin, end := g.oneOf("BEGIN", "BEGIN IMMEDIATE"), g.oneOf("COMMIT", "COMMIT", "COMMIT", "END", "ROLLBACK")
	step := func() string { return g.oneOf(g.change(), g.change(), g.change(), g.query()) }
	if g.IntN(3) == 0 { // these keep a transaction out of a shared commit
		step = func() string {
			name := g.oneOf("x", "y")
			return g.oneOf(g.lone(), g.change(), g.change(), g.change(), g.query(), "SAVEPOINT "+name, "SAVEPOINT "+name,
				g.oneOf("RELEASE ", "ROLLBACK TO ", "ROLLBACK TO ")+name, "PRAGMA defer_foreign_keys = "+g.oneOf("on", "on", "off"))
		}
		if g.IntN(3) == 0 {
			begin, end = "SAVEPOINT outer", "RELEASE outer"
		}
	}
	sqls := []string{begin}
	for range 1 + g.IntN(6) {
		sqls = append(sqls, step())
	}
	return append(sqls, end)
}
