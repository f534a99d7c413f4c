//go:build linux

package e2e_test

import (
	"bytes"
	"fmt"
	"testing"
	"time"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/test/cluster"
)

const (
	// grace is what a drain gives running calls.
	grace = 5 * time.Second
	// longTransactions keeps anything but the story from ending a transaction.
	longTransactions = "LIMIT_TRANSACTION_IDLE_SECS=120"
)

// through returns a driver that knows one node.
func (s *site) through(n *cluster.Node) *client.Client {
	driver := must(s.Client(n))
	s.t.Cleanup(func() { driver.Close() })
	return driver
}

// leaveOpen runs statements in a session, which it returns.
func leaveOpen(t *testing.T, object *client.Object, statements ...string) *client.Session {
	t.Helper()
	session := object.Session()
	for _, sql := range statements {
		_, err := session.Exec(t.Context(), sql)
		check(t, err)
	}
	return session
}

// T10.
func TestReplacementWaitsForNoTransactionAndADrainForAllTogether(t *testing.T) {
	t.Parallel()
	s, ctx := start(t, longTransactions, "LIMIT_TRANSACTION_SECS=120"), t.Context()
	run(t, s.Nodes[0], "db", "CREATE TABLE t (v)")
	at := time.Now()
	promptly := func(what string, change func(client.Admin) error) {
		t.Helper()
		run(t, s.Running()[0], "db", "CREATE TABLE IF NOT EXISTS t (v)")
		owner := s.owner("db")
		writer := leaveOpen(t, s.through(owner).Object("db"), "BEGIN", "INSERT INTO t VALUES (1)")
		admin, began := s.through(s.other(owner)).Admin(), time.Now()
		if check(t, change(admin)); time.Since(began) >= grace-time.Second {
			t.Fatalf("%s took %v", what, time.Since(began))
		}
		if _, err := writer.Exec(ctx, "COMMIT"); err == nil {
			t.Fatalf("a transaction committed after %s", what)
		}
	}
	promptly("a restore", func(admin client.Admin) error {
		_, err := admin.Restore(ctx, "db", at)
		return err
	})
	wantValue(t, s.Nodes[1], "db", "SELECT count(*) FROM t", 0)
	s.awaitCopies("db", 3)
	killed := s.owner("db")
	killed.Kill()
	wantValue(t, s.Running()[0], "db", "SELECT count(*) FROM t", 0)
	promptly("an import after a takeover", func(admin client.Admin) error {
		_, err := admin.Import(ctx, "db", bytes.NewReader([]byte("CREATE TABLE t (v);")), client.ImportOptions{Replace: true})
		return err
	})
	s.launch(killed)
	promptly("a deletion after a restart", func(admin client.Admin) error { return admin.Delete(ctx, "db", client.DeleteOptions{}) })

	// Three batches of seals, and a replica's read transaction.
	stopping, stays := s.through(s.Nodes[0]), s.Nodes[1]
	run(t, stays, "theirs", "CREATE TABLE t (v)")
	s.awaitCopies("theirs", 3)
	leaveOpen(t, stopping.Object("theirs"), "BEGIN TRANSACTION READONLY", "SELECT count(*) FROM t")
	for i := range 130 {
		leaveOpen(t, stopping.Object(fmt.Sprint("open", i)), "BEGIN IMMEDIATE")
	}
	began := time.Now()
	check(t, s.Nodes[0].Terminate(ctx))
	if took := time.Since(began); took < grace || took >= 3*grace {
		t.Fatalf("the stop took %v, want one grace of %v", took, grace)
	}
	if run(t, stays, "open129", "SELECT 1"); len(s.takeovers("open129")) > 0 {
		t.Fatal("the drain left an object unsealed")
	}
}
