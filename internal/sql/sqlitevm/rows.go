package sqlitevm

import (
	"cmp"

	"github.com/ncruces/go-sqlite3"
)

// EachRow runs a query from within a function or a virtual table. It defers nothing: after a panic, SQLite must not run again.
func EachRow(c *sqlite3.Conn, query string, args []string, visit func(*sqlite3.Stmt) error) error {
	rows, _, err := c.Prepare(query)
	for i := 0; err == nil && i < len(args); i++ {
		err = rows.BindText(i+1, args[i])
	}
	for err == nil && rows.Step() {
		err = visit(rows)
	}
	if rows != nil {
		err = cmp.Or(err, rows.Err(), rows.Close())
	}
	return err
}
