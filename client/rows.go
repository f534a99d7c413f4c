package client

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/coveydb/covey/internal/api/mux/link"
	"github.com/coveydb/covey/internal/api/mux/wire"
	"github.com/coveydb/covey/internal/call"
)

// Rows is a result that is read row by row. It is for one goroutine at a time.
type Rows struct {
	ctx     context.Context
	columns []*call.Column
	// row is the current row, and values has those that have arrived after it.
	row, values []*call.Value
	// err comes after the last of values.
	err error
	// call is nil once the last reply has arrived.
	call *link.Call
	// session is waiting for that reply, over link, if it is not nil.
	session *Session
	link    *link.Link
}

// Columns describes the result's columns.
func (r *Rows) Columns() []Column { return newColumns(r.columns) }

// Next moves to the next row. When it returns false, the rows are closed, and
// [Rows.Err] tells an error from the end.
func (r *Rows) Next() bool {
	for len(r.values) == 0 && r.call != nil {
		r.receive(r.ctx)
	}
	width := len(r.columns)
	if width == 0 || len(r.values) < width {
		r.row, r.values = nil, nil
		return false
	}
	r.row, r.values = r.values[:width], r.values[width:]
	return true
}

// Scan copies the current row, with database/sql's conversions, into pointers to
// any, string, []byte, bool, int, int32, int64, uint64, float64 or time.Time, or
// into a [sql.Scanner]. For NULL and for other types there is [sql.Null].
func (r *Rows) Scan(dest ...any) error {
	if r.row == nil {
		return errors.New("there is no current row to scan: call Next first")
	}
	if len(dest) != len(r.row) {
		return fmt.Errorf("the row has %d columns, and Scan was given %d", len(r.row), len(dest))
	}
	for i, value := range r.row {
		if err := scanValue(dest[i], value); err != nil {
			return fmt.Errorf("column %q: %w", r.columns[i].Name, err)
		}
	}
	return nil
}

// Err returns the error that ended the rows early, if one did.
func (r *Rows) Err() error {
	if len(r.values) > 0 {
		return nil
	}
	return r.err
}

// Close stops the query. In a transaction it lets the query finish, since
// interrupting it would roll the transaction back.
func (r *Rows) Close() error {
	err := r.Err()
	if r.session != nil {
		r.receiveRest(r.ctx, false)
	} else {
		r.abandon(nil)
	}
	r.row, r.values, r.err = nil, nil, err
	return nil
}

func (r *Rows) receiveRest(ctx context.Context, keep bool) {
	for r.call != nil {
		if r.receive(ctx); !keep {
			r.values = nil
		}
	}
}

func (r *Rows) receive(ctx context.Context) {
	if err := ctx.Err(); err != nil {
		r.abandon(err)
		return
	}
	reply, err := r.call.Next(ctx)
	switch {
	case err == nil:
		r.accept(ctx, reply)
	case ctx.Err() != nil:
		r.abandon(ctx.Err())
	default:
		r.abandon(cutShort(err))
	}
}

// cutShort is not retried, because another try would not see the same snapshot.
func cutShort(cause error) error {
	return &Error{Code: CodeUnavailable, Message: "the result was cut short: " + cause.Error()}
}

func (r *Rows) accept(ctx context.Context, reply *wire.Reply) {
	for _, entry := range reply.Entries {
		switch {
		case entry.Kind == call.Entry_KIND_BEGIN:
			r.columns = entry.GetRows().GetColumns()
		case entry.Kind == call.Entry_KIND_ROWS && len(r.values) == 0:
			r.values = entry.GetRows().GetValues()
		case entry.Kind == call.Entry_KIND_ROWS:
			r.values = append(r.values, entry.GetRows().GetValues()...)
		case entry.Failure != nil:
			r.err = publicError(entry.Failure)
		}
	}
	switch {
	case reply.Failure.GetCode() == call.CodeOutcomeUnknown:
		r.abandon(cutShort(reply.Failure))
	case reply.Failure != nil:
		r.abandon(publicError(reply.Failure))
	case reply.Response != nil:
		if s := r.detach(); s != nil {
			s.advance(r.link, reply)
			if s.open && (r.err != nil || !reply.Pinned) {
				s.checkOpen(ctx, r.err)
			}
		}
	}
}

// abandon ends the query without its last reply.
func (r *Rows) abandon(err error) {
	if r.call == nil {
		return
	}
	r.call.Abandon()
	if s := r.detach(); s != nil {
		err = s.fail(err)
	}
	r.err = err
}

func (r *Rows) detach() *Session {
	s := r.session
	if s != nil {
		s.rows = nil
	}
	r.call, r.session = nil, nil
	return s
}

// Row is the first row of a result.
type Row struct {
	rows *Rows
	err  error
}

// Scan is like [Rows.Scan]. It returns the statement's error, if there was one,
// or [sql.ErrNoRows].
func (r *Row) Scan(dest ...any) error {
	if r.err != nil {
		return r.err
	}
	defer r.rows.Close()
	if r.rows.Next() {
		return r.rows.Scan(dest...)
	}
	if err := r.rows.Err(); err != nil {
		return err
	}
	return sql.ErrNoRows
}
