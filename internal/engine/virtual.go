package engine

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/ncruces/go-sqlite3"

	"github.com/coveydb/covey/internal/sqltext"
)

// shadowSuffixes name the ordinary tables in which a module keeps its data. Those of
// any other module cannot be told from the user's own, so they are never dropped.
var shadowSuffixes = map[string][]string{
	"fts3": {"_content", "_segments", "_segdir", "_stat"},
	"fts4": {"_content", "_segments", "_segdir", "_stat", "_docsize"},
	"fts5": {"_content", "_data", "_idx", "_config", "_docsize"},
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
