package dbfile

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/ncruces/go-sqlite3"

	"github.com/coveydb/covey/internal/sql/sqltext"
)

// SQLite loads a schema without looking up what it calls, so each object is put to
// the test by compiling a statement that uses it. No probe changes the database.

// probeName is in the range that belongs to Covey, so no object of a user's has it.
const probeName = "libsql_covey_probe"

// blame makes a lack of an error that is about SQL. Any other error, such as damage, is returned.
func blame(o object, err error, blocks bool) ([]lack, error) {
	if !errors.Is(err, sqlite3.ERROR) {
		return nil, err
	}
	return []lack{{object: o, cause: sqliteText(err), blocks: blocks}}, nil
}

func (s *sandbox) probe(o object) ([]lack, error) {
	switch o.kind {
	case kindTable:
		return s.probeTable(o)
	case kindIndex:
		return blame(o, s.compile("CREATE INDEX "+probeName+" "+o.body), true)
	case kindVirtual:
		return s.probeVirtual(o)
	case kindView:
		if err := s.compile("CREATE TEMP VIEW " + probeName + " " + o.body); err != nil {
			return blame(o, err, true)
		}
		return blame(o, s.compileQuery("SELECT * FROM "+o.qualified()), false)
	}
	return s.probeTrigger(o)
}

func (s *sandbox) probeTable(o object) (lacks []lack, err error) {
	if strings.HasPrefix(strings.ToLower(o.name), "sqlite_") {
		return nil, nil
	}
	// It keeps its name, which a CHECK may use.
	if err := s.compile("CREATE TEMP TABLE " + sqltext.QuoteName(o.name) + " " + o.body); err != nil {
		return blame(o, err, true)
	}
	// A COLLATE within an expression is looked up only when a row is written.
	if err := s.compileAlone(o); err != nil {
		return blame(o, err, true)
	}
	columns, err := s.columns(o.name)
	for _, c := range columns {
		if !strings.Contains(c.defaultValue, "(") {
			continue
		}
		// The line break ends a comment.
		if err := s.compile("SELECT (" + c.defaultValue + "\n)"); errors.Is(err, sqlite3.ERROR) {
			lacks = append(lacks, lack{object: o, cause: sqliteText(err), column: c.name})
		} else if err != nil {
			return nil, err
		}
	}
	return lacks, err
}

// compileAlone compiles an INSERT into a copy of a table, which has none of its indexes and triggers.
func (s *sandbox) compileAlone(o object) error {
	// CREATE TABLE ... AS would run a query. SQLite never stores one.
	if words := sqltext.NewLexer(o.body); !words.Peek().Is("(") || !words.Has("COLLATE") {
		return nil
	}
	name := sqltext.QuoteName(o.name)
	columns, err := s.columns(o.name)
	if err == nil {
		err = s.execFirst("CREATE TEMP TABLE " + name + " " + o.body)
	}
	if err != nil {
		return err
	}
	return cmp.Or(s.compile(firing("INSERT", "temp."+name, columns)), s.Exec("DROP TABLE temp."+name))
}

func (s *sandbox) probeVirtual(o object) ([]lack, error) {
	if err := s.compile("SELECT * FROM " + o.qualified()); err != nil {
		// Without its module a table lies inert. With it, integrity_check would trip over it.
		return blame(o, err, needIn(sqliteText(err)).kind != "module")
	}
	if o.usesFTS5() {
		if lacks, err := s.probeTokenizer(o); len(lacks) > 0 || err != nil {
			return lacks, err
		}
	}
	// A table that it takes its content from is looked up only for a row.
	err := s.execFirst("SELECT * FROM " + o.qualified() + " LIMIT 1")
	if errors.Is(err, sqlite3.ERROR) && needIn(sqliteText(err)).kind == "" {
		return nil, nil // a contentless table may refuse a scan, and be sound
	}
	return blame(o, err, false)
}

func (o object) usesFTS5() bool {
	words := sqltext.NewLexer(o.body)
	return o.kind == kindVirtual && words.Accept("USING") && strings.EqualFold(words.Next().Name(), "fts5")
}

func (s *sandbox) probeTokenizer(o object) ([]lack, error) {
	// FTS5 looks for a table's tokenizer when it first needs it, and then does not say that it is missing.
	if err := s.execFirst("CREATE VIRTUAL TABLE temp." + probeName + " " + o.body); err != nil {
		if tokenizer := missingTokenizer(o); tokenizer != "" {
			return []lack{{object: o, cause: "no such tokenizer: " + tokenizer, blocks: true}}, nil
		}
		return blame(o, err, true)
	}
	return nil, s.Exec("DROP TABLE temp." + probeName)
}

