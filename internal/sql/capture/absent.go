package capture

import (
	"bytes"
	"cmp"
	"errors"
	"strings"

	"github.com/ncruces/go-sqlite3"

	"github.com/coveydb/covey/internal/sql/sqltext"
)

// A row that is older than an ADD COLUMN lacks that column, and reads as its default. INSERT INTO a SELECT * FROM b
// copies such a row as it is, and the hook then gives, in place of the default, the NULL that stands for no column.

// absentValue returns that NULL, which is also every column of a statement that has no row.
func absentValue(conn *sqlite3.Conn) (sqlite3.Value, error) {
	stmt, _, err := conn.Prepare("SELECT 1")
	if err != nil {
		return sqlite3.Value{}, err
	}
	return stmt.ColumnValue(0), stmt.Close()
}

// whenAbsent is what a row that lacks a column reads as.
func (r *Recorder) whenAbsent(table string, c *column) value {
	if c.absent == nil {
		c.absent = new(value)
		err := r.host.Query("PRAGMA main.table_xinfo("+sqltext.QuoteName(table)+")", nil, func(row *sqlite3.Stmt) error {
			if row.ColumnInt(0) != c.index || row.ColumnType(4) == sqlite3.NULL {
				return nil
			}
			declared, fallback := row.ColumnText(2), row.ColumnText(4)
			return r.host.Query("PRAGMA main.table_list("+sqltext.QuoteName(table)+")", nil, func(row *sqlite3.Stmt) (err error) {
				*c.absent, err = readDefault(declared, fallback, row.ColumnBool(5))
				return err
			})
		})
		r.err = cmp.Or(r.err, err)
	}
	return *c.absent
}

// readDefault has SQLite itself read such a row, since affinity treats a default unlike any expression.
func readDefault(declared, fallback string, strict bool) (v value, err error) {
	conn, err := sqlite3.Open(":memory:")
	if err != nil {
		return v, err
	}
	defer func() { err = errors.Join(err, conn.Close()) }()
	if strict && strings.EqualFold(declared, "ANY") {
		declared = ""
	} else if declared != "" {
		declared = sqltext.QuoteName(declared)
	}
	add := "ALTER TABLE t ADD c " + declared + " DEFAULT "
	if err := conn.Exec("CREATE TABLE t(a); INSERT INTO t VALUES (1)"); err != nil {
		return v, err
	}
	// SQLite reports a default without its parentheses, and a bare word may have none.
	if conn.Exec(add+"("+fallback+"\n)") != nil {
		if err := conn.Exec(add + fallback); err != nil {
			return v, err
		}
	}
	stmt, _, err := conn.Prepare("SELECT c FROM t")
	if err != nil {
		return v, err
	}
	if stmt.Step() {
		v = valueOf(stmt.ColumnValue(0), false)
		v.bytes = bytes.Clone(v.bytes)
	}
	return v, stmt.Close()
}
