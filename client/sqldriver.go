package client

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"time"

	"github.com/coveydb/covey/internal/sql/govalue"
)

func init() { sql.Register("covey", sqlDriver{}) }

// sqlDriver never returns driver.ErrBadConn: database/sql would then repeat the
// statement under a new key.
type sqlDriver struct {
	// retryFor tells Transact the setting of the client behind a sql.DB.
	retryFor time.Duration
}

func (sqlDriver) Open(name string) (driver.Conn, error) {
	object, err := openDataSource(name)
	if err != nil {
		return nil, err
	}
	return &sqlConn{session: object.Session(), ownsClient: true}, nil
}

func (sqlDriver) OpenConnector(name string) (driver.Connector, error) {
	object, err := openDataSource(name)
	if err != nil {
		return nil, err
	}
	return owningConnector{connector{object}}, nil
}

type connector struct{ object *Object }

func (c connector) Connect(context.Context) (driver.Conn, error) {
	return &sqlConn{session: c.object.Session()}, nil
}

func (c connector) Driver() driver.Driver { return sqlDriver{c.object.client.retryFor} }

// owningConnector closes its client along with the sql.DB.
type owningConnector struct{ connector }

func (c owningConnector) Close() error { return c.object.client.Close() }

type sqlConn struct {
	session    *Session
	ownsClient bool
}

func (c *sqlConn) Close() error {
	if c.ownsClient {
		defer c.session.object.client.Close()
	}
	return c.session.Close()
}

func (c *sqlConn) Ping(ctx context.Context) error { return c.session.object.client.Ping(ctx) }

// ResetSession and IsValid tell database/sql that the connection outlasts a
// transaction whose context ended.
func (c *sqlConn) ResetSession(context.Context) error { return nil }
func (c *sqlConn) IsValid() bool                      { return true }

func (c *sqlConn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	rows, err := c.session.exec(ctx, query, govalue.Args(args), true)
	if err != nil {
		return nil, translatable(err)
	}
	return govalue.Result{Rows: rows}, nil
}

func (c *sqlConn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	rows, err := c.session.Query(ctx, query, govalue.Args(args)...)
	if err != nil {
		return nil, translatable(err)
	}
	return newSQLRows(rows), nil
}

// Prepare makes no call: the server caches statements by their text.
func (c *sqlConn) Prepare(query string) (driver.Stmt, error) { return sqlStmt{c, query}, nil }

func (c *sqlConn) Begin() (driver.Tx, error) {
	return c.BeginTx(context.Background(), driver.TxOptions{})
}

// BeginTx accepts every isolation level, since SQLite's is as strict as any.
func (c *sqlConn) BeginTx(ctx context.Context, options driver.TxOptions) (driver.Tx, error) {
	if level := sql.IsolationLevel(options.Isolation); level < sql.LevelDefault || level > sql.LevelLinearizable {
		return nil, fmt.Errorf("unknown isolation level %v", level)
	}
	if err := c.session.begin(ctx, options.ReadOnly); err != nil {
		return nil, err
	}
	return sqlTx{ctx, c.session}, nil
}

type sqlTx struct {
	ctx     context.Context
	session *Session
}

func (t sqlTx) Commit() error { return translatable(t.session.commit(t.ctx)) }

func (t sqlTx) Rollback() error {
	t.session.rollback()
	return nil
}

type sqlStmt struct {
	conn  *sqlConn
	query string
}

func (sqlStmt) Close() error  { return nil }
func (sqlStmt) NumInput() int { return -1 }

func (s sqlStmt) ExecContext(ctx context.Context, args []driver.NamedValue) (driver.Result, error) {
	return s.conn.ExecContext(ctx, s.query, args)
}

func (s sqlStmt) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	return s.conn.QueryContext(ctx, s.query, args)
}

func (s sqlStmt) Exec(args []driver.Value) (driver.Result, error) {
	return s.ExecContext(context.Background(), unnamed(args))
}

func (s sqlStmt) Query(args []driver.Value) (driver.Rows, error) {
	return s.QueryContext(context.Background(), unnamed(args))
}

func unnamed(args []driver.Value) []driver.NamedValue {
	named := make([]driver.NamedValue, len(args))
	for i, arg := range args {
		named[i] = driver.NamedValue{Ordinal: i + 1, Value: arg}
	}
	return named
}