// missingTokenizer reads an FTS5 table's tokenize option. porter wraps the tokenizer that follows it.
func missingTokenizer(o object) string {
	l := sqltext.NewLexer(o.body)
	for t := l.Next(); t.Kind != sqltext.End; t = l.Next() {
		if !t.Is("tokenize") || !l.Accept("=") {
			continue
		}
		words := sqltext.NewLexer(l.Next().Name())
		name := words.Next().Name()
		for strings.EqualFold(name, "porter") {
			name = words.Next().Name()
		}
		if !builtInTokenizers[strings.ToLower(name)] {
			return name
		}
	}
	return ""
}

var builtInTokenizers = map[string]bool{"unicode61": true, "ascii": true, "trigram": true}

// event is the kind of statement that fires a trigger.
func (o object) event() string {
	l := sqltext.NewLexer(o.body)
	for t := l.Next(); t.Kind != sqltext.End; t = l.Next() {
		if t.Is("INSERT") || t.Is("UPDATE") || t.Is("DELETE") {
			return strings.ToUpper(t.Text)
		}
	}
	return "statement"
}

// withTriggersApart switches the triggers off, so that probeTrigger blames none for
// another's fault. Empty TEMP ones, which still fire, keep views writable meanwhile.
func (s *sandbox) withTriggersApart(triggers []object, do func() error) error {
	if _, err := s.Config(sqlite3.DBCONFIG_ENABLE_TRIGGER, false); err != nil {
		return err
	}
	var cleanUp strings.Builder
	for i, o := range triggers {
		if !sqltext.NewLexer(o.body).Peek().Is("INSTEAD") {
			continue
		}
		name := fmt.Sprint(probeName, i)
		err := s.Exec(fmt.Sprintf("CREATE TEMP TRIGGER %s INSTEAD OF %s ON %s BEGIN SELECT 1; END", name, o.event(), inMain(o.table)))
		if err != nil && !errors.Is(err, sqlite3.ERROR) {
			return err
		}
		cleanUp.WriteString("DROP TRIGGER IF EXISTS temp." + name + ";")
	}
	if err := do(); err != nil {
		return err
	}
	_, err := s.Config(sqlite3.DBCONFIG_ENABLE_TRIGGER, true)
	return cmp.Or(err, s.Exec(cleanUp.String()))
}

// probeForeignKeys finds keys that did no harm in an application that left them off.
func (s *sandbox) probeForeignKeys(tables []object) (lacks []lack, err error) {
	if err := s.Exec("PRAGMA foreign_keys=ON"); err != nil {
		return nil, err
	}
	for _, o := range tables {
		if !sqltext.NewLexer(o.body).Has("REFERENCES") {
			continue
		}
		columns, err := s.columns(o.name)
		if err == nil {
			err = s.compile(firing("INSERT", o.qualified(), columns))
		}
		if errors.Is(err, sqlite3.ERROR) {
			lacks = append(lacks, lack{object: o, cause: sqliteText(err), foreignKey: true})
		} else if err != nil {
			return nil, err
		}
	}
	return lacks, s.Exec("PRAGMA foreign_keys=OFF")
}

func (s *sandbox) probeTrigger(o object) ([]lack, error) {
	if err := s.execFirst("CREATE TEMP TRIGGER " + probeName + " " + o.body); err != nil {
		return blame(o, err, true)
	}
	columns, err := s.columns(o.table)
	if err == nil {
		err = s.compileQuery(firing(o.event(), inMain(o.table), columns))
	}
	if err := s.Exec("DROP TRIGGER temp." + probeName); err != nil {
		return nil, err
	}
	return blame(o, err, false)
}

// firing returns a statement that names every column, so that it fires any trigger and uses no DEFAULT.
func firing(event, table string, columns []column) string {
	var names []string
	for _, c := range columns {
		if !c.hidden {
			names = append(names, sqltext.QuoteName(c.name))
		}
	}
	list, values := strings.Join(names, ", "), strings.TrimSuffix(strings.Repeat("?, ", len(names)), ", ")
	switch event {
	case "INSERT":
		return fmt.Sprintf("INSERT INTO %s (%s) VALUES (%s)", table, list, values)
	case "UPDATE":
		return fmt.Sprintf("UPDATE %s SET (%s) = (%s)", table, list, values)
	}
	return "DELETE FROM " + table
}
