//go:build linux

package e2e_test

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/test/cluster"
)

// stuckWrite is one function call that would run for hours.
const stuckWrite = "INSERT INTO t VALUES (instr(printf('%.8000000c', 'secret'), printf('%.4000000c', 's') || 'b'))"

// leaveUnread sends a statement, and reads nothing.
func leaveUnread(t *testing.T, n *cluster.Node, object, sql string) net.Conn {
	conn := must(net.Dial("tcp", strings.TrimPrefix(n.URL, "http://")))
	t.Cleanup(func() { conn.Close() })
	body := fmt.Sprintf(`{"sql":%q}`, sql)
	must(fmt.Fprintf(conn, "POST /db/%s/sql HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s", object, len(body), body))
	return conn
}

func TestAStuckStatementEndsWithItsClientItsObjectOrItsNode(t *testing.T) {
	t.Parallel()
	s := start(t, "LIMIT_STATEMENT_SECS=3600", "LOG_SLOW_MS=1")
	owner, other := s.Nodes[0], s.Nodes[1]
	run(t, owner, "acme", "CREATE TABLE t (x)")

	forwarded := leaveUnread(t, other, "acme", stuckWrite)
	s.awaitQueries(other, "running")
	forwarded.Close()
	s.awaitQueries(other)

	ctx, leave := context.WithCancel(t.Context())
	defer leave()
	driver, done := s.driverAt(owner), make(chan error)
	go func() { _, err := driver.Object("acme").Exec(ctx, stuckWrite); done <- err }()
	s.awaitQueries(other, "running")
	leave()
	if err := <-done; err == nil {
		t.Fatal("the write ended by itself")
	}
	s.awaitQueries(other)

	deleted := inBackground(t, owner, stuckWrite)
	s.awaitQueries(other, "running")
	queued := inBackground(t, other, "CREATE TABLE back (x)")
	s.awaitQueries(other, "running", "waiting")
	read := inBackground(t, other, strings.Replace(stuckWrite, "INSERT INTO t ", "", 1))
	await(t, "all three are under way", func() bool {
		queries := s.awaitQueries(other, "running", "waiting", "running").Queries
		return !slices.ContainsFunc(queries, func(q client.Query) bool { return q.Seconds < 0.2 })
	})
	check(t, s.driverAt(other).Admin().Delete(t.Context(), "acme", client.DeleteOptions{}))
	for _, ended := range []<-chan answer{deleted, queued, read} {
		if got := <-ended; got.Code != "NOT_FOUND" || !strings.Contains(got.Message, "was deleted") {
			t.Fatalf("after the delete, a call got %v", got)
		}
	}
	if names, _ := s.covey("ls"); strings.Contains(names, "acme") {
		t.Fatal("the name is back")
	}

	run(t, owner, "acme", "CREATE TABLE t (x)")
	leaveUnread(t, owner, "acme", stuckWrite)
	s.awaitQueries(other, "running")
	check(t, owner.Terminate(t.Context()))
	if log := owner.Log(); !strings.Contains(log, "INSERT INTO t VALUES (instr(printf(?, ?)") || strings.Contains(log, "'secret'") {
		t.Fatalf("the slow statement was not logged, or with its literals:\n%s", log)
	}
}

func TestUnreadAnswersStayWithinTheNodesMemory(t *testing.T) {
	t.Parallel()
	s := startWith(t, cluster.Options{Nodes: 1, Env: []string{"NODE_MEMORY_MB=256"}})
	n := s.Nodes[0]
	run(t, n, "quiet", "CREATE TABLE t (x)")
	for i := range 60 {
		leaveUnread(t, n, fmt.Sprint("loud", i%3), "SELECT zeroblob(1000000) FROM generate_series(1, 20)")
	}
	await(t, "the loud objects are refused", func() bool {
		run(t, n, "quiet", "INSERT INTO t VALUES (1)")
		return s.metric("covey_call_memory_refusals_total") >= 40
	})
	// Unbounded, they would hold 2.8 GB.
	if resident := s.metric("process_resident_memory_bytes"); resident > 1.25*(256<<20) {
		t.Fatalf("the node has %.0f MB", resident/(1<<20))
	}
}
