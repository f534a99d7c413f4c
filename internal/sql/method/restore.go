package method

import (
	"cmp"

	"github.com/ncruces/go-sqlite3"

	"github.com/coveydb/covey/internal/sql/engine"
	"github.com/coveydb/covey/internal/sql/sqlitevm"
)

// Fate is what became of the calls to other objects that a past state has, and the present has not.
type Fate int

// The fates.
const (
	// Made: only running a call, or an operator, can have removed it.
	Made Fate = iota
	// Pending: the present is a deletion of that very state.
	Pending
	// Unknown: a restore or an import may have removed it.
	Unknown
)

// unseen lists the calls that the present has not been seen to have.
const unseen = "temp.unseen"

// Carry readies a past state to replace the present one (C4). Its calls to itself go back with their effects. Those
// to other objects do not, nor does what it knows of theirs. It may be repeated with a later present. beforeWrite runs only if there is something to do.
func Carry(object string, past, present *sqlite3.Conn, absent Fate, beforeWrite func() error) error {
	hadCalls, err := hasTable(past, engine.CallsTable)
	hasInbox, err2 := hasTable(present, engine.InboxTable)
	if err := cmp.Or(err, err2); err != nil || !hadCalls && !hasInbox {
		return err
	}
	if err = beforeWrite(); err == nil {
		err = past.Exec("BEGIN")
	}
	if err == nil && hadCalls && absent != Pending {
		err = carryCalls(object, past, present, absent)
	}
	if err == nil && hasInbox {
		err = carryInbox(past, present)
	}
	if err != nil {
		return err
	}
	return past.Exec("COMMIT")
}

func carryCalls(object string, past, present *sqlite3.Conn, absent Fate) error {
	err := past.Exec("CREATE TABLE " + unseen + " (id INTEGER PRIMARY KEY); INSERT INTO " + unseen + " SELECT id FROM " + calls + " WHERE target <> " + sqlite3.Quote(object))
	hasCalls, err2 := hasTable(present, engine.CallsTable)
	if err = cmp.Or(err, err2); err == nil && hasCalls {
		// How far each has got is the present's to say, above all the number of an attempt that may have run.
		err = copyRows(present, "SELECT id, target, method, at, due, failures, error, epoch, attempt FROM "+calls+" WHERE target <> "+sqlite3.Quote(object), past,
			"UPDATE "+calls+" SET due = ?5, failures = ?6, error = ?7, epoch = ?8, attempt = ?9 WHERE (id, target, method, at) = (?1, ?2, ?3, ?4)",
			"DELETE FROM "+unseen+" WHERE id = ?1 AND EXISTS (SELECT 1 FROM "+calls+" WHERE (id, target, method, at) = (?1, ?2, ?3, ?4))")
	}
	if err != nil {
		return err
	}
	if absent == Made {
		return past.Exec("DELETE FROM " + calls + " WHERE id IN " + unseen)
	}
	return past.Exec("UPDATE " + calls + " SET due = NULL, epoch = NULL, attempt = NULL, error = '" + mayHaveBeenMade + "' WHERE id IN " + unseen)
}

func carryInbox(past, present *sqlite3.Conn) error {
	had, err := hasTable(past, engine.InboxTable)
	if err == nil && !had {
		err = past.Exec(engine.HiddenSchema(engine.InboxTable))
	}
	if err != nil {
		return err
	}
	return copyRows(present, "SELECT * FROM "+inbox, past, "REPLACE INTO "+inbox+" VALUES (?, ?, ?, ?, ?)")
}

// copyRows runs some statements for each row of a query, whose values are integers, text or NULL.
func copyRows(from *sqlite3.Conn, query string, to *sqlite3.Conn, writes ...string) error {
	var prepared []*sqlite3.Stmt
	for _, text := range writes {
		stmt, _, err := to.Prepare(text)
		if err != nil {
			return err
		}
		defer stmt.Close()
		prepared = append(prepared, stmt)
	}
	return sqlitevm.EachRow(from, query, nil, func(row *sqlite3.Stmt) (err error) {
		for _, stmt := range prepared {
			for i := range stmt.BindCount() {
				switch row.ColumnType(i) {
				case sqlite3.INTEGER:
					err = cmp.Or(err, stmt.BindInt64(i+1, row.ColumnInt64(i)))
				case sqlite3.TEXT:
					err = cmp.Or(err, stmt.BindText(i+1, row.ColumnText(i)))
				default:
					err = cmp.Or(err, stmt.BindNull(i+1))
				}
			}
			err = cmp.Or(err, stmt.Exec())
		}
		return err
	})
}

// HasCalls reports whether a database has any.
func HasCalls(c *sqlite3.Conn) (bool, error) {
	if has, err := hasTable(c, engine.CallsTable); !has {
		return false, err
	}
	return hasRow(c, "SELECT 1 FROM "+calls+" LIMIT 1")
}

func hasTable(c *sqlite3.Conn, name string) (bool, error) {
	return hasRow(c, "SELECT 1 FROM main.sqlite_schema WHERE name = ?", name)
}

func hasRow(c *sqlite3.Conn, query string, args ...string) (has bool, err error) {
	err = sqlitevm.EachRow(c, query, args, func(*sqlite3.Stmt) error {
		has = true
		return nil
	})
	return has, err
}
