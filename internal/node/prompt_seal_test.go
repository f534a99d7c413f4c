package node_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/archive/bucket/buckettest"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/config"
	"github.com/coveydb/covey/internal/maintain/history"
	"github.com/coveydb/covey/internal/node/nodetest"
)

// wellWithinGrace is what a starved machine may take over a seal that waits for nothing.
const wellWithinGrace = 3 * time.Second

func leaveOpen(t *testing.T, n *nodetest.Node, object string, statements ...string) *call.Response {
	t.Helper()
	open, err := n.Send(t.Context(), nodetest.Request(object, statements...))
	if err != nil {
		t.Fatal(err)
	}
	return open
}

func finish(t *testing.T, n *nodetest.Node, object string, open *call.Response, statements ...string) (*call.Response, error) {
	request := nodetest.Request(object, statements...)
	request.Stream, request.Close = open.GetStream(), true
	return n.Send(t.Context(), request)
}

func wantWithin(t *testing.T, limit time.Duration, what string, do func()) {
	t.Helper()
	began := time.Now()
	if do(); time.Since(began) > limit {
		t.Fatalf("%s took %v, want at most %v", what, time.Since(began), limit)
	}
}

func TestT10_SealForAReplacementEndsOpenTransactionsAtOnce(t *testing.T) {
	_, a, b, _ := three(t, nil)
	for object, through := range map[string]*nodetest.Node{"here": a, "there": b} {
		a.Exec(object, create)
		open := leaveOpen(t, a, object, "BEGIN", insert)
		wantWithin(t, wellWithinGrace, "the seal", func() { seal(t, through, object) })
		if _, err := finish(t, a, object, open, "COMMIT"); !call.HasCode(err, call.CodeStreamExpired) {
			t.Fatalf("the commit got %v", err)
		}
		a.Want(object, count, "0")
	}
}

func TestT10_SealForAReplacementEndsARunningStatementAtOnce(t *testing.T) {
	cluster, a, b, _ := three(t, nil)
	a.Exec("db", create)
	commits, failed := a.Engine().Stats().Commits, make(chan error)
	go func() {
		_, err := a.Try("db", insert, "WITH RECURSIVE c(x) AS (SELECT 1 UNION ALL SELECT x FROM c) INSERT INTO t (body) SELECT x FROM c WHERE x = 0")
		failed <- err
	}()
	cluster.Eventually("the call is past its first write", func() bool { return a.Engine().Stats().Commits > commits })
	wantWithin(t, wellWithinGrace, "the seal", func() { seal(t, b, "db") })
	if err := <-failed; !call.HasCode(err, call.CodeOutcomeUnknown) {
		t.Fatalf("the call got %v", err)
	}
	a.Want("db", count, "1")
}

func TestT10_SealForAReplacementCutsADrainsGraceShort(t *testing.T) {
	cluster, a, b, _ := three(t, nil)
	a.Exec("db", create)
	a.Exec("idle", create)
	leaveOpen(t, a, "db", "BEGIN", insert)
	drained := make(chan error)
	wantWithin(t, wellWithinGrace, "the drain", func() {
		go func() { drained <- a.Drain(t.Context()) }()
		cluster.Eventually("the drain is under way", func() bool { return cluster.Status("idle").Manifest.Sealed })
		if seal(t, b, "db"); <-drained != nil {
			t.Fatal("the drain failed")
		}
	})
}

func TestT10_WriteThatWaitsForItsTicketIsAnsweredByAPromptSeal(t *testing.T) {
	cluster, a, b, c := three(t, nil)
	a.Exec("db", create)
	cluster.AwaitReplicated("db", 3)
	leaveOpen(t, a, "db", "BEGIN", count)
	b.Inbound.Shut()
	c.Inbound.Shut()
	tried, answer := holdSwaps(cluster), make(chan error)
	go func() {
		_, err := a.Try("db", insert)
		answer <- err
	}()
	cluster.Eventually("the write waits for the bucket", tried.Load)
	sealed := make(chan error)
	go func() { sealed <- a.WhileSealed(t.Context(), "db", func(*archive.Manifest) error { return nil }) }()
	cluster.Eventually("the seal has ended the open transaction", func() bool { return a.Engine().Stats().Sessions == 0 })
	cluster.Bucket.SetFault(buckettest.Healthy)
	if err := errors.Join(<-answer, <-sealed); err != nil {
		t.Fatal(err)
	}
	b.Inbound.Open()
	c.Inbound.Open()
	a.Want("db", count, "1")
}

func TestT10_DrainGivesAllObjectsAndReplicaReadsOneGrace(t *testing.T) {
	const objects, grace = 260, 2 * time.Second
	cluster, a, b, _ := three(t, func(s *config.Settings) {
		s.AckGate, s.ReplicaFsync, s.Limits.TransactionIdle = 2*grace, false, time.Minute
	})
	b.Exec("theirs", create)
	cluster.AwaitReplicated("theirs", 3)
	reading := leaveOpen(t, a, "theirs", "BEGIN TRANSACTION READONLY", count)
	if !reading.GetByReplica() {
		t.Fatal("the replica did not take the transaction")
	}
	var open *call.Response
	for i := range objects {
		open = leaveOpen(t, a, fmt.Sprint("db", i), create, "BEGIN", insert)
	}
	a.Exec("idle", create)

	drained := make(chan error)
	// Five batches, one after another, would take five times the grace.
	wantWithin(t, 3*grace, "the drain", func() {
		go func() { drained <- a.Drain(context.Background()) }()
		cluster.Eventually("the last object is sealed", func() bool { return cluster.Status("idle").Manifest.Sealed })
		if _, err := finish(t, a, fmt.Sprint("db", objects-1), open, "COMMIT"); err != nil {
			t.Fatalf("within the grace, a commit got %v", err)
		}
		if err := <-drained; err != nil {
			t.Fatal(err)
		}
	})
	b.Want(fmt.Sprint("db", objects-1), count, "1")
	b.Want("db0", count, "0")
	if _, err := finish(t, a, "theirs", reading, count); !call.HasCode(err, call.CodeStreamExpired) {
		t.Fatalf("after the drain, the replica's transaction got %v", err)
	}
}

func TestReplacementEndsAReplicasReadTransaction(t *testing.T) {
	cluster, a, b, _ := three(t, nil)
	a.Exec("db", create, insert)
	cluster.AwaitReplicated("db", 3)
	open := leaveOpen(t, b, "db", "BEGIN TRANSACTION READONLY", count)
	if !open.GetByReplica() {
		t.Fatal("the replica did not take the transaction")
	}
	if err := historyOn(t, a).Delete(t.Context(), "db", false); err != nil {
		t.Fatal(err)
	}
	cluster.Eventually("the replica drops its copy", func() bool { return !hasCopy(t, b, "db") })
	if response, err := finish(t, b, "db", open, count); err == nil {
		t.Fatalf("the transaction went on, and got %v", response)
	}
}

func historyOn(t *testing.T, n *nodetest.Node) *history.Service {
	return history.New(history.Options{Cluster: n.Node, Archive: n.Archive(), Retention: time.Hour, TempDir: t.TempDir(), Log: slog.New(slog.DiscardHandler)})
}
