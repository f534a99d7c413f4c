package client

import (
	"context"
	"errors"
	"fmt"

	"github.com/coveydb/covey/internal/api/mux/link"
	"github.com/coveydb/covey/internal/api/mux/wire"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/sql/sqltext"
)

// Session is what a connection is to SQLite: it keeps an open transaction,
// PRAGMAs, TEMP objects and last_insert_rowid() from one call to the next. It is
// for one goroutine at a time.
//
// If a transaction ends other than by COMMIT or ROLLBACK, every statement fails
// until one of those two, so that the rest of it cannot commit piece by piece.
type Session struct {
	object *Object
	// single says that the session ends with its first statement.
	single bool
	closed bool

	// baton is the stream's state. fallback is the newest one that needs nothing
	// on any node, to go on from when what is there is lost.
	baton, fallback string
	// pinnedTo is the link over which an open transaction or TEMP objects live.
	pinnedTo *link.Link
	// rows is a pinned stream's running query. Its last reply has the next baton.
	rows *Rows

	// open says that the server has a transaction open, and pinnedTo is held.
	open     bool
	readOnly bool
	// gone is why the transaction that the caller began is no more.
	gone *Error
}

// Exec is like [Object.Exec]. A script may leave a transaction open; if it fails,
// one that it began is rolled back.
func (s *Session) Exec(ctx context.Context, query string, args ...any) (Result, error) {
	rows, err := s.exec(ctx, query, args, false)
	return newResult(rows), err
}

func (s *Session) exec(ctx context.Context, query string, args []any, skipRows bool) (*call.Rows, error) {
	if len(args) == 0 && isScript(query) {
		return s.script(ctx, query, skipRows)
	}
	if first, _, _ := sqltext.Cut(query); first == "" && len(args) == 0 {
		return nil, nil
	}
	stmt, err := newStatement(query, args)
	if err != nil {
		return nil, err
	}
	stmt.SkipRows = skipRows
	return s.execute(ctx, stmt)
}

// script sends statements one by one, because a key covers one transaction.
func (s *Session) script(ctx context.Context, script string, skipRows bool) (rows *call.Rows, err error) {
	inherited := s.InTransaction()
	statements := sqltext.Split(script)
	for i, text := range statements {
		if rows, err = s.exec(ctx, text, nil, skipRows || i < len(statements)-1); err != nil {
			if !inherited {
				s.rollback()
			}
			return nil, fmt.Errorf("statement %d: %w", i+1, err)
		}
		inherited = inherited && s.InTransaction()
	}
	return rows, nil
}

// Query is like [Object.Query]. In a transaction, rows that are still unread when
// the next statement comes are first taken into memory.
func (s *Session) Query(ctx context.Context, query string, args ...any) (*Rows, error) {
	stmt, err := newStatement(query, args)
	if err != nil {
		return nil, err
	}
	if stmt.effect == reads {
		return s.stream(ctx, stmt)
	}
	// A write's answer is stored with its key, so it comes whole.
	whole, err := s.execute(ctx, stmt)
	if err != nil {
		return nil, err
	}
	return &Rows{columns: whole.GetColumns(), values: whole.GetValues()}, nil
}

// QueryRow is like [Object.QueryRow].
func (s *Session) QueryRow(ctx context.Context, query string, args ...any) *Row {
	rows, err := s.Query(ctx, query, args...)
	return &Row{rows, err}
}

// InTransaction reports whether the session is waiting for a COMMIT or a ROLLBACK.
func (s *Session) InTransaction() bool { return s.open || s.gone != nil }

// Close rolls back an open transaction, and drops the session's TEMP objects.
func (s *Session) Close() error {
	if s.rows != nil {
		s.rows.abandon(publicError(errSessionClosed))
	}
	s.unpin()
	s.closed, s.gone = true, nil
	return nil
}

// settle gets the session ready for a statement, or says why none can run.
func (s *Session) settle(ctx context.Context) error {
	if s.closed {
		return publicError(errSessionClosed)
	}
	if s.rows != nil {
		s.rows.receiveRest(ctx, true)
	}
	if s.gone != nil {
		return s.gone
	}
	return ctx.Err()
}

func (s *Session) newExchange(how repeat, ops ...*call.Op) exchange {
	return exchange{
		message: wire.Call{
			Request: &call.Request{Ops: ops, Close: s.single, ReadOnly: s.readOnly, SeesAutocommit: true},
			Baton:   s.baton,
		},
		repeat: how,
		link:   s.pinnedTo,
		bound:  s.open,
	}
}

func (s *Session) repeatFor(e effect) repeat {
	switch {
	case s.open && !s.readOnly && e.mayCommit(), !s.open && e == writes:
		return repeatKeyed
	case s.open:
		return repeatNever
	}
	return repeatFreely
}

func (s *Session) execute(ctx context.Context, stmt statement) (*call.Rows, error) {
	if s.single && stmt.effect.opens() {
		return nil, errLeftOpen()
	}
	wasIn := s.InTransaction()
	var rows *call.Rows
	err := s.settle(ctx)
	if err == nil {
		rows, err = s.roundTrip(ctx, stmt)
	}
	switch {
	case stmt.effect == rollsBack && wasIn && !s.open:
		// However it ended, the caller has what it asked for.
		s.gone, err = nil, nil
	case stmt.effect == commits:
		s.gone = nil
	}
	return rows, err
}

