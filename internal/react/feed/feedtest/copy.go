// Package feedtest is a consumer of the change feed, for tests: it replays changes into a plain SQLite database.
package feedtest

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ncruces/go-sqlite3"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/sql/sqltext"
)

// Copy is such a database. It refuses a change whose old row is not exactly one that it has.
type Copy struct{ conn *sqlite3.Conn }

// NewCopy takes a connection to a database that is empty, or an export. What triggers and foreign keys did is in the feed, so it turns them off.
func NewCopy(conn *sqlite3.Conn) (*Copy, error) {
	_, err := conn.Config(sqlite3.DBCONFIG_ENABLE_TRIGGER, false)
	return &Copy{conn}, errors.Join(err, conn.Exec("PRAGMA foreign_keys = off; PRAGMA ignore_check_constraints = on"))
}

// Apply makes some changes.
func (c *Copy) Apply(changes []client.Change) error {
	for _, change := range changes {
		if err := c.apply(change); err != nil {
			return fmt.Errorf("%+v: %w", change, err)
		}
	}
	return nil
}

func (c *Copy) apply(change client.Change) error {
	if change.Op == client.OpSchema {
		return c.conn.Exec(change.SQL)
	}
	generated := map[string]bool{}
	err := c.run("SELECT name FROM pragma_table_xinfo(?) WHERE hidden IN (2, 3)", []any{change.Table}, func(s *sqlite3.Stmt) { generated[s.ColumnText(0)] = true })
	if err != nil {
		return err
	}
	var args []any
	var names, values, conditions []string
	for _, name := range slices.Sorted(maps.Keys(change.New)) {
		if !generated[name] {
			args = append(args, change.New[name])
			names, values = append(names, sqltext.QuoteName(name)), append(values, fmt.Sprint("?", len(args)))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(change.Old)) {
		args = append(args, change.Old[name])
		conditions = append(conditions, fmt.Sprintf("%[1]s IS ?%[2]d AND typeof(%[1]s) = typeof(?%[2]d)", sqltext.QuoteName(name), len(args)))
	}
	table, columns, row := sqltext.QuoteName(change.Table), strings.Join(names, ", "), strings.Join(values, ", ")
	where, err := c.oneRow(change.Table, strings.Join(conditions, " AND "))
	if err != nil {
		return err
	}
	statement := map[string]string{
		client.OpInsert: fmt.Sprintf("INSERT OR ABORT INTO %s (%s) VALUES (%s)", table, columns, row),
		client.OpUpdate: fmt.Sprintf("UPDATE OR ABORT %s SET (%s) = (%s) WHERE %s", table, columns, row, where),
		client.OpDelete: fmt.Sprintf("DELETE FROM %s WHERE %s", table, where),
	}[change.Op]
	if err := c.run(statement, args, nil); err != nil || c.conn.Changes() == 1 {
		return err
	}
	return fmt.Errorf("it changed %d rows", c.conn.Changes())
}

// oneRow narrows a condition, since a table with no key may have equal rows.
func (c *Copy) oneRow(table, condition string) (string, error) {
	narrowed := fmt.Sprintf("rowid = (SELECT rowid FROM %s WHERE %s)", sqltext.QuoteName(table), condition)
	err := c.run("SELECT 1 FROM pragma_table_list(?) WHERE wr", []any{table}, func(*sqlite3.Stmt) { narrowed = condition })
	return narrowed, err
}

func (c *Copy) run(text string, args []any, visit func(*sqlite3.Stmt)) error {
	s, _, err := c.conn.Prepare(text)
	if err != nil {
		return err
	}
	for i, arg := range args {
		switch v := arg.(type) {
		case int64:
			err = errors.Join(err, s.BindInt64(i+1, v))
		case float64:
			err = errors.Join(err, s.BindFloat(i+1, v))
		case string:
			err = errors.Join(err, s.BindText(i+1, v))
		case []byte:
			err = errors.Join(err, s.BindBlob(i+1, v))
		}
	}
	for err == nil && s.Step() {
		visit(s)
	}
	return errors.Join(err, s.Close())
}
