package client

import (
	"context"
	"database/sql"
	"time"
)

// rollbackTimeout bounds a ROLLBACK, which runs when the caller's context may
// have ended.
const rollbackTimeout = 5 * time.Second

// Transact runs fn in a write transaction, and commits if it returns nil. If the
// transaction is lost, fn runs again, for as long as [Config.RetryFor] allows: so
// it must return the errors that it gets, and have no effect outside the session.
func (o *Object) Transact(ctx context.Context, fn func(*Session) error) error {
	return rerun(ctx, o.client.retryFor, func() error {
		s := o.Session()
		defer s.Close()
		if err := s.begin(ctx, false); err != nil {
			return err
		}
		if err := fn(s); err != nil {
			s.rollback()
			return err
		}
		return s.commit(ctx)
	})
}

// Transact is [Object.Transact] for database/sql. The options may be nil.
func Transact(ctx context.Context, db *sql.DB, options *sql.TxOptions, fn func(*sql.Tx) error) error {
	limit := defaultRetryFor
	if d, ok := db.Driver().(sqlDriver); ok && d.retryFor != 0 {
		limit = d.retryFor
	}
	return rerun(ctx, limit, func() error {
		tx, err := db.BeginTx(ctx, options)
		if err != nil {
			return err
		}
		defer func() { _ = tx.Rollback() }() // It fails only after a commit.
		if err := fn(tx); err != nil {
			return err
		}
		return tx.Commit()
	})
}

func rerun(ctx context.Context, limit time.Duration, transaction func() error) error {
	for retries := (backoff{limit: limit}); ; {
		if err := transaction(); ErrorCode(err) != CodeTransactionLost || !retries.pause(ctx) {
			return err
		}
	}
}

// beginStatement takes the write lock at once. A transaction that read first
// could otherwise find its snapshot stale when it came to write.
func beginStatement(readOnly bool) statement {
	if readOnly {
		return control("BEGIN TRANSACTION READONLY")
	}
	return control("BEGIN IMMEDIATE")
}

func (s *Session) begin(ctx context.Context, readOnly bool) error {
	if _, err := s.execute(ctx, beginStatement(readOnly)); err != nil {
		return err
	}
	s.readOnly = readOnly
	return nil
}

// commit ends the transaction one way or the other. SQLite would leave it open
// after a COMMIT that a deferred constraint refuses.
func (s *Session) commit(ctx context.Context) error {
	_, err := s.execute(ctx, control("COMMIT"))
	s.rollback()
	return err
}

// rollback ends the transaction, if there is one.
func (s *Session) rollback() {
	if !s.InTransaction() {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), rollbackTimeout)
	defer cancel()
	if _, err := s.execute(ctx, control("ROLLBACK")); err != nil {
		s.unpin()
	}
}
