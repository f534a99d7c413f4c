package engine

import (
	"errors"
	"time"

	"github.com/ncruces/go-sqlite3"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/sql/sqltext"
)

// transaction is the one that the caller sees. SQLite's begins later, when a
// statement needs a connection, and may end later, after a key or a group.
type transaction struct {
	open     bool
	readOnly bool
	// implicit is set for the transaction around one statement.
	implicit bool
	// bySavepoint is set if releasing the first savepoint commits.
	bySavepoint bool
	savepoints  []string
	// begun is zero for an implicit transaction.
	begun time.Time
}

// transactor keeps the caller's transaction and the stream's settings, and
// decides what a failure takes with it.
type transactor struct {
	transaction
	holder    *holder
	outcome   *outcome
	key       *key
	admission *admission

	settings map[string]string
	// readOnlyToken and seesAutocommit are what the request says of its caller.
	readOnlyToken, seesAutocommit bool
	// blocked is Rules.BlockWrites.
	blocked bool
	// keepsWriter holds the writer from one transaction's end to the call's.
	keepsWriter bool
	// rolledBack fails the rest of a transaction that rolled back by itself.
	rolledBack bool
	// postponed is set once the caller's transaction has committed, as far as
	// it can tell, while SQLite's stays open for its key or its group.
	postponed bool
	// strained is set by a failure that another attempt might not meet.
	strained bool
	// madeRoom is set once a statement has run that may free pages.
	madeRoom bool
	// used is the cost of the statements so far.
	used call.Usage
}

func (t *transactor) autocommit() bool { return !t.open && !t.rolledBack }

func (t *transactor) show(state State, sql string) {
	t.admission.show(doing{state, sql, time.Now(), t.begun, t.holder.writing, t.used})
}

func (t *transactor) connect() *call.Failure { return t.holder.connect(t.settings, t.open) }

// takeWriter moves to the head, and there ends the call if its key has been used.
func (t *transactor) takeWriter() *call.Failure {
	if t.holder.writing {
		return nil
	}
	if f := t.holder.takeWriter(); f != nil {
		return f
	}
	return t.key.check(t.settings, t.open)
}

func (t *transactor) writeRefusal() *call.Failure {
	const refusal = "attempt to write a readonly database: "
	switch {
	case t.readOnlyToken:
		return call.Fail(call.CodeForbidden, refusal+"the caller's token is read-only")
	case t.blocked:
		return t.holder.db.writesBlocked()
	case t.readOnly:
		return sqliteFailure(sqlite3.READONLY.ExtendedCode(), refusal+"the transaction is READONLY")
	case t.settings[queryOnly] == "1":
		return sqliteFailure(sqlite3.READONLY.ExtendedCode(), refusal+"PRAGMA query_only is on")
	}
	return nil
}

// control runs a statement that begins or ends a transaction or a savepoint.
// With eager, a transaction that it begins takes the writer at once.
func (t *transactor) control(s *statement, eager bool) *call.Failure {
	switch s.kind {
	case kindBegin:
		return t.begin(s.mode, eager)
	case kindSavepoint:
		return t.savepoint(s, eager)
	case kindRelease, kindRollbackTo:
		return t.leaveSavepoint(s)
	}
	if !t.open {
		return sqlError("cannot %s - no transaction is active", map[kind]string{kindCommit: "commit", kindRollback: "rollback"}[s.kind])
	}
	// Looking for TEMP objects afterwards may read the schema, and so needs a view.
	if t.holder.conn != nil && t.holder.view == nil {
		if f := t.connect(); f != nil {
			return f
		}
	}
	if s.kind == kindCommit {
		return t.commit()
	}
	if t.rollback(); t.outcome.fatal != nil {
		return stopped
	}
	return nil
}

func (t *transactor) begin(mode beginMode, eager bool) *call.Failure {
	if t.open {
		return sqlError("cannot start a transaction within a transaction")
	}
	if t.postponed {
		return t.key.refuseSecondTransaction()
	}
	if mode == beginImmediate || eager {
		switch refusal := t.writeRefusal(); {
		case refusal == nil:
			if f := t.takeWriter(); f != nil {
				return f
			}
		case mode == beginImmediate:
			return refusal
		}
	}
	t.transaction, t.rolledBack = transaction{open: true, readOnly: mode == beginReadOnly, begun: time.Now()}, false
	return nil
}

// beginImplicit opens a transaction around one statement, unless one is open.
func (t *transactor) beginImplicit() bool {
	if !t.open {
		t.transaction = transaction{open: true, implicit: true}
	}
	return t.implicit
}

func (t *transactor) savepoint(s *statement, eager bool) *call.Failure {
	if !t.open {
		if f := t.begin(beginDeferred, eager); f != nil {
			return f
		}
		t.bySavepoint = true
	}
	if f := t.execSavepoint(s, "SAVEPOINT "); f != nil {
		return f
	}
	t.savepoints = append(t.savepoints, foldName(s.name))
	return nil
}

func (t *transactor) leaveSavepoint(s *statement) *call.Failure {
	found, wanted := len(t.savepoints)-1, foldName(s.name)
	for found >= 0 && t.savepoints[found] != wanted {
		found--
	}
	verb, kept := "RELEASE ", found
	switch {
	case found < 0:
		return sqlError("no such savepoint: %s", s.name)
	case s.kind == kindRollbackTo:
		verb, kept = "ROLLBACK TO ", found+1
	case found == 0 && t.bySavepoint:
		return t.control(&statement{kind: kindCommit}, false)
	}
	f := t.execSavepoint(s, verb)
	if f == nil {
		t.savepoints = t.savepoints[:kept]
	}
	return f
}

