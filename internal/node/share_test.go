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

func TestALargeForwardedAnswerIsChargedOnBothNodes(t *testing.T) {
	c := nodetest.New(t, 2, func(s *config.Settings) { s.Replicas, s.MemoryBytes = 1, 256<<20 })
	owner, entry := c.Running()[0], c.Running()[1]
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
