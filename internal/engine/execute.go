package engine

import (
	"cmp"
	"errors"
	"time"

	"github.com/ncruces/go-sqlite3"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/wal"
)

func (r *run) read(s *statement, with arguments) (rows *call.Rows, f *call.Failure) {
	if f := r.openForRead(); f != nil {
		return nil, f
	}
	f = r.guarded(s, false, func() (err error) {
		rows, err = r.execute(s, with)
		return err
	})
	return rows, f
}

// write runs a statement that may change the database. Outside a transaction it
// gets one of its own, so that it commits the same way alone, keyed or in a group.
func (r *run) write(s *statement, with arguments) (*call.Rows, *call.Failure) {
	if f := r.admitWrite(s); f != nil {
		return nil, f
	}
	if s.verb == "VACUUM" {
		return nil, r.vacuum(s, with)
	}
	implicit := !r.txn.open
	if implicit {
		r.txn = transaction{open: true, implicit: true}
	}
	rows, f := r.change(s, with)
	if !implicit || !r.txn.open || r.fatal != nil {
		return rows, f
	}
	if f == nil || resolvedAsConflict(f) {
		failed := r.commit()
		if failed.GetCode() == codeConstraint { // SQLite does not count a statement whose commit fails
			r.changes, r.totalChanges = 0, r.totalChanges-r.changes
		}
		f = cmp.Or(failed, f)
	}
	if r.txn.open && r.fatal == nil {
		r.rollback()
	}
	return rows, f
}

// resolvedAsConflict is true of the failures that a conflict clause governs.
// SQLite has then undone the statement itself, or under FAIL has left the rows
// that are meant to stay. After any other failure, a STRICT column's too, it
// may leave half a statement for the transaction's rollback to undo.
func resolvedAsConflict(f *call.Failure) bool {
	switch sqlite3.ExtendedErrorCode(f.GetExtendedCode()) {
	case sqlite3.CONSTRAINT_CHECK, sqlite3.CONSTRAINT_NOTNULL, sqlite3.CONSTRAINT_UNIQUE,
		sqlite3.CONSTRAINT_PRIMARYKEY, sqlite3.CONSTRAINT_ROWID, sqlite3.CONSTRAINT_TRIGGER,
		sqlite3.CONSTRAINT.ExtendedCode(): // a virtual table's
		return true
	}
	return false
}

// admitWrite takes the writer, unless the statement is refused or writes TEMP objects alone.
func (r *run) admitWrite(s *statement) *call.Failure {
	if f := r.writeRefusal(); f != nil {
		return f
	}
	switch {
	case s.namesKeysTable():
		return forbidden(keysRefusal)
	case r.postponed:
		return r.refuseSecondTransaction()
	case s.verb == "VACUUM" && r.txn.open:
		return sqlError("cannot VACUUM from within a transaction")
	case !r.writing && (s.createsTemp() || r.conn != nil && r.conn.touchedTemp):
		onlyTemp := false
		if _, ok := parseAlterColumn(s); !ok {
			if f := r.inspect(s, func(p *prepared) { onlyTemp = p.touches.writesTemp && !p.touches.writesMain }); f != nil || onlyTemp {
				return f
			}
		}
	}
	return r.takeWriter()
}

func (r *run) writeRefusal() *call.Failure {
	const refusal = "attempt to write a readonly database: "
	switch {
	case r.request.GetReadOnly():
		return call.Fail(call.CodeForbidden, refusal+"the caller's token is read-only")
	case r.txn.readOnly:
		return sqliteFailure(sqlite3.READONLY.ExtendedCode(), refusal+"the transaction is READONLY")
	case r.settings[queryOnly] == "1":
		return sqliteFailure(sqlite3.READONLY.ExtendedCode(), refusal+"PRAGMA query_only is on")
	}
	return nil
}

func (r *run) change(s *statement, with arguments) (rows *call.Rows, f *call.Failure) {
	if f := r.openForRead(); f != nil {
		return nil, f
	}
	c := r.conn
	f = r.guarded(s, true, func() (err error) {
		if r.writing {
			if err := c.limitPages(r.pageLimit(s.verb == "DELETE" || s.verb == "DROP")); err != nil {
				return err
			}
		}
		if s.verb == "CREATE" || s.verb == "ALTER" {
			c.limitDepth(schemaDepth)
		}
		if alter, ok := parseAlterColumn(s); ok {
			return c.alterColumn(alter)
		}
		if rows, err = r.execute(s, with); err == nil && s.verb == "ANALYZE" && r.writing {
			return c.announceSchema() // else other connections plan by the old statistics
		}
		return c.dropWithoutModule(s, err)
	})
	return rows, f
}

// pageLimit leaves some room above the limit for statements that make room:
// a delete may have to write before it frees anything.
func (r *run) pageLimit(makesRoom bool) int64 {
	limit := max(1, r.db.engine.limits.DatabaseBytes/wal.PageSize)
	if makesRoom && r.nearlyFull() {
		return limit + limit/16 + 64
	}
	return limit
}

func (r *run) nearlyFull() bool {
	return int64(r.conn.file.pages)*wal.PageSize > r.db.engine.limits.DatabaseBytes/2
}

