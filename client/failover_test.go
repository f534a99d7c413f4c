package client_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync"
	"testing"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/api/mux/muxtest"
	"github.com/coveydb/covey/internal/call"
)

var faults = map[string]fault{"dieAfter": dieAfter, "dieBefore": dieBefore, "doubtAfter": doubtAfter, "refuse": refuse}

// The table's column is unique, so a write that ran twice fails (F8).
func TestAWriteRunsOnceWhateverItsNodeDoes(t *testing.T) {
	ctx := t.Context()
	const insert = "INSERT INTO t VALUES (1)"
	writes := map[string]func(*client.Object) error{
		"exec": func(o *client.Object) error { return errOf(o.Exec(ctx, insert)) },
		"sql":  func(o *client.Object) error { return errOf(o.DB().Exec(insert)) },
		"script": func(o *client.Object) error {
			return errOf(o.Exec(ctx, "INSERT INTO t VALUES (2); "+insert+"; DELETE FROM t WHERE n = 2"))
		},
		"batch":     func(o *client.Object) error { return errOf(o.Batch(ctx, client.Statement{SQL: insert})) },
		"returning": func(o *client.Object) error { return o.QueryRow(ctx, insert+" RETURNING n").Scan(new(int)) },
		"transact": func(o *client.Object) error {
			return o.Transact(ctx, func(s *client.Session) error { return errOf(s.Exec(ctx, insert)) })
		},
		"sql transact": func(o *client.Object) error {
			return client.Transact(ctx, o.DB(), nil, func(tx *sql.Tx) error { return errOf(tx.Exec(insert)) })
		},
	}
	for faultName, f := range faults {
		for writeName, write := range writes {
			if faultName == "doubtAfter" && (writeName == "transact" || writeName == "sql transact") {
				// The transaction would keep its lock, under a baton that nobody has, until it timed out.
				continue
			}
			t.Run(faultName+"/"+writeName, func(t *testing.T) {
				c := newCluster(t, client.Config{})
				o := c.withTable()
				c.once(insert, f)
				wantCode(t, write(o), "")
				wantRows(t, o, "[[1]]")
			})
		}
	}
}

func TestACommitIsNeverInDoubt(t *testing.T) {
	for name, f := range faults {
		for begin, commit := range map[string]string{"BEGIN": "COMMIT", "SAVEPOINT s": "RELEASE s"} {
			t.Run(name+"/"+commit, func(t *testing.T) {
				c := newCluster(t, client.Config{})
				o := c.withTable()
				s := o.Session()
				must(s.Exec(t.Context(), begin+"; INSERT INTO t VALUES (1)"))
				c.once(commit, f)
				_, err := s.Exec(t.Context(), commit)
				// The retry races the rollback of the dead node's transactions.
				if name == "dieBefore" && err != nil {
					wantCode(t, err, client.CodeTransactionLost)
					wantRows(t, o, "[]")
					return
				}
				wantCode(t, err, "")
				wantRows(t, o, "[[1]]")
				wantCode(t, errOf(s.Exec(t.Context(), "INSERT INTO t VALUES (2)")), "")
				wantRows(t, o, "[[1] [2]]")
			})
		}
	}
}

func TestATakeoverLosesOnlyWhatWasNotCommitted(t *testing.T) {
	c, ctx := newCluster(t, client.Config{}), t.Context()
	o, runs := c.withTable(), 0
	wantCode(t, o.Transact(ctx, func(s *client.Session) error {
		// The owner dies before the first run's COMMIT, and after the second's.
		runs++
		commits := runs > 1
		c.once("COMMIT", func(_ *muxtest.Node, run func() (*call.Response, error)) (*call.Response, error) {
			if commits {
				must(run())
			}
			c.engine.TakeOver("a")
			return nil, call.Fail(call.CodeOutcomeUnknown, "the owner died")
		})
		return errOf(s.Exec(ctx, "INSERT INTO t VALUES (?)", runs))
	}), "")
	wantRows(t, o, "[[2]]")
}

func TestASessionOutlivesATakeoverButItsTempTablesDoNot(t *testing.T) {
	c, ctx := newCluster(t, client.Config{}), t.Context()
	s := c.withTable().Session()
	must(s.Exec(ctx, "PRAGMA foreign_keys = off; CREATE TEMP TABLE mine (x)"))
	c.engine.TakeOver("a")
	wantCode(t, errOf(s.Exec(ctx, "INSERT INTO t VALUES (1)")), client.CodeStreamExpired)
	if got := must(s.Exec(ctx, "INSERT INTO t VALUES (1); PRAGMA foreign_keys")).Rows; fmt.Sprint(got) != "[[0]]" {
		t.Errorf("foreign_keys is %v", got)
	}
}

func TestAFrozenNodeIsLeftBehind(t *testing.T) {
	t.Parallel()
	c := newCluster(t, client.Config{})
	o := c.withTable()
	c.once("INSERT", freezeAfter)
	if got := must(o.Exec(t.Context(), "INSERT INTO t VALUES (1)")); got.RowsAffected != 1 {
		t.Errorf("got %+v", got)
	}
	wantRows(t, o, "[[1]]")
}

func TestTheRestOfALostTransactionDoesNotCommit(t *testing.T) {
	c, ctx := newCluster(t, client.Config{}), t.Context()
	o := c.withTable()
	s := o.Session()
	must(s.Exec(ctx, "BEGIN; INSERT INTO t VALUES (1)"))
	c.once("(2)", dieAfter)
	for _, statement := range []string{"INSERT INTO t VALUES (2)", "INSERT INTO t VALUES (3)", "SELECT 1", "COMMIT"} {
		wantCode(t, errOf(s.Exec(ctx, statement)), client.CodeTransactionLost)
	}
	must(s.Exec(ctx, "INSERT INTO t VALUES (4)"))
	wantRows(t, o, "[[4]]")
}

