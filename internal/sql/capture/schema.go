package capture

import (
	"cmp"
	"strings"

	"github.com/ncruces/go-sqlite3"

	"github.com/coveydb/covey/internal/sql/sqltext"
)

// definition is what a CREATE, an ALTER or a DROP is about.
type definition struct {
	// kind is as in sqlite_schema.
	kind, name string
}

func definitionOf(sql string) (d definition) {
	l := sqltext.NewLexer(sql)
	for t := l.Next(); t.Kind != sqltext.End && d.kind == ""; t = l.Next() {
		if t.Is("TABLE") || t.Is("INDEX") || t.Is("VIEW") || t.Is("TRIGGER") {
			name := l.Next()
			if name.Is("IF") && (l.Peek().Is("NOT") || l.Peek().Is("EXISTS")) {
				l.Accept("NOT")
				l.Accept("EXISTS")
				name = l.Next()
			}
			if l.Accept(".") {
				name = l.Next()
			}
			d = definition{strings.ToLower(t.Text), name.Name()}
		}
	}
	return d
}

// RenamedTo is the new name that a change gives its table, if it does.
func (c *Change) RenamedTo() string {
	l := sqltext.NewLexer(c.SQL)
	if l.Accept("ALTER") && l.Accept("TABLE") {
		if l.Next(); l.Accept(".") {
			l.Next()
		}
		if l.Accept("RENAME") && l.Accept("TO") {
			return l.Next().Name()
		}
	}
	return ""
}

// Define runs a CREATE, an ALTER or a DROP, and notes it if it has changed the main schema.
func (r *Recorder) Define(verb, sql string, run func() error) error {
	d := definitionOf(sql)
	version, err := r.schemaVersion()
	table, _, err2 := r.lookUp(d)
	if err := cmp.Or(err, err2); err != nil {
		return err
	}
	// A DROP may delete rows of other tables, through their foreign keys.
	r.undo.alteredSchema, r.muted = true, verb != "DROP"
	err = run()
	r.muted = false
	if r.ForgetTables(); err == nil {
		r.err = cmp.Or(r.err, r.noteDefinition(verb, sql, table, d, version))
	}
	return err
}

func (r *Recorder) noteDefinition(verb, sql, table string, d definition, versionBefore int64) error {
	version, err := r.schemaVersion()
	if err != nil || version == versionBefore {
		return err
	}
	if verb == "CREATE" {
		// The stored text, since that of CREATE TABLE AS may depend on arguments, and on the time.
		table, sql, err = r.lookUp(d)
	}
	if err != nil || r.omits(table) {
		return err
	}
	if r.schema(table, sql); verb == "CREATE" && strings.HasPrefix(sql, "CREATE TABLE") {
		return r.noteAllRows(table)
	}
	return nil
}

// noteAllRows is for CREATE TABLE AS, whose rows SQLite shows to no hook.
func (r *Recorder) noteAllRows(name string) error {
	table := r.layoutOf(name)
	if table == nil {
		return nil
	}
	return r.host.Query("SELECT * FROM main."+sqltext.QuoteName(name), nil, func(row *sqlite3.Stmt) error {
		r.after = r.after[:0]
		for _, c := range table.columns {
			r.after = append(r.after, valueOf(row.ColumnValue(c.index), c.real))
		}
		r.row(entryInsert, table, nil, r.after)
		return r.err
	})
}

// NoteStatement notes one that has changed the database's header, and so no table.
func (r *Recorder) NoteStatement(sql string) { r.schema("", sql) }

func (r *Recorder) schemaVersion() (version int64, err error) {
	err = r.host.Query("PRAGMA main.schema_version", nil, func(row *sqlite3.Stmt) error {
		version = row.ColumnInt64(0)
		return nil
	})
	return version, err
}

func (r *Recorder) lookUp(d definition) (table, sql string, err error) {
	const query = "SELECT tbl_name, sql FROM main.sqlite_schema WHERE type = ? AND name = ? COLLATE NOCASE"
	err = r.host.Query(query, []string{d.kind, d.name}, func(row *sqlite3.Stmt) error {
		table, sql = row.ColumnText(0), row.ColumnText(1)
		return nil
	})
	return table, sql, err
}
