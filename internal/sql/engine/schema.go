package engine

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/ncruces/go-sqlite3"

	"github.com/coveydb/covey/internal/sql/sqltext"
)

func (c *conn) resetSchema() error {
	c.knowsSchema, c.hasSchemaFunctions = false, false
	if c.recorder != nil {
		c.recorder.ForgetTables()
	}
	return c.execOnce("PRAGMA writable_schema=RESET")
}

// announceSchema makes every connection read the schema again, after a change
// that SQLite does not count as one.
func (c *conn) announceSchema() error {
	var version int64
	if err := c.query("PRAGMA main.schema_version", nil, func(s *sqlite3.Stmt) { version = s.ColumnInt64(0) }); err != nil {
		return err
	}
	return c.withOption(sqlite3.DBCONFIG_DEFENSIVE, false, func() error {
		return c.execOnce("PRAGMA main.schema_version=" + strconv.FormatInt(version+1, 10))
	})
}

// withOption runs do with an option switched away from its usual value.
func (c *conn) withOption(option sqlite3.DBConfig, value bool, do func() error) error {
	if _, err := c.sql.Config(option, value); err != nil {
		return err
	}
	err := do()
	if !c.broken {
		_, undone := c.sql.Config(option, !value)
		c.broken = undone != nil
	}
	return err
}

// editSchema runs a statement that writes to sqlite_schema itself.
func (c *conn) editSchema(text string) error {
	err := c.withOption(sqlite3.DBCONFIG_DEFENSIVE, false, func() error {
		return c.withOption(sqlite3.DBCONFIG_WRITABLE_SCHEMA, true, func() error { return c.execOnce(text) })
	})
	if err == nil {
		err = c.announceSchema()
	}
	if err == nil {
		err = c.resetSchema()
	}
	return err
}

// atomically makes a change of the schema in several steps as one statement would: wholly or not at all.
func (c *conn) atomically(change func() error) error {
	if err := c.exec("SAVEPOINT schema_change"); err != nil {
		return err
	}
	err := change()
	if err == nil {
		return c.exec("RELEASE schema_change")
	}
	if c.watch.disarm(); !c.broken && c.inTransaction() {
		c.broken = cmp.Or(c.exec("ROLLBACK TO schema_change"), c.exec("RELEASE schema_change"), c.resetSchema()) != nil
	}
	return err
}

// shadowSuffixes name the ordinary tables in which a module keeps its data. Those of
// any other module cannot be told from the user's own, so they are never dropped.
var shadowSuffixes = map[string][]string{
	"fts3":      {"_content", "_segments", "_segdir", "_stat"},
	"fts4":      {"_content", "_segments", "_segdir", "_stat", "_docsize"},
	"fts5":      {"_content", "_data", "_idx", "_config", "_docsize"},
	"rtree":     {"_node", "_parent", "_rowid"},
	"rtree_i32": {"_node", "_parent", "_rowid"},
	"geopoly":   {"_node", "_parent", "_rowid"},
}

// ShadowTables returns the tables that may belong to the virtual table that create defines.
func ShadowTables(table, create string) (shadows []string) {
	l := sqltext.NewLexer(create)
	for t := l.Next(); t.Kind != sqltext.End && !t.Is("USING"); t = l.Next() {
	}
	module := foldName(l.Next().Name())
	suffixes := slices.Clone(shadowSuffixes[module])
	for t := l.Next(); t.Kind != sqltext.End && module != "fts3"; t = l.Next() {
		// With these options, a table of that name is the user's.
		if !l.Accept("=") {
			continue
		}
		option, value := foldName(t.Name()), foldName(l.Peek().Name())
		suffixes = slices.DeleteFunc(suffixes, func(suffix string) bool {
			return suffix == "_content" && option == "content" ||
				suffix == "_docsize" && (option == "matchinfo" || option == "columnsize" && value == "0")
		})
	}
	for _, suffix := range suffixes {
		shadows = append(shadows, table+suffix)
	}
	return shadows
}

// dropLacksModule reports whether SQLite refused a DROP because only a virtual
// table's module can drop it, and the module is not here.
func dropLacksModule(s *statement, err error) bool {
	l := s.words
	return s.verb == "DROP" && l.Accept("DROP") && l.Accept("TABLE") &&
		errors.Is(err, sqlite3.ERROR) && strings.HasPrefix(messageOf(err, sqlite3.ERROR.ExtendedCode()), "no such module: ")
}

// dropWithoutModule carries out a DROP TABLE that failed for want of a module,
// as on an imported FTS4 table. It returns any other outcome as it is.
func (c *conn) dropWithoutModule(s *statement, outcome error) error {
	if !dropLacksModule(s, outcome) {
		return outcome
	}
	text, rest, _ := sqltext.Cut(s.text)
	if hasStatement(rest) {
		return manyStatements()
	}
	// SQLite has parsed the statement, so the table's name is its last.
	var table, create string
	l := sqltext.NewLexer(text)
	for t := l.Next(); t.Kind != sqltext.End; t = l.Next() {
		if isName(t) {
			table = t.Name()
		}
	}
	err := c.query("SELECT name, sql FROM main.sqlite_schema WHERE type = 'table' AND name = ? COLLATE NOCASE AND sql LIKE 'CREATE VIRTUAL %'",
		func(s *sqlite3.Stmt) error { return s.BindText(1, table) },
		func(s *sqlite3.Stmt) { table, create = s.ColumnText(0), s.ColumnText(1) })
	if err != nil || create == "" {
		return cmp.Or(err, outcome)
	}
	return c.atomically(func() error {
		for _, shadow := range ShadowTables(table, create) {
			if err := c.execOnce("DROP TABLE IF EXISTS main." + sqltext.QuoteName(shadow)); err != nil {
				return err
			}
		}
		return c.editSchema("DELETE FROM main.sqlite_schema WHERE type = 'table' AND name = " + sqlite3.Quote(table))
	})
}
