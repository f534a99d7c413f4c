package client

import (
	"database/sql"
	"database/sql/driver"
	"io"
	"reflect"
	"strings"

	"github.com/coveydb/covey/internal/sql/govalue"
)

type sqlRows struct {
	rows *Rows
	// types are the declared ones, in upper case and with no size.
	types []string
}

func newSQLRows(rows *Rows) *sqlRows {
	types := make([]string, len(rows.columns))
	for i, column := range rows.columns {
		types[i] = govalue.TypeName(column.DeclaredType)
	}
	return &sqlRows{rows, types}
}

func (r *sqlRows) Close() error { return r.rows.Close() }

func (r *sqlRows) Columns() []string {
	names := make([]string, len(r.types))
	for i, column := range r.rows.columns {
		names[i] = column.Name
	}
	return names
}

func (r *sqlRows) Next(dest []driver.Value) error {
	if !r.rows.Next() {
		if err := r.rows.Err(); err != nil {
			return err
		}
		return io.EOF
	}
	for i, value := range r.rows.row {
		dest[i] = govalue.DecodeAs(r.types[i], value)
	}
	return nil
}

func (r *sqlRows) ColumnTypeDatabaseTypeName(i int) string { return r.types[i] }

// ColumnTypeScanType follows SQLite's rules for a column's affinity.
func (r *sqlRows) ColumnTypeScanType(i int) reflect.Type {
	has := func(part string) bool { return strings.Contains(r.types[i], part) }
	switch {
	case govalue.IsTime(r.types[i]):
		return reflect.TypeFor[sql.NullTime]()
	case has("BOOL"):
		return reflect.TypeFor[sql.NullBool]()
	case has("INT"):
		return reflect.TypeFor[sql.NullInt64]()
	case has("CHAR"), has("CLOB"), has("TEXT"):
		return reflect.TypeFor[sql.NullString]()
	case has("BLOB"):
		return reflect.TypeFor[[]byte]()
	case has("REAL"), has("FLOA"), has("DOUBLE"):
		return reflect.TypeFor[sql.NullFloat64]()
	}
	return reflect.TypeFor[any]()
}
