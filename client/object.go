package client

import (
	"context"
	"database/sql"
	"hash/crc32"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/sql/govalue"
)

// Object is one database of the cluster. It holds no resources, and is safe for
// concurrent use. Each of its calls stands alone: for a transaction, a PRAGMA or
// a TEMP table that later calls should see, use a [Session].
type Object struct {
	client  *Client
	name    string
	nameErr error
	hash    uint32
}

// Object returns the object with a name. It makes no call: the first statement
// creates the object, or reports that the name is invalid.
func (c *Client) Object(name string) *Object {
	folded, err := call.ObjectName(name)
	return &Object{client: c, name: folded, nameErr: publicError(err), hash: crc32.ChecksumIEEE([]byte(folded))}
}

// Result is all that a statement returned.
type Result struct {
	Columns []Column
	// Rows hold nil, int64, float64, string and []byte.
	Rows [][]any
	// RowsAffected counts what an INSERT, UPDATE or DELETE changed.
	RowsAffected int64
	// LastInsertID is the rowid of an INSERT's last row.
	LastInsertID int64
}

// Column describes a column of a result.
type Column struct {
	Name string
	// Type is as declared in the table, and empty for an expression.
	Type string
}

// Exec runs SQL and returns its whole result. An argument is any value that
// database/sql takes, or a [sql.NamedArg].
//
// With no arguments, the SQL may be a script. As in SQLite, each statement commits
// by itself unless the script has BEGIN and COMMIT, and the first error ends it.
// The result is the last statement's.
func (o *Object) Exec(ctx context.Context, query string, args ...any) (Result, error) {
	s := Session{object: o, single: len(args) > 0 || !isScript(query)}
	defer s.Close()
	result, err := s.Exec(ctx, query, args...)
	if err == nil && s.InTransaction() {
		return Result{}, errLeftOpen()
	}
	return result, err
}

// Query runs one statement. The rows of a SELECT stream in bounded memory, and
// must be read to their end or closed.
func (o *Object) Query(ctx context.Context, query string, args ...any) (*Rows, error) {
	return (&Session{object: o, single: true}).Query(ctx, query, args...)
}

// QueryRow runs one statement for its first row.
func (o *Object) QueryRow(ctx context.Context, query string, args ...any) *Row {
	rows, err := o.Query(ctx, query, args...)
	return &Row{rows, err}
}

// Session returns a new session on the object. It makes no call.
func (o *Object) Session() *Session { return &Session{object: o} }

// DB returns a database/sql handle on the object. Its connections are sessions
// that share the client's sockets. Closing it leaves the client open.
func (o *Object) DB() *sql.DB {
	db := sql.OpenDB(connector{o})
	// An idle session holds no socket, so there is nothing to save by dropping it.
	db.SetMaxIdleConns(64)
	return db
}

func errLeftOpen() error {
	return &Error{Code: CodeBadRequest, Message: "the SQL left a transaction open, so it was rolled back: end it with COMMIT, or use a Session or Transact"}
}

func newResult(rows *call.Rows) Result {
	result := Result{
		Columns:      newColumns(rows.GetColumns()),
		RowsAffected: int64(rows.GetAffected()),
		LastInsertID: rows.GetLastInsertRowid(),
	}
	width := len(result.Columns)
	cells := make([]any, len(rows.GetValues()))
	for i, value := range rows.GetValues() {
		cells[i] = govalue.Decode(value)
	}
	for ; width > 0 && len(cells) >= width; cells = cells[width:] {
		result.Rows = append(result.Rows, cells[:width:width])
	}
	return result
}

func newColumns(columns []*call.Column) []Column {
	if len(columns) == 0 {
		return nil
	}
	converted := make([]Column, len(columns))
	for i, c := range columns {
		converted[i] = Column{Name: c.Name, Type: c.DeclaredType}
	}
	return converted
}
