package txsql

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"io"
	"sync"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/sql/govalue"
)

const idleConnections = 256

var pool = sync.OnceValue(func() *sql.DB {
	db := sql.OpenDB(handover{})
	db.SetMaxIdleConns(idleConnections)
	return db
})

type resultKey struct{}

// handover is a connector, a driver and a connection, whose every query gives the result that its context has.
type handover struct{}

func (h handover) Connect(context.Context) (driver.Conn, error) { return h, nil }
func (h handover) Driver() driver.Driver                        { return h }
func (h handover) Open(string) (driver.Conn, error)             { return h, nil }
func (handover) Prepare(string) (driver.Stmt, error)            { return nil, errors.ErrUnsupported }
func (handover) Begin() (driver.Tx, error)                      { return nil, errors.ErrUnsupported }
func (handover) Close() error                                   { return nil }

func (handover) QueryContext(ctx context.Context, _ string, _ []driver.NamedValue) (driver.Rows, error) {
	r := ctx.Value(resultKey{}).(*result)
	return r, r.err
}

// result is a driver.Rows.
type result struct {
	tx   *Tx
	rows *call.Rows
	err  error
	read int
}

func (r *result) Close() error {
	delete(r.tx.open, r)
	return nil
}

func (r *result) Columns() []string {
	names := make([]string, len(r.rows.GetColumns()))
	for i, column := range r.rows.GetColumns() {
		names[i] = column.GetName()
	}
	return names
}

func (r *result) ColumnTypeDatabaseTypeName(i int) string {
	return govalue.TypeName(r.rows.GetColumns()[i].GetDeclaredType())
}

func (r *result) Next(dest []driver.Value) error {
	values := r.rows.GetValues()[r.read:]
	if len(values) == 0 {
		return io.EOF
	}
	for i := range dest {
		dest[i] = govalue.DecodeAs(r.ColumnTypeDatabaseTypeName(i), values[i])
	}
	r.read += len(dest)
	return nil
}
