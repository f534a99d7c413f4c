package covey

import (
	"context"
	"database/sql"
	"time"

	"github.com/coveydb/covey/internal/sql/method"
	"github.com/coveydb/covey/internal/sql/method/txsql"
)

// Tx is a method's transaction. It is for that method's goroutine, until it returns.
// Arguments and scanning are those of database/sql, as with the client's driver.
type Tx struct {
	inner *method.Tx
	sql   *txsql.Tx
}

func newTx(inner *method.Tx) *Tx { return &Tx{inner, txsql.New(inner)} }

func (tx *Tx) close() { tx.sql.Close() }

// Exec runs a statement or, with no arguments, several.
func (tx *Tx) Exec(query string, args ...any) (sql.Result, error) { return tx.sql.Exec(query, args) }

// Query runs a statement to its end, and holds its rows in memory. Others may run while they are read.
func (tx *Tx) Query(query string, args ...any) (*sql.Rows, error) { return tx.sql.Query(query, args) }

// QueryRow is Query for the first row. Its Scan returns any error, or [sql.ErrNoRows].
func (tx *Tx) QueryRow(query string, args ...any) *sql.Row { return tx.sql.QueryRow(query, args) }

// Object is the name of the object that the method runs on.
func (tx *Tx) Object() string { return tx.inner.Object() }

// Now is the node's time, which a test can set.
func (tx *Tx) Now() time.Time { return tx.inner.Now() }

// Context ends when the caller has gone, or the transaction's time is up. Nothing else stops a method that runs no SQL.
func (tx *Tx) Context() context.Context { return tx.inner.Context() }

// Again is [Method.Schedule] for the running method and its object.
func (tx *Tx) Again(at time.Time, argument any) error {
	encoded, err := encode("argument", argument)
	if err != nil {
		return err
	}
	return tx.inner.Again(at, encoded)
}
