package dbfile

import (
	"fmt"
	"strings"

	"github.com/ncruces/go-sqlite3"

	"github.com/coveydb/covey/internal/sql/sqltext"
)

// The kinds of schema object, as a message names them.
const (
	kindTable   = "table"
	kindVirtual = "virtual table"
	kindIndex   = "index"
	kindView    = "view"
	kindTrigger = "trigger"
)

// object is what one CREATE statement defines.
type object struct {
	kind, name string
	// table is what an index or a trigger is on.
	table string
	// create is the whole statement, and body the part after the name.
	create, body string
	unique       bool
}

func quoted(name string) string { return fmt.Sprintf("%q", shorten(name, 100)) }

func (o object) String() string {
	if o.table != "" {
		return fmt.Sprintf("the %s %s on %s", o.kind, quoted(o.name), quoted(o.table))
	}
	return fmt.Sprintf("the %s %s", o.kind, quoted(o.name))
}

// parseCreate reads a statement up to its object's name. Anything but a CREATE has no kind.
func parseCreate(text string) object {
	o, l := object{create: text}, sqltext.NewLexer(text)
	if !l.Accept("CREATE") {
		return o
	}
	o.unique = l.Accept("UNIQUE")
	switch {
	case l.Accept("VIRTUAL") && l.Accept("TABLE"):
		o.kind = kindVirtual
	case l.Accept("TABLE"):
		o.kind = kindTable
	case l.Accept("INDEX"):
		o.kind = kindIndex
	case l.Accept("VIEW"):
		o.kind = kindView
	case l.Accept("TRIGGER"):
		o.kind = kindTrigger
	default:
		return o
	}
	if ahead := l; ahead.Accept("IF") && ahead.Accept("NOT") && ahead.Accept("EXISTS") {
		l = ahead
	}
	name := nextName(&l)
	o.name, o.body = name.Name(), text[name.End():]
	if o.kind == kindIndex || o.kind == kindTrigger {
		for t := l.Next(); t.Kind != sqltext.End && !t.Is("ON"); t = l.Next() {
		}
		o.table = nextName(&l).Name()
	}
	return o
}

// nextName reads a name, and passes over its schema.
func nextName(l *sqltext.Lexer) sqltext.Token {
	name := l.Next()
	if l.Accept(".") {
		return l.Next()
	}
	return name
}

// schema returns the objects of some kinds. A row of sqlite_schema that is no
// CREATE at all is left for SQLite to report as damage.
func (s *sandbox) schema(kinds ...string) (objects []object, err error) {
	err = s.eachRow("SELECT type, name, sql FROM main.sqlite_schema WHERE sql IS NOT NULL", func(row *sqlite3.Stmt) {
		o := parseCreate(row.ColumnText(2))
		for _, kind := range kinds {
			if o.kind == kind && o.schemaType() == row.ColumnText(0) && strings.EqualFold(o.name, row.ColumnText(1)) {
				o.name = row.ColumnText(1)
				objects = append(objects, o)
			}
		}
	})
	return objects, err
}

func (o object) schemaType() string { return strings.TrimPrefix(o.kind, "virtual ") }

// inSchema is the condition that selects the object's row of sqlite_schema.
func (o object) inSchema() string {
	return "type = " + sqlite3.Quote(o.schemaType()) + " AND name = " + sqlite3.Quote(o.name)
}

// qualified is the object's name in SQL.
func (o object) qualified() string { return inMain(o.name) }

func inMain(name string) string { return "main." + sqltext.QuoteName(name) }

// readLeniently loads the schema afresh, without the objects that SQLite cannot
// parse, where it would call the whole file corrupt. sqlite_schema becomes writable.
func (s *sandbox) readLeniently() error {
	if _, err := s.Config(sqlite3.DBCONFIG_DEFENSIVE, false); err != nil {
		return err
	}
	return s.Exec("PRAGMA writable_schema=RESET; PRAGMA writable_schema=ON")
}

func (s *sandbox) redefine(o object, create string) error {
	return s.Exec("UPDATE main.sqlite_schema SET sql = " + sqlite3.Quote(create) + " WHERE " + o.inSchema())
}

type column struct {
	name, defaultValue string
	// hidden is set for a generated column too.
	hidden bool
}

// columns asks the PRAGMA itself: a file may have its own table named pragma_table_xinfo.
func (s *sandbox) columns(table string) (columns []column, err error) {
	err = s.eachRow("PRAGMA main.table_xinfo("+sqltext.QuoteName(table)+")", func(row *sqlite3.Stmt) {
		columns = append(columns, column{name: row.ColumnText(1), defaultValue: row.ColumnText(4), hidden: row.ColumnInt(6) != 0})
	})
	return columns, err
}
