// Package txsql gives a method's statements the rows and the conversions of database/sql.
//
// A statement has run to its end before database/sql sees it. What that is given is a
// driver that only hands over the result, so it is shared by all transactions, and never fails.
package txsql

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/sql/govalue"
	"github.com/coveydb/covey/internal/sql/sqltext"
)

// Runner is a method's transaction.
type Runner interface {
	Run(*call.Statement) (*call.Rows, error)
}

// Tx runs statements.
type Tx struct {
	runner Runner
	// open has the rows that may not have been closed, each of which holds a connection of the pool.
	open map[*result]func()
}

// New returns a Tx, which must be closed.
func New(runner Runner) *Tx { return &Tx{runner: runner} }

// Close closes the rows that are still open.
func (tx *Tx) Close() {
	for _, closeRows := range tx.open {
		closeRows()
	}
}

// Exec takes a script if there are no arguments.
func (tx *Tx) Exec(query string, args []any) (sql.Result, error) {
	statements := []string{query}
	if len(args) == 0 {
		statements = sqltext.Split(query)
	}
	var last govalue.Result
	for i, text := range statements {
		var err error
		if last.Rows, err = tx.run(text, args, true); err != nil && len(statements) > 1 {
			return nil, fmt.Errorf("statement %d: %w", i+1, err)
		} else if err != nil {
			return nil, err
		}
	}
	return last, nil
}

// Query is that of database/sql.
func (tx *Tx) Query(query string, args []any) (*sql.Rows, error) {
	r := tx.result(query, args)
	rows, err := pool().QueryContext(r.context(), "")
	if err == nil {
		tx.keep(r, func() { rows.Close() })
	}
	return rows, err
}

// QueryRow is that of database/sql.
func (tx *Tx) QueryRow(query string, args []any) *sql.Row {
	r := tx.result(query, args)
	row := pool().QueryRowContext(r.context(), "")
	if row.Err() == nil {
		tx.keep(r, func() { _ = row.Scan() })
	}
	return row
}

func (tx *Tx) result(query string, args []any) *result {
	r := &result{tx: tx}
	r.rows, r.err = tx.run(query, args, false)
	return r
}

func (r *result) context() context.Context {
	return context.WithValue(context.Background(), resultKey{}, r)
}

func (tx *Tx) keep(r *result, closeRows func()) {
	if tx.open == nil {
		tx.open = map[*result]func(){}
	}
	tx.open[r] = closeRows
}

func (tx *Tx) run(query string, args []any, skipRows bool) (rows *call.Rows, err error) {
	s, err := govalue.Statement(query, args)
	if err == nil {
		s.SkipRows = skipRows
		rows, err = tx.runner.Run(s)
	}
	if f, ok := errors.AsType[*call.Failure](err); ok {
		return nil, failure{f}
	}
	return rows, err
}

// Public turns a failure into a *client.Error, as the driver does, and leaves other errors alone.
func Public(err error) error {
	if f, ok := errors.AsType[*call.Failure](err); ok {
		return &client.Error{Code: f.GetCode(), Message: f.GetMessage(), ExtendedCode: int(f.GetExtendedCode())}
	}
	return err
}

// failure is also a *client.Error, so that a method tells errors apart as any other program does.
type failure struct{ *call.Failure }

func (f failure) Error() string { return f.GetMessage() }

func (f failure) Unwrap() []error {
	return []error{f.Failure, Public(f.Failure)}
}