func (t *transactor) execSavepoint(s *statement, verb string) *call.Failure {
	return t.guarded(s, true, func() error { return t.holder.conn.execOnce(verb + sqltext.QuoteName(s.name)) })
}

// commit ends the caller's transaction. As in SQLite, it stays open after a
// deferred constraint has failed.
func (t *transactor) commit() *call.Failure {
	if !t.holder.inTransaction() {
		t.end()
		return nil
	}
	if (t.readOnlyToken || t.blocked) && t.holder.conn.sql.TxnState("") == sqlite3.TXN_WRITE {
		return t.writeRefusal()
	}
	if f := t.connect(); f != nil {
		return f
	}
	if t.holder.conn.vm.ViolatesDeferred() {
		return sqliteFailure(sqlite3.CONSTRAINT_FOREIGNKEY, "FOREIGN KEY constraint failed")
	}
	if t.holder.writing && (t.key.given() || t.holder.inGroup()) {
		t.postponed = true
	} else if f := t.holder.commit(); f != nil {
		return t.lose(f)
	}
	t.end()
	return nil
}

func (t *transactor) rollback() {
	if t.holder.rollback() {
		t.end()
	} else {
		_ = t.outcome.abort(errAlone)
	}
}

func (t *transactor) end() {
	t.transaction = transaction{}
	t.set(deferForeignKeys, "0")
	t.holder.endTransaction(t.keepsWriter)
}

// concludeKeyed ends the hold on the writer that a keyed request keeps to its end.
func (t *transactor) concludeKeyed() {
	if !t.key.given() || !t.holder.writing || t.open {
		return
	}
	if !t.readOnlyToken && !t.blocked && (t.postponed || !t.strained) {
		t.key.commit(t.settings, t.madeRoom)
	}
	if t.outcome.fatal == nil && !t.holder.inGroup() {
		t.keepsWriter = false
		t.rollback()
	}
}

// guarded runs users' SQL on a ready connection, under the limits of time, and deals with its failure.
func (t *transactor) guarded(s *statement, writes bool, do func() error) *call.Failure {
	if s.kind != kindPragma { // a setting needs no view
		if f := t.connect(); f != nil {
			return f
		}
	}
	c, e := t.holder.conn, t.holder.db.engine
	enclosed := c.inTransaction()
	allowed, held := e.limits.StatementTime, forever
	if t.holder.writing {
		if held = e.limits.TransactionTime - time.Since(t.holder.writingSince); s.verb == "VACUUM" {
			allowed = held
		}
	}
	if t.holder.sharing.follows() {
		allowed = min(allowed, memberTime)
	}
	t.show(StateRunning, s.text)
	c.takePagesRead() // those of the engine's own statements
	ran, err := c.watch.over(t.holder.ctx, allowed, held, do)
	t.used = t.used.Plus(call.Usage{PagesRead: c.takePagesRead(), Run: ran})
	t.show(StateWaiting, s.text)
	if ran >= e.limits.SlowStatement {
		e.slowLog.note(t.holder.db, s.text, ran, err != nil)
	}
	if err == nil {
		return nil
	}
	if t.outcome.fatal != nil {
		return stopped
	}
	interrupted := errors.Is(err, sqlite3.INTERRUPT)
	wholeTransaction := t.holder.writing && time.Since(t.holder.writingSince) >= e.limits.TransactionTime
	var f *call.Failure
	switch {
	case t.holder.ctx.Err() != nil:
		return t.outcome.abort(t.holder.ctx.Err())
	case interrupted && t.holder.inGroup():
		return t.outcome.abort(errAlone)
	case interrupted && c.watch.refusal.Load() != nil:
		f, wholeTransaction = c.watch.refusal.Load(), false
	case interrupted && wholeTransaction:
		f = e.transactionTooLong()
	case interrupted:
		f = e.overLimit("the statement ran for more than %v (LIMIT_STATEMENT_SECS)", e.limits.StatementTime)
	default:
		f = t.holder.explain(err)
	}
	// A write that was cut short between two rows has taken effect, and SQLite does not undo it.
	spoilt := interrupted && wholeTransaction || writes && (interrupted || errors.Is(err, errCutShort))
	lost := c.broken || enclosed && !c.inTransaction()
	t.strained = t.strained || spoilt || lost && f.GetCode() != codeConstraint || interrupted || errors.Is(err, sqlite3.FULL)
	if spoilt || lost {
		return t.lose(f)
	}
	return f
}

// lose deals with a failure that takes SQLite's transaction with it.
func (t *transactor) lose(f *call.Failure) *call.Failure {
	switch {
	case t.outcome.fatal != nil:
		return stopped
	case t.holder.inGroup():
		return t.outcome.abort(errAlone)
	case t.postponed:
		return t.outcome.refuse(f) // the caller's COMMIT has not happened after all
	}
	if t.open && !t.implicit && !t.seesAutocommit {
		t.rolledBack = true
	}
	t.rollback()
	return f
}

// afterRollback answers a caller who believes that its transaction is still
// open. Its next write would otherwise commit on its own.
func (t *transactor) afterRollback(s *statement) *call.Failure {
	t.rolledBack = s.kind != kindCommit && s.kind != kindRollback
	switch s.kind {
	case kindRollback:
		return nil
	case kindCommit:
		return sqlError("cannot commit - the transaction was rolled back by an earlier error")
	}
	return sqliteFailure(sqlite3.ABORT_ROLLBACK, "the transaction was rolled back by an earlier error: end it with ROLLBACK")
}
