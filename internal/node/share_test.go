package node_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/config"
	"github.com/coveydb/covey/internal/node/nodetest"
)

func TestOneObjectsQueueLeavesCallsForOthers(t *testing.T) {
	const maxCalls = 64
	c := nodetest.New(t, 1, func(s *config.Settings) { s.MaxCalls = maxCalls })
	n := c.Running()[0]
	n.Exec("hog", "CREATE TABLE t(x)")
	if _, err := n.Send(t.Context(), nodetest.Request("hog", "BEGIN IMMEDIATE")); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	var queued sync.WaitGroup
	defer queued.Wait()
	defer cancel()
	refusals := make(chan error, 2*maxCalls)
	for range 2 * maxCalls {
		queued.Go(func() { _, err := n.Send(ctx, nodetest.Request("hog", "INSERT INTO t VALUES (1)")); refusals <- err })
	}
	for range maxCalls {
		if err := <-refusals; !call.HasCode(err, call.CodeUnavailable) || !strings.Contains(err.Error(), "NODE_MAX_CALLS") {
			t.Fatal(err)
		}
	}
	for i := range 10 {
		n.Want(fmt.Sprint("quiet", i), "SELECT 1", "1")
	}
}

func unequalPair(t *testing.T, ownerBytes, entryBytes int64) (c *nodetest.Cluster, owner, entry *nodetest.Node) {
	c = nodetest.New(t, 2, func(s *config.Settings) { s.Replicas, s.MemoryBytes = 1, ownerBytes })
	owner, entry = c.Nodes[0], c.Nodes[1]
	entry.Stop()
	entry.Settings.MemoryBytes = entryBytes
	entry.Start()
	return c, owner, entry
}

func TestALargeForwardedAnswerIsChargedOnBothNodes(t *testing.T) {
	c, owner, entry := unequalPair(t, 1<<30, 96<<20)
	owner.Exec("a", "CREATE TABLE t(x)")
	const rows = "SELECT zeroblob(1000000) FROM generate_series(1, %d)"
	if got := entry.Exec("a", fmt.Sprintf(rows, 5)); got.GetServedBy() != owner.Name || len(got.GetResults()[0].GetRows().GetValues()) != 5 {
		t.Fatalf("%s gave %d bytes", got.GetServedBy(), got.SizeVT())
	}
	// The owner has room for this, and the node that would receive it does not.
	if _, err := entry.Try("a", fmt.Sprintf(rows, 45)); !call.HasCode(err, call.CodeLimitExceeded) || !strings.Contains(err.Error(), "NODE_MEMORY_MB") {
		t.Fatal(err)
	}
	if _, err := entry.Try("a", "INSERT INTO t VALUES (1)", fmt.Sprintf(rows, 45)); !call.HasCode(err, call.CodeOutcomeUnknown) {
		t.Fatal(err)
	}
	entry.Want("a", "SELECT count(*) FROM t", "1")
	c.Eventually("no answer is charged", func() bool { return entry.Memory().Held("a") == 0 && owner.Memory().Held("a") < 8<<20 })
}

func TestAForwardedAnswerThatCanNeverLeaveItsOwnerIsPastALimit(t *testing.T) {
	_, owner, entry := unequalPair(t, 128<<20, 1<<30)
	owner.Exec("a", "CREATE TABLE t(x)")
	if _, err := entry.Try("a", "SELECT zeroblob(1000000) FROM generate_series(1, 34)"); !call.HasCode(err, call.CodeLimitExceeded) {
		t.Fatal(err)
	}
}

func TestLargeCallsAndAnswersPassWithNoSecondConnection(t *testing.T) {
	_, owner, entry := unequalPair(t, 1<<30, 1<<30)
	owner.Exec("a", "CREATE TABLE t(x)")
	owner.Inbound.RefusesNew.Store(true)
	entry.Inbound.RefusesNew.Store(true)
	for text := strings.Repeat("0123456789", 100_000); len(text) < 3_000_000; text += text {
		if got := entry.Exec("a", "SELECT '"+text+"' AS x"); got.GetServedBy() != owner.Name || nodetest.Text(got) != text {
			t.Fatalf("%s gave %d bytes", got.GetServedBy(), got.SizeVT())
		}
	}
}

func TestALargeForwardedCallIsChargedBeforeItArrives(t *testing.T) {
	c, owner, entry := unequalPair(t, 128<<20, 1<<30)
	owner.Exec("a", "CREATE TABLE t(x)")
	insert := func(bytes int, emit call.Emit) (*call.Response, error) {
		statement := &call.Statement{Sql: []byte("INSERT INTO t VALUES (length(?))"), Args: []*call.Value{{Type: call.Value_TYPE_BLOB, Bytes: make([]byte, bytes)}}}
		op := &call.Op{Kind: call.Op_KIND_BATCH, Steps: []*call.Step{{Statement: statement}}}
		return entry.Call(t.Context(), &call.Request{Object: "a", Ops: []*call.Op{op}, Close: true}, emit)
	}
	for _, emit := range []call.Emit{nil, func(*call.Entry) error { return nil }} {
		if got, err := insert(3_000_000, emit); err != nil || got.GetServedBy() != owner.Name {
			t.Fatal(got, err)
		}
		// The sender has room for this, and the owner does not.
		if _, err := insert(60_000_000, emit); !call.HasCode(err, call.CodeLimitExceeded) || !strings.Contains(err.Error(), "NODE_MEMORY_MB") {
			t.Fatal(err)
		}
	}
	entry.Want("a", "SELECT sum(x) FROM t", "6000000")
	if refusals := owner.Memory().Stats().Refusals; refusals != 2 {
		t.Fatalf("the owner refused %d", refusals)
	}
	c.Eventually("no call is charged", func() bool { return entry.Memory().Held("a") == 0 && owner.Memory().Held("a") < 8<<20 })
}

func TestF8_ALargeCallThatAFrozenOwnerNeverCollectedRunsOnTheNext(t *testing.T) {
	cluster, a, b, _ := three(t, func(s *config.Settings) { s.Suspect = config.Default().Suspect })
	a.Exec("db", create)
	cluster.AwaitReplicated("db", 3)
	b.Exec("db", insert)
	a.Inbound.Shut()
	// A small write with no key would be in doubt.
	b.Exec("db", insert+" -- "+strings.Repeat("x", 1<<20))
	a.Inbound.Open()
	b.Want("db", count, "2")
}
