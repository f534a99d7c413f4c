package engine

import (
	"cmp"
	"context"
	"errors"
	"runtime/debug"
	"strings"
	"time"

	"github.com/ncruces/go-sqlite3"

	"github.com/coveydb/covey/internal/call"
)

// Methods is the Go code that a node can run in a transaction.
type Methods interface {
	// Invoke returns JSON. An error rolls the transaction back. In a shared commit it may be called again, after a rollback.
	Invoke(tx *Tx, invocation *call.Invocation) ([]byte, error)
}

// Tx is the transaction of a method. It is for that method's goroutine, until it returns.
type Tx struct {
	x *executor
	// lost is why no more can run.
	lost error
	// inside is set while the engine's code runs, so that its panic is not taken for the method's.
	inside bool
	ctx    context.Context
	cancel context.CancelFunc
}

var errTxEnded = errors.New("the method has returned, and its transaction is over")

// method runs one as a transaction.
func (x *executor) method(invocation *call.Invocation) ([]byte, *call.Failure) {
	x.txn.show(StateWaiting, "-- method "+invocation.GetMethod())
	// With no right to write it takes no writer, and only its writes fail.
	if f := x.txn.begin(beginDeferred, true); f != nil {
		return nil, f
	}
	tx := &Tx{x: x}
	returned, err := tx.invoke(invocation)
	f, e := methodFailure(cmp.Or(err, tx.lost)), x.holder.db.engine
	if tx.lost = errTxEnded; tx.cancel != nil {
		tx.cancel()
	}
	switch {
	case x.outcome.fatal != nil:
		return nil, stopped
	case x.holder.ctx.Err() != nil:
		return nil, x.outcome.abort(x.holder.ctx.Err())
	case f.GetCode() == call.CodeNoMethod:
		return nil, x.outcome.abort(f) // as no outcome, so that a key does not keep it
	case time.Since(x.txn.begun) > e.limits.TransactionTime && x.txn.open:
		f = e.transactionTooLong()
	case f == nil:
		if f = x.afford(int64(len(returned))); f == nil {
			f = x.txn.control(&statement{kind: kindCommit}, false)
		}
	}
	if f == nil {
		return returned, nil
	}
	if x.txn.open && x.outcome.fatal == nil {
		_ = x.txn.control(&statement{kind: kindRollback}, false) // it can only stop the call
	}
	x.txn.rolledBack = false
	return nil, x.keepFailure(f)
}

// methodFailure keeps the code of a statement's error that the method has passed on.
func methodFailure(err error) *call.Failure {
	if err == nil {
		return nil
	}
	f, _ := errors.AsType[*call.Failure](err)
	return &call.Failure{Code: cmp.Or(f.GetCode(), call.CodeMethodFailed), ExtendedCode: f.GetExtendedCode(), Message: err.Error()}
}

func (tx *Tx) invoke(invocation *call.Invocation) (returned []byte, err error) {
	db := tx.x.holder.db
	if db.engine.methods == nil {
		return nil, call.Fail(call.CodeNoMethod, "this node has no methods")
	}
	defer func() {
		switch cause := recover(); {
		case tx.inside:
			tx.x.holder.panicked(cause)
		case cause != nil:
			db.engine.log.Error("a method panicked", "object", db.name, "method", invocation.GetMethod(), "cause", cause, "stack", string(debug.Stack()))
			err = call.Fail(call.CodeInternal, "the method panicked: %v", cause)
		}
	}()
	return db.engine.methods.Invoke(tx, invocation)
}

// Object is the object's name.
func (tx *Tx) Object() string { return tx.x.holder.db.name }

// Context ends when the call is cancelled, or the transaction's time is up.
func (tx *Tx) Context() context.Context {
	if tx.ctx == nil {
		tx.ctx, tx.cancel = context.WithDeadline(tx.x.holder.ctx, tx.x.txn.begun.Add(tx.x.holder.db.engine.limits.TransactionTime))
	}
	return tx.ctx
}

// Run runs one of the user's statements.
func (tx *Tx) Run(given *call.Statement) (*call.Rows, error) {
	return tx.enter(func(x *executor) (*call.Rows, *call.Failure) {
		text := asString(given.GetSql())
		switch s := classify(text); {
		case s.kind == kindBegin, s.kind == kindCommit, s.kind == kindRollback:
			return nil, sqlError("a method is one transaction, which commits when it returns no error: it cannot run %s", s.verb)
		case x.holder.inGroup() && !s.selects() && !s.changesRows():
			return nil, x.outcome.abort(errAlone)
		}
		return x.statement(text, arguments{Statement: given})
	})
}

// RunOwn runs a statement on a hidden table. If that is missing an INSERT creates it, and any other finds no rows.
func (tx *Tx) RunOwn(table, text string, args ...*call.Value) (*call.Rows, error) {
	return tx.enter(func(x *executor) (rows *call.Rows, f *call.Failure) {
		s := classify(text)
		if s.kind == kindWrite {
			if f := x.txn.writeRefusal(); f != nil {
				return nil, f
			}
		}
		f = x.txn.guarded(&s, s.kind == kindWrite, func() (err error) {
			rows, err = x.runOwn(&s, args)
			if !lacksTable(err, table) {
				return err
			}
			if err = nil; s.inserts() {
				if err = x.holder.conn.execOnce(HiddenSchema(table)); err == nil {
					rows, err = x.runOwn(&s, args)
				}
			}
			return err
		})
		return rows, f
	})
}

func (x *executor) runOwn(s *statement, args []*call.Value) (*call.Rows, error) {
	c, collected := x.holder.conn, collector{executor: x}
	// What is under way must be able to finish in a full database.
	if s.kind == kindWrite {
		if err := c.limitPages(c.pageLimit(!s.inserts())); err != nil {
			return nil, err
		}
	}
	var refusal *call.Failure
	err := c.query(s.text, func(stmt *sqlite3.Stmt) (err error) {
		p := prepared{Stmt: stmt}
		for i, arg := range args {
			err = cmp.Or(err, p.bindValue(i, arg, c.db.engine.limits.ValueBytes))
		}
		return err
	}, func(stmt *sqlite3.Stmt) {
		if refusal == nil {
			refusal = collected.add(stmt, stmt.ColumnCount())
		}
	})
	if refusal != nil {
		err = refusal
	}
	return &call.Rows{Values: collected.values}, err
}

func lacksTable(err error, name string) bool {
	return errors.Is(err, sqlite3.ERROR) && strings.HasSuffix(err.Error(), "no such table: main."+name)
}

func (tx *Tx) enter(run func(*executor) (*call.Rows, *call.Failure)) (*call.Rows, error) {
	if tx.lost != nil {
		return nil, tx.lost
	}
	x := tx.x
	tx.inside = true
	rows, f := run(x)
	// The rows are the method's now, and no part of the answer.
	tx.inside, x.answerBytes = false, 0
	if f == nil {
		return rows, nil
	}
	if !x.txn.open || x.outcome.fatal != nil {
		tx.lost = f
	}
	return nil, f
}
