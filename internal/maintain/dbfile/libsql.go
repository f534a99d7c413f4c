package dbfile

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ncruces/go-sqlite3"

	"github.com/coveydb/covey/internal/sql/sqltext"
)

// withoutRandomRowid returns a table's definition without libSQL's RANDOM ROWID,
// which chooses the rowids of new rows and changes nothing in how they are stored.
func withoutRandomRowid(o object) (create string, found bool) {
	l := sqltext.NewLexer(o.create)
	if o.kind != kindTable || !sqltext.NewLexer(o.body).Peek().Is("(") {
		return "", false
	}
	var last sqltext.Token
	for depth := 0; depth > 0 || !last.Is(")"); {
		switch last = l.Next(); {
		case last.Kind == sqltext.End:
			return "", false
		case last.Is("("):
			depth++
		case last.Is(")"):
			depth--
		}
	}
	var others []string
	for t := l.Next(); t.Kind != sqltext.End && !t.Is(";"); t = l.Next() {
		switch {
		case t.Is("RANDOM") && l.Accept("ROWID"):
			found = true
		case t.Is("WITHOUT"):
			others = append(others, " WITHOUT "+l.Next().Text)
		case !t.Is(","):
			others = append(others, " "+t.Text)
		}
	}
	return o.create[:last.End()] + strings.Join(others, ","), found
}

func randomRowidWarning(o object) string {
	return o.String() + " has libSQL's RANDOM ROWID, which Covey lacks, and is now an ordinary table: a new row gets the rowid after the largest"
}

func (s *sandbox) dropRandomRowid(result *Result) error {
	tables, err := s.schema(kindTable)
	if err != nil {
		return err
	}
	for _, o := range tables {
		if create, found := withoutRandomRowid(o); found {
			if err := s.redefine(o, create); err != nil {
				return err
			}
			result.Warnings = append(result.Warnings, randomRowidWarning(o))
		}
	}
	return s.readLeniently()
}

// settleMisfits deals with rows that break their table's definition, as libSQL's ALTER COLUMN
// leaves them. It is given integrity_check's findings with their counts, and returns warnings.
func (s *sandbox) settleMisfits(misfits map[string]int) (warnings []string, err error) {
	tables, err := s.schema(kindTable)
	if err != nil {
		return nil, err
	}
	for _, finding := range slices.Sorted(maps.Keys(misfits)) {
		what, where, _ := strings.Cut(finding, " in ")
		rows := countRows(misfits[finding])
		if strings.HasPrefix(what, "CHECK") {
			warnings = append(warnings, fmt.Sprintf("the table %s breaks a CHECK constraint in %s, kept as found: correct that with UPDATE", quoted(where), rows))
			continue
		}
		table, column, err := s.findColumn(tables, where)
		if err != nil {
			return nil, err
		}
		subject := "the column " + quoted(column) + " of " + table.String()
		if what == "NULL value" {
			warnings = append(warnings, fmt.Sprintf("%s is NOT NULL, but is NULL in %s, kept as found: give it a value with UPDATE ... WHERE typeof(%s) = 'null', since IS NULL finds none", subject, rows, shorten(sqltext.QuoteName(column), 100)))
			continue
		}
		switch err := s.convert(table, column); {
		case err == nil:
			warnings = append(warnings, fmt.Sprintf("%s had a value of an earlier type in %s, now converted to the column's type", subject, rows))
		case errors.Is(err, sqlite3.CONSTRAINT), errors.Is(err, sqlite3.ERROR):
			warnings = append(warnings, fmt.Sprintf("%s has a value of another type in %s, kept as found because converting fails (%s): correct that with UPDATE", subject, rows, sqliteText(err)))
		default:
			return nil, err
		}
	}
	return warnings, nil
}

func countRows(n int) string {
	if n == 1 {
		return "1 row"
	}
	return fmt.Sprintf("%d rows", n)
}

// findColumn reads TABLE.COLUMN, where either name may have dots of its own.
func (s *sandbox) findColumn(tables []object, dotted string) (object, string, error) {
	for _, table := range tables {
		name, ok := strings.CutPrefix(dotted, table.name+".")
		if !ok {
			continue
		}
		columns, err := s.columns(table.name)
		if err != nil || slices.ContainsFunc(columns, func(c column) bool { return c.name == name }) {
			return table, name, err
		}
	}
	return object{}, "", refuse("the database is corrupt: integrity_check names %s, which is no column", quoted(dotted))
}

// convert stores a column's values again, which gives them its affinity, as Covey's ALTER COLUMN does.
func (s *sandbox) convert(table object, column string) error {
	if _, err := s.Config(sqlite3.DBCONFIG_ENABLE_TRIGGER, false); err != nil {
		return err
	}
	if err := s.Exec("PRAGMA ignore_check_constraints=ON; BEGIN"); err != nil {
		return err
	}
	// Writing a row converts its other columns too, behind the back of their indexes.
	err := s.Exec(fmt.Sprintf("UPDATE OR ABORT %[1]s SET %[2]s = %[2]s WHERE typeof(%[2]s) <> 'null'; REINDEX %[1]s; COMMIT", table.qualified(), sqltext.QuoteName(column)))
	if !s.GetAutocommit() {
		if err := s.Exec("ROLLBACK"); err != nil {
			return err
		}
	}
	return err
}