func TestAReadIsRepeatedOnlyUntilItsFirstRows(t *testing.T) {
	c := newCluster(t, client.Config{})
	c.once("RECURSIVE", dieBefore)
	rows := must(c.Object("a").Query(t.Context(), endless))
	for _, n := range c.nodes {
		n.Cut()
	}
	for want, got := 1, 0; rows.Next(); want++ {
		if err := rows.Scan(&got, new(any)); err != nil || got != want {
			t.Fatalf("row %d is %d: %v", want, got, err)
		}
	}
	wantCode(t, rows.Err(), client.CodeUnavailable)
}

func TestGivingUpKeepsTheCodesPromises(t *testing.T) {
	c, ctx := newCluster(t, client.Config{RetryFor: -1}), t.Context()
	o := c.withTable()
	c.once("INSERT", refuse)
	wantCode(t, errOf(o.Exec(ctx, "INSERT INTO t VALUES (1)")), client.CodeUnavailable)
	c.once("INSERT", doubtAfter)
	wantCode(t, errOf(o.Exec(ctx, "INSERT INTO t VALUES (2)")), client.CodeOutcomeUnknown)
	c.once("SELECT", doubtAfter)
	wantCode(t, errOf(o.Exec(ctx, "SELECT 1")), client.CodeUnavailable)
}

func TestALaterErrorDoesNotHideAnEarlierDoubt(t *testing.T) {
	c := newCluster(t, client.Config{})
	o := c.withTable()
	ctx, cancel := context.WithCancel(t.Context())
	for _, later := range []string{call.CodeUnauthorized, call.CodeUnavailable} {
		c.once("INSERT", func(*muxtest.Node, func() (*call.Response, error)) (*call.Response, error) {
			c.trap.Store(&trap{"INSERT", func(*muxtest.Node, func() (*call.Response, error)) (*call.Response, error) {
				if later == call.CodeUnavailable {
					cancel()
				}
				return nil, call.Fail(later, "no")
			}})
			return nil, call.Fail(call.CodeOutcomeUnknown, "perhaps")
		})
		_, err := o.Exec(ctx, "INSERT INTO t VALUES (1)")
		wantCode(t, err, client.CodeOutcomeUnknown)
		if errors.Is(err, context.Canceled) != (later == call.CodeUnavailable) {
			t.Errorf("after %s: %v", later, err)
		}
	}
	cancel()
}

func TestCallsFollowTheOwner(t *testing.T) {
	c := newCluster(t, client.Config{})
	o := c.withTable()
	for owner := range c.nodes {
		c.owner.Store(int64(owner))
		// It takes one answer, once the owner's connection is up.
		for before := c.calls[owner].Load(); c.calls[owner].Load() == before; {
			wantRows(t, o, "[]")
		}
		before := c.calls[owner].Load()
		for range 20 {
			wantRows(t, o, "[]")
		}
		if got := c.calls[owner].Load() - before; got != 20 {
			t.Errorf("owner %d got %d of 20 calls", owner, got)
		}
	}
}

func TestACounterIsExactWhileConnectionsBreak(t *testing.T) {
	c, ctx := newCluster(t, client.Config{}), t.Context()
	o := c.withTable()
	must(o.Exec(ctx, "INSERT INTO t VALUES (0)"))
	const writers, each = 16, 60
	var wg sync.WaitGroup
	for w := range writers {
		wg.Go(func() {
			for i := range each {
				var err error
				if w%4 == 0 {
					err = o.Transact(ctx, func(s *client.Session) error {
						var n int
						if err := s.QueryRow(ctx, "SELECT n FROM t").Scan(&n); err != nil {
							return err
						}
						return errOf(s.Exec(ctx, "UPDATE t SET n = ?", n+1))
					})
				} else {
					err = errOf(o.Exec(ctx, "UPDATE t SET n = n + 1"))
				}
				if err != nil {
					t.Error(err)
				}
				if i == 3*w {
					for _, n := range c.nodes {
						n.Cut()
					}
				}
			}
		})
	}
	wg.Wait()
	wantRows(t, o, fmt.Sprintf("[[%d]]", writers*each))
}

func TestADrainFailsNoCallEvenWithoutRetries(t *testing.T) {
	c, ctx := newCluster(t, client.Config{RetryFor: -1}), t.Context()
	o := c.withTable()
	// Each node takes a turn as the owner, so that all are connected. The last is drained.
	for owner := range c.nodes {
		c.owner.Store(int64(owner))
		for before := c.calls[owner].Load(); c.calls[owner].Load() == before; {
			wantRows(t, o, "[]")
		}
	}
	s := o.Session()
	must(s.Exec(ctx, "BEGIN; INSERT INTO t VALUES (1)"))
	drained := make(chan error, 1)
	go func() { drained <- c.nodes[2].Mux.Shutdown(ctx) }()
	for before := c.calls[0].Load(); c.calls[0].Load() == before; {
		wantRows(t, o, "[]")
	}
	must(s.Exec(ctx, "INSERT INTO t VALUES (2); COMMIT"))
	for len(drained) == 0 {
		wantRows(t, o, "[[1] [2]]")
	}
	wantCode(t, <-drained, "")
}
