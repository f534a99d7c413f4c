package engine

import (
	"slices"

	"github.com/ncruces/go-sqlite3"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/sqltext"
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
}

func (r *run) control(s *statement, at place) *call.Failure {
	switch s.kind {
	case kindBegin:
		return r.begin(s.mode, at)
	case kindSavepoint:
		return r.savepoint(s, at)
	case kindRelease, kindRollbackTo:
		return r.leaveSavepoint(s)
	}
	if !r.txn.open {
		return sqlError("cannot %s - no transaction is active", map[kind]string{kindCommit: "commit", kindRollback: "rollback"}[s.kind])
	}
	// Looking for TEMP objects afterwards may read the schema, and so needs a view.
	if r.conn != nil && r.view == nil {
		if f := r.openForRead(); f != nil {
			return f
		}
	}
	if s.kind == kindCommit {
		return r.commit()
	}
	if r.rollback(); r.fatal != nil {
		return stopped
	}
	return nil
}

func (r *run) begin(mode beginMode, at place) *call.Failure {
	if r.txn.open {
		return sqlError("cannot start a transaction within a transaction")
	}
	if r.postponed {
		return r.refuseSecondTransaction()
	}
	if mode == beginImmediate || r.plan.eager[at] {
		switch refusal := r.writeRefusal(); {
		case refusal == nil:
			if f := r.takeWriter(); f != nil {
				return f
			}
		case mode == beginImmediate:
			return refusal
		}
	}
	r.txn, r.rolledBack = transaction{open: true, readOnly: mode == beginReadOnly}, false
	return nil
}

func (r *run) savepoint(s *statement, at place) *call.Failure {
	if !r.txn.open {
		if f := r.begin(beginDeferred, at); f != nil {
			return f
		}
		r.txn.bySavepoint = true
	}
	if f := r.execSavepoint(s, "SAVEPOINT "); f != nil {
		return f
	}
	r.txn.savepoints = append(r.txn.savepoints, foldName(s.name))
	return nil
}

// foldName copies a name in the lower case of ASCII, which is how SQLite compares names.
func foldName(name string) string {
	folded := []byte(name)
	for i, c := range folded {
		if 'A' <= c && c <= 'Z' {
			folded[i] += 'a' - 'A'
		}
	}
	return string(folded)
}

func (r *run) leaveSavepoint(s *statement) *call.Failure {
	found, wanted := -1, foldName(s.name)
	for i, name := range slices.Backward(r.txn.savepoints) {
		if name == wanted {
			found = i
			break
		}
	}
	verb, kept := "RELEASE ", found
	switch {
	case found < 0:
		return sqlError("no such savepoint: %s", s.name)
	case s.kind == kindRollbackTo:
		verb, kept = "ROLLBACK TO ", found+1
	case found == 0 && r.txn.bySavepoint:
		return r.control(&statement{kind: kindCommit}, place{})
	}
	f := r.execSavepoint(s, verb)
	if f == nil {
		r.txn.savepoints = r.txn.savepoints[:kept]
	}
	return f
}

func (r *run) execSavepoint(s *statement, verb string) *call.Failure {
	if f := r.openForRead(); f != nil {
		return f
	}
	return r.guarded(s, true, func() error { return r.conn.execOnce(verb + sqltext.QuoteName(s.name)) })
}

// commit ends the caller's transaction. As in SQLite, it stays open after a
// deferred constraint has failed.
func (r *run) commit() *call.Failure {
	if r.conn == nil || !r.conn.inTransaction() {
		r.endTransaction()
		return nil
	}
	if r.request.GetReadOnly() && r.conn.sql.TxnState("") == sqlite3.TXN_WRITE {
		return r.writeRefusal()
	}
	if f := r.connect(); f != nil {
		return f
	}
	if r.conn.vm.ViolatesDeferred() {
		return sqliteFailure(sqlite3.CONSTRAINT_FOREIGNKEY, "FOREIGN KEY constraint failed")
	}
	if r.writing && (r.keyed || r.group != nil) {
		r.postponed = true
	} else if f := r.commitConn(); f != nil {
		return r.loseTransaction(f)
	}
	r.endTransaction()
	return nil
}

// commitConn ends SQLite's transaction, and hands what it wrote to the host.
func (r *run) commitConn() *call.Failure {
	if err := r.conn.exec("COMMIT"); err != nil {
		f := r.explain(err)
		r.conn.broken = true // its cache may hold a counter that was never stored
		return f
	}
	return r.publish()
}

func (r *run) publish() *call.Failure {
	c := r.conn
	if c.file.fault != nil {
		return r.refuse(c.explainFault())
	}
	if !c.file.changed() {
		c.file.discard()
		return nil
	}
	// Should Commit panic, nobody knows what it did.
	committedBefore := r.committed
	r.committed = true
	head, ticket, err := r.db.owner.Commit(&c.file)
	r.committed = committedBefore || err == nil && head.Length() != r.view.Length()
	if err != nil {
		c.broken = true
		return r.abort(err)
	}
	r.db.engine.commits.Add(1)
	r.ticket, r.ticketIsHead, r.sawHead = ticket, true, false
	c.broken = c.file.advance(head) != nil
	r.view.Release()
	r.view = head
	return nil
}

func (r *run) rollback() {
	if r.group == nil {
		r.undo()
	} else if !r.group.undoMember(r) {
		_ = r.abort(errAlone)
		return
	}
	r.endTransaction()
}

func (r *run) endTransaction() {
	r.txn = transaction{}
	r.set(deferForeignKeys, "0")
	if r.group != nil {
		return
	}
	if r.conn != nil && r.view != nil {
		r.temp = r.conn.hasTemp()
	}
	// The connection goes back first, so that the next writer finds its cache.
	r.rest()
	if !r.writing || !r.keepsWriter {
		r.dropView()
		r.passWriter(r.db)
	}
}

// loseTransaction deals with a failure that takes SQLite's transaction with it.
func (r *run) loseTransaction(f *call.Failure) *call.Failure {
	switch {
	case r.fatal != nil:
		return stopped
	case r.group != nil:
		return r.abort(errAlone)
	case r.postponed:
		return r.refuse(f) // the caller's COMMIT has not happened after all
	}
	if r.txn.open && !r.txn.implicit && !r.request.GetSeesAutocommit() {
		r.rolledBack = true
	}
	r.rollback()
	return f
}

// afterRollback answers a caller who believes that its transaction is still
// open. Its next write would otherwise commit on its own.
func (r *run) afterRollback(s *statement) *call.Failure {
	r.rolledBack = s.kind != kindCommit && s.kind != kindRollback
	switch s.kind {
	case kindRollback:
		return nil
	case kindCommit:
		return sqlError("cannot commit - the transaction was rolled back by an earlier error")
	}
	return sqliteFailure(sqlite3.ABORT_ROLLBACK, "the transaction was rolled back by an earlier error: end it with ROLLBACK")
}
