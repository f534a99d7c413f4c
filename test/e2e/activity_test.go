//go:build linux

package e2e_test

import (
	"encoding/json"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/test/cluster"
)

const endlessRead = "SELECT count(*) FROM t, generate_series(1, 1000000000000)"

func (s *site) driverAt(n *cluster.Node) *client.Client {
	driver := must(s.Client(n))
	s.t.Cleanup(func() { driver.Close() })
	return driver
}

// awaitQueries waits until the queries on acme, as a node lists them, are in these states.
func (s *site) awaitQueries(through *cluster.Node, states ...string) (list client.Queries) {
	s.t.Helper()
	admin := s.driverAt(through).Admin()
	err := cluster.Await(s.t.Context(), "the queries are listed", func() bool {
		list = must(admin.Queries(s.t.Context(), client.QueriesOptions{Object: "acme"}))
		return slices.EqualFunc(list.Queries, states, func(q client.Query, state string) bool { return q.State == state })
	})
	if err != nil {
		s.t.Fatalf("%v: want %v, last seen: %+v", err, states, list)
	}
	return list
}

func inBackground(t *testing.T, n *cluster.Node, sql string) <-chan answer {
	done := make(chan answer, 1)
	go func() { done <- try(t, n, "acme", sql) }()
	return done
}

// cancelReplicaRead ends a read on a replica from another node.
func (s *site) cancelReplicaRead(replica, through *cluster.Node) {
	t := s.t
	t.Helper()
	await(t, replica.Name+" serves reads", func() bool {
		return run(t, replica, "acme", "SELECT * FROM t").servedBy == replica.Name+"; role=replica"
	})
	read := inBackground(t, replica, endlessRead)
	q := s.awaitQueries(through, "running").Queries[0]
	if q.Node != replica.Name || q.Role != "replica" || q.SQL != endlessRead || q.HoldsWriter {
		t.Fatalf("the read is listed as %+v", q)
	}
	output, _ := s.covey("top", "--json", "--interval", "200ms", "--url", through.URL)
	var top client.Top
	if err := json.Unmarshal([]byte(output), &top); err != nil || len(top.Objects) != 1 {
		t.Fatalf("covey top: %s %v", output, err)
	}
	if o := top.Objects[0]; o.Name != "acme" || !slices.Contains(o.Nodes, replica.Name) || o.RunningCalls != 1 || o.RunSecondsPerSec < 0.1 || o.MemoryBytes <= 0 {
		t.Errorf("covey top: %s", output)
	}
	s.wantCommand(0, []string{"queries", "--url", through.URL}, q.ID, "replica", endlessRead)
	s.wantCommand(0, []string{"cancel", q.ID, "--url", through.URL}, "Cancelled")
	if a := <-read; a.Code != client.CodeCancelled {
		t.Fatalf("the cancelled read got %v", a)
	}
	s.awaitQueries(through)
}

// cancelWriter ends an open write transaction, and sees the write that waited for it go through.
func (s *site) cancelWriter(owner, through *cluster.Node) {
	t, ctx := s.t, s.t.Context()
	t.Helper()
	driver := s.driverAt(through)
	session := driver.Object("acme").Session()
	defer session.Close()
	must(session.Exec(ctx, "BEGIN IMMEDIATE"))
	must(session.Exec(ctx, "INSERT INTO t VALUES ('cancelled')"))
	write := inBackground(t, through, "INSERT INTO t VALUES ('waited')")
	list := s.awaitQueries(through, "idle", "waiting").Queries
	if q := list[0]; q.Node != owner.Name || q.Role != "owner" || !q.HoldsWriter || q.TransactionSeconds <= 0 || list[1].HoldsWriter {
		t.Fatalf("the transaction and the write are listed as %+v", list)
	}
	check(t, driver.Admin().Cancel(ctx, list[0].ID))
	if a := <-write; !a.ok() {
		t.Fatalf("the write that waited got %v", a)
	}
	if _, err := session.Exec(ctx, "COMMIT"); client.ErrorCode(err) != client.CodeCancelled {
		t.Fatalf("the COMMIT of a cancelled transaction: %v", err)
	}
	wantValue(t, through, "acme", "SELECT count(*) FROM t WHERE a = 'cancelled'", 0)
}

func TestAnOperatorSeesAndCancelsThroughAnyNode(t *testing.T) {
	t.Parallel()
	// Nothing but a cancel may free the writer.
	s := start(t, "LIMIT_TRANSACTION_IDLE_SECS=300")
	first, ctx := s.Nodes[0], t.Context()
	run(t, first, "acme", "CREATE TABLE t AS SELECT 'first' AS a")
	s.awaitCopies("acme", 3)
	s.cancelReplicaRead(s.Nodes[1], s.Nodes[2])
	s.cancelWriter(first, s.Nodes[1])

	// A frozen node is named, and holds up nothing else.
	session := s.driverAt(first).Object("acme").Session()
	must(session.Exec(ctx, "BEGIN IMMEDIATE"))
	must(session.Exec(ctx, "INSERT INTO t VALUES ('cancelled')"))
	freeze(t, s.Nodes[2].Pid())
	admin := s.driverAt(s.Nodes[1]).Admin()
	var top client.Top
	await(t, "the frozen node is named", func() bool {
		top = must(admin.Top(ctx, client.TopOptions{Interval: 100 * time.Millisecond}))
		return len(top.Unanswered) == 1 && top.Unanswered[0].Name == s.Nodes[2].Name
	})
	if s.Nodes[2].Signal(syscall.SIGCONT); top.Total.OpenTransactions != 1 {
		t.Fatalf("with a frozen node: %+v", top)
	}
	lost := s.awaitQueries(s.Nodes[1], "idle").Queries[0].ID

	// After a takeover the transaction is gone with its node, and the new owner's work is seen.
	first.Kill()
	// The driver has a key, since the write may be sent on before the death is noticed.
	must(s.driverAt(s.Nodes[1]).Object("acme").Exec(ctx, "INSERT INTO t VALUES ('after')"))
	owner := s.owner("acme")
	s.awaitQueries(owner)
	s.cancelWriter(owner, s.other(owner))

	// The restarted node answers again, and its old ids mean nothing.
	s.launch(first)
	s.awaitCopies("acme", 3)
	s.wantCommand(1, []string{"cancel", lost, "--url", owner.URL}, "may have ended")
	s.cancelReplicaRead(first, owner)
	s.cancelWriter(owner, first)
	if list := s.awaitQueries(first); len(list.Unanswered) > 0 {
		t.Errorf("after the restart: %+v", list)
	}
	wantValue(t, first, "acme", "SELECT group_concat(a, ' ') FROM t", "first waited after waited waited")
}
