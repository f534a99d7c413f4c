package engine

import (
	"cmp"
	"errors"
	"strings"

	"github.com/ncruces/go-sqlite3"

	"github.com/coveydb/covey/internal/sql/sqltext"
)

// alteration is libSQL's ALTER TABLE table ALTER COLUMN column TO definition.
type alteration struct {
	schema, table, column string
	// rest begins with the definition.
	rest string
}

func parseAlterColumn(s *statement) (a alteration, ok bool) {
	l := s.words
	if s.verb != "ALTER" || !l.Accept("ALTER") || !l.Accept("TABLE") {
		return a, false
	}
	if a.schema, a.table = "main", l.Next().Name(); l.Accept(".") {
		a.schema, a.table = a.table, l.Next().Name()
	}
	if !l.Accept("ALTER") {
		return a, false
	}
	l.Accept("COLUMN")
	a.column = l.Next().Name()
	to := l.Next()
	a.rest = s.text[to.End():]
	return a, to.Is("TO")
}

// definition returns the column's new text, which must not reach beyond its column.
func (a alteration) definition() (string, error) {
	l := sqltext.NewLexer(a.rest)
	name := l.Peek()
	if !isName(name) {
		return "", syntaxError(name)
	}
	if foldName(name.Name()) != foldName(a.column) {
		return "", sqlError("ALTER COLUMN cannot rename %s: use RENAME COLUMN", a.column)
	}
	end, stop := endOfColumn(&l)
	if f := expectEnd(a.rest, stop); f != nil {
		return "", f
	}
	return a.rest[name.Offset:end], nil
}

// endOfColumn reads one column's definition. It returns where that ends, and the token after it.
func endOfColumn(l *sqltext.Lexer) (end int, stop sqltext.Token) {
	for depth := 0; ; {
		t := l.Next()
		switch {
		case t.Kind == sqltext.End, t.Kind == sqltext.Unfinished, t.Is(";"), depth == 0 && (t.Is(",") || t.Is(")")):
			return end, t
		case t.Is("("):
			depth++
		case t.Is(")"):
			depth--
		}
		end = t.End()
	}
}

// replaceColumn rewrites the column with the given index in a CREATE TABLE.
func replaceColumn(create string, index int, definition string) string {
	l := sqltext.NewLexer(create)
	for t := l.Next(); t.Kind != sqltext.End && !t.Is("("); t = l.Next() {
	}
	for range index {
		endOfColumn(&l)
	}
	start := l.Peek().Offset
	end, _ := endOfColumn(&l)
	return create[:start] + definition + create[max(start, end):]
}

// columnFacts is what ALTER COLUMN compares before and after.
type columnFacts struct {
	table, create string
	index         int
	declaredType  string
	defaultValue  string
	// layout sums up what decides how rows and automatic indexes are stored.
	layout string
}

const columnFactsQuery = `SELECT t.name, t.sql, c.cid, c.type, ifnull(c.dflt_value, ''), c.hidden,
	(SELECT group_concat(pk || '/' || hidden) FROM pragma_table_xinfo(t.name, 'main')) || ';' ||
	(SELECT ifnull(group_concat(i.name || '/' || x.cid || '/' || x.desc || '/' || upper(x.coll)), '')
		FROM pragma_index_list(t.name, 'main') i, pragma_index_xinfo(i.name, 'main') x WHERE i.origin <> 'c')
	FROM main.sqlite_schema t, pragma_table_xinfo(t.name, 'main') c
	WHERE t.type = 'table' AND t.name = ?1 COLLATE NOCASE AND c.name = ?2 COLLATE NOCASE`