func (s *Session) roundTrip(ctx context.Context, stmt statement) (*call.Rows, error) {
	ops := []*call.Op{{Kind: call.Op_KIND_EXECUTE, Statement: stmt.Statement}}
	watch := s.open || stmt.effect.opens()
	if watch {
		ops = append(ops, &call.Op{Kind: call.Op_KIND_GET_AUTOCOMMIT})
	}
	x := s.newExchange(s.repeatFor(stmt.effect), ops...)
	if err := s.object.send(ctx, &x); err != nil {
		return nil, s.fail(err)
	}
	s.advance(x.link, x.reply)
	results := x.reply.GetResponse().GetResults()
	result := resultAt(results, 0)
	var err error
	if result.Failure != nil {
		err = publicError(result.Failure)
	}
	if watch {
		s.follow(resultAt(results, 1), stmt.effect, err)
	}
	return result.Rows, err
}

func (s *Session) stream(ctx context.Context, stmt statement) (*Rows, error) {
	if err := s.settle(ctx); err != nil {
		return nil, err
	}
	x := s.newExchange(s.repeatFor(reads), &call.Op{Kind: call.Op_KIND_BATCH, Steps: []*call.Step{{Statement: stmt.Statement}}})
	x.message.Cursor = true
	// A read changes nothing that a baton holds, so the old one stays good.
	x.message.Request.Close = s.pinnedTo == nil
	if err := s.object.send(ctx, &x); err != nil {
		return nil, s.fail(err)
	}
	rows := &Rows{ctx: ctx, call: x.call}
	if s.pinnedTo != nil {
		s.rows, rows.session, rows.link = rows, s, x.link
	}
	rows.accept(ctx, x.reply)
	if rows.columns == nil && rows.err != nil {
		return nil, rows.err
	}
	return rows, nil
}

// advance takes the stream's state from a call's last reply.
func (s *Session) advance(via *link.Link, reply *wire.Reply) {
	s.baton = reply.Baton
	next := via
	if !reply.Pinned {
		next = nil
		if reply.Baton == "" {
			s.baton = s.fallback
		}
		s.fallback = s.baton
	}
	if s.open && next != s.pinnedTo {
		// The transaction's hold goes along; follow ends it if nothing is pinned.
		if next == nil {
			return
		}
		next.Hold()
		s.pinnedTo.Release()
	}
	s.pinnedTo = next
}

// follow notes a transaction's start or end, from the server's word on whether
// one is open after a statement.
func (s *Session) follow(state *call.Result, e effect, statementErr error) {
	pinned := s.baton != s.fallback
	if open := state.Failure == nil && !state.Autocommit && pinned; open == s.open {
		return
	} else if open {
		s.pinnedTo.Hold()
		s.open = true
		return
	}
	s.pinnedTo.Release()
	s.open, s.readOnly = false, false
	if !pinned {
		s.pinnedTo = nil
	}
	if statementErr != nil || !e.mayCommit() && e != rollsBack {
		s.gone = aborted(statementErr)
	}
}

// checkOpen finds out whether a query's error rolled the transaction back.
func (s *Session) checkOpen(ctx context.Context, queryErr error) {
	x := s.newExchange(repeatNever, &call.Op{Kind: call.Op_KIND_GET_AUTOCOMMIT})
	if err := s.object.send(ctx, &x); err != nil {
		_ = s.fail(err) // The caller gets the query's error, and this one next.
		return
	}
	s.advance(x.link, x.reply)
	s.follow(resultAt(x.reply.GetResponse().GetResults(), 0), reads, queryErr)
}

// fail handles a call that failed as a whole, and returns the error to show.
// Such a call leaves no baton, so a transaction cannot go on after it.
func (s *Session) fail(err error) error {
	code := ErrorCode(err)
	if !s.open {
		if code == CodeStreamExpired || code == CodeNotFound {
			s.unpin()
		}
		return err
	}
	s.unpin()
	canceled := errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded)
	switch {
	case code == CodeOutcomeUnknown:
		// The COMMIT, or the RELEASE that stood for one, may have ended it.
		s.gone = &Error{Code: CodeOutcomeUnknown, Message: message(err)}
	case (code == CodeStreamExpired || code == CodeUnavailable) && !canceled:
		s.gone = &Error{Code: CodeTransactionLost, Message: "the transaction was lost, and nothing of it was committed: " + message(err)}
		return s.gone
	default:
		s.gone = aborted(err)
	}
	return err
}

// unpin gives up whatever the session has on a node.
func (s *Session) unpin() {
	if s.pinnedTo != nil {
		s.pinnedTo.Discard(s.object.name, s.baton)
		if s.open {
			s.pinnedTo.Release()
		}
	}
	s.baton, s.pinnedTo, s.open, s.readOnly = s.fallback, nil, false, false
}

func aborted(cause error) *Error {
	text := "the transaction was rolled back, and must be ended with ROLLBACK"
	if cause != nil {
		text += ": " + message(cause)
	}
	return &Error{Code: CodeTransactionAborted, Message: text}
}