func (r *run) vacuum(s *statement, with arguments) *call.Failure {
	if f := r.connect(); f != nil {
		return f
	}
	c := r.conn
	f := r.guarded(s, true, func() error {
		defer c.trust()() // VACUUM attaches a temporary file, and copies every table
		_, err := r.execute(s, with)
		return err
	})
	if f == nil {
		f = r.publish()
	}
	if r.fatal == nil {
		r.rollback()
	}
	return f
}

// guarded runs users' SQL under the limits of time, and deals with its failure.
func (r *run) guarded(s *statement, writes bool, do func() error) *call.Failure {
	c, limits := r.conn, &r.db.engine.limits
	enclosed := c.inTransaction()
	allowed, wholeTransaction := limits.StatementTime, false
	if r.writing {
		left := limits.TransactionTime - time.Since(r.writingSince)
		if s.verb == "VACUUM" || left < allowed {
			allowed, wholeTransaction = left, true
		}
	}
	if r.group != nil {
		allowed = min(allowed, r.group.patience(r))
	}
	err := c.watched(r, allowed, do)
	if err == nil {
		return nil
	}
	if r.fatal != nil {
		return stopped
	}
	interrupted := errors.Is(err, sqlite3.INTERRUPT)
	var f *call.Failure
	switch {
	case interrupted && r.ctx.Err() != nil:
		return r.abort(r.ctx.Err())
	case interrupted && r.group != nil:
		return r.abort(errAlone)
	case interrupted && wholeTransaction:
		f = r.db.engine.transactionTooLong()
	case interrupted:
		f = r.db.engine.overLimit("the statement ran for more than %v (LIMIT_STATEMENT_SECS)", limits.StatementTime)
	default:
		f = r.explain(err)
	}
	// A write that was cut short between two rows has taken effect, and SQLite does not undo it.
	spoilt := interrupted && wholeTransaction || writes && (interrupted || errors.Is(err, errCutShort))
	lost := c.broken || enclosed && !c.inTransaction()
	r.strained = r.strained || spoilt || lost && f.GetCode() != codeConstraint || interrupted || errors.Is(err, sqlite3.FULL)
	if spoilt || lost {
		return r.loseTransaction(f)
	}
	return f
}

func (c *conn) watched(r *run, allowed time.Duration, do func() error) error {
	defer c.watch.disarm()
	c.watch.arm(r.ctx, allowed)
	return c.run(do)
}

// errCutShort marks a statement that was stopped before its last row.
var errCutShort = errors.New("cut short")

// execute runs a statement on the connection, with the stream's counters.
func (r *run) execute(s *statement, with arguments) (*call.Rows, error) {
	c := r.conn
	// What is compiled while keys are deferred lacks RESTRICT, and SQLite does not compile it again afterwards.
	p, err := c.prepare(s, !with.once && r.settings[deferForeignKeys] == "")
	if err != nil {
		return nil, err
	}
	if s.kind == kindRead && s.verb != "EXPLAIN" && !p.ReadOnly() {
		err = forbidden("this statement is not supported")
	} else {
		err = p.bind(with.Statement, r.db.engine.limits.ValueBytes, s.verb == "EXPLAIN")
	}
	if err == nil && p.touches.checks && c.mayUseFullText {
		err = c.refreshFullText()
	}
	if err != nil {
		_ = p.done() // it has not run
		return nil, err
	}
	c.sql.SetLastInsertRowID(r.lastRowid)
	c.vm.SetChanges(r.changes, r.totalChanges)
	rows, err := r.step(s, p, with)
	if c.broken {
		return nil, err
	}
	if failed := p.done(); err == nil {
		err = failed
	}
	r.counters = counters{c.sql.LastInsertRowID(), c.sql.Changes(), c.sql.TotalChanges()}
	if s.changesRows() {
		rows.Affected = uint64(r.changes)
	}
	if s.inserts() {
		rowid := r.lastRowid
		rows.LastInsertRowid = &rowid
	}
	return rows, err
}

func (r *run) step(s *statement, p *prepared, with arguments) (*call.Rows, error) {
	e := r.db.engine
	more := p.Step()
	rows := &call.Rows{Columns: p.currentColumns()}
	// What a write returns may leave only once it is known to have happened.
	streams := r.streams() && s.kind == kindRead
	var collected collector
	for width := len(rows.Columns); more; more = p.Step() {
		if with.GetSkipRows() || p.touches.listsTables && describesKeysTable(p.Stmt, width) {
			continue
		}
		if !collected.add(p.Stmt, width, e.limits.AnswerBytes-r.answerBytes) {
			return rows, errors.Join(errCutShort, e.overLimit("the answer is larger than %g MB (LIMIT_ANSWER_MB): ask for fewer rows, or use a cursor", megabytes(e.limits.AnswerBytes)))
		}
		if streams && r.answerBytes+collected.bytes >= min(cursorChunkBytes, e.limits.AnswerBytes/2) {
			if f := r.emitRows(with.at.step, rows.Columns, collected.values); f != nil {
				return rows, f
			}
			collected = collector{}
		}
	}
	if p.Err() == nil {
		rows.Values = collected.values
		r.answerBytes += collected.bytes
	}
	return rows, p.Err()
}