func (c *conn) columnFacts(a alteration) (facts columnFacts, err error) {
	generated := false
	err = c.query(columnFactsQuery,
		func(s *sqlite3.Stmt) error { return errors.Join(s.BindText(1, a.table), s.BindText(2, a.column)) },
		func(s *sqlite3.Stmt) {
			facts = columnFacts{s.ColumnText(0), s.ColumnText(1), s.ColumnInt(2), s.ColumnText(3), s.ColumnText(4), s.ColumnText(6)}
			generated = s.ColumnInt(5) != 0
		})
	switch {
	case err != nil:
	case facts.table == "" || foldName(a.schema) != "main":
		err = sqlError("no such table or column: %s.%s.%s", a.schema, a.table, a.column)
	case generated:
		err = sqlError("ALTER COLUMN cannot change the generated column %s", a.column)
	case !strings.HasPrefix(facts.create, "CREATE TABLE "), strings.HasPrefix(foldName(facts.table), "sqlite_"):
		err = sqlError("table %s may not be altered", facts.table)
	}
	if sqltext.NewLexer(facts.create).Has("AUTOINCREMENT") {
		facts.layout += ";autoincrement"
	}
	return facts, err
}

// alterColumn rewrites the table's text in the schema, as libSQL does. It also
// brings the rows into line, so that integrity_check stays clean.
func (c *conn) alterColumn(a alteration) error {
	definition, err := a.definition()
	if err != nil {
		return err
	}
	if err := cmp.Or(c.loadSchemaFunctions(), c.functions.LoadFor(definition)); err != nil {
		return err
	}
	before, err := c.columnFacts(a)
	if err != nil {
		return err
	}
	return c.atomically(func() error {
		return c.withOption(sqlite3.DBCONFIG_ENABLE_TRIGGER, false, func() error { return c.redefine(a, before, definition) })
	})
}

func (c *conn) redefine(a alteration, before columnFacts, definition string) error {
	create := replaceColumn(before.create, before.index, definition)
	table, column := sqltext.QuoteName(before.table), sqltext.QuoteName(a.column)
	rewrite := "UPDATE OR ABORT main." + table + " SET " + column + " = " + column
	if err := c.compiles("CREATE TEMP" + strings.TrimPrefix(create, "CREATE")); err != nil {
		return err
	}
	// A row from before ADD COLUMN has no value, and reads whatever the default is now.
	if before.defaultValue != "" || sqltext.NewLexer(definition).Has("DEFAULT") {
		if err := c.execOnce(rewrite); err != nil {
			return err
		}
	}
	if err := c.editSchema("UPDATE main.sqlite_schema SET sql = " + sqlite3.Quote(create) + " WHERE type = 'table' AND name = " + sqlite3.Quote(before.table)); err != nil {
		return err
	}
	after, err := c.columnFacts(a)
	if errors.Is(err, sqlite3.CORRUPT) || err == nil && after.layout != before.layout {
		return sqlError("ALTER COLUMN cannot change a PRIMARY KEY, UNIQUE or AUTOINCREMENT, or what they depend on: %s.%s", a.table, a.column)
	}
	if err == nil && (sqltext.NewLexer(before.create).Has("COLLATE") || sqltext.NewLexer(definition).Has("COLLATE")) {
		err = c.execOnce("REINDEX main." + table)
	}
	if err == nil && !strings.EqualFold(before.declaredType, after.declaredType) {
		if err = c.refuseIfVectorIndexed(before.table, a.column); err == nil {
			err = c.execOnce(rewrite)
		}
	}
	if err != nil {
		return err
	}
	return c.checkRows(before.table)
}

func (c *conn) compiles(text string) error {
	defer c.trust()()
	stmt, _, err := c.sql.Prepare(text)
	return cmp.Or(err, stmt.Close())
}

func (c *conn) checkRows(table string) error {
	verdict := "ok"
	err := c.query("SELECT quick_check FROM pragma_quick_check(?, 'main') LIMIT 1",
		func(s *sqlite3.Stmt) error { return s.BindText(1, table) },
		func(s *sqlite3.Stmt) { verdict = s.ColumnText(0) })
	if err == nil && verdict != "ok" {
		return sqliteFailure(sqlite3.CONSTRAINT.ExtendedCode(), "a row does not fit the new definition: "+verdict)
	}
	return err
}
