package node_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/archive/bucket/buckettest"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/config"
	"github.com/coveydb/covey/internal/maintain/history"
	"github.com/coveydb/covey/internal/node"
	"github.com/coveydb/covey/internal/node/nodetest"
)

// endlessGrace lets nothing but the story end a statement or a transaction.
func endlessGrace(s *config.Settings) {
	s.SealGrace, s.AckGate = time.Hour, 2*time.Hour
	s.Limits.StatementTime, s.Limits.TransactionTime, s.Limits.TransactionIdle = time.Hour, time.Hour, time.Hour
}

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

// sealAtOnce fails the test, where a seal that waited would hang it.
func sealAtOnce(t *testing.T, n *nodetest.Node, object string) {
	t.Helper()
	sealed := make(chan error, 1)
	go func() { sealed <- n.WhileSealed(t.Context(), object, func(*archive.Manifest) error { return nil }) }()
	select {
	case err := <-sealed:
		if err != nil {
			t.Fatal(err)
		}
	case <-time.After(time.Minute):
		t.Fatalf("the seal of %s waits", object)
	}
}

func TestT10_SealForAReplacementEndsOpenTransactionsAtOnce(t *testing.T) {
	_, a, b, _ := three(t, endlessGrace)
	for object, through := range map[string]*nodetest.Node{"here": a, "there": b} {
		a.Exec(object, create)
		open := leaveOpen(t, a, object, "BEGIN", insert)
		sealAtOnce(t, through, object)
		if _, err := finish(t, a, object, open, "COMMIT"); !call.HasCode(err, call.CodeStreamExpired) {
			t.Fatalf("the commit got %v", err)
		}
		a.Want(object, count, "0")
	}
}

func TestT10_SealForAReplacementOutlastsAnOwnerThatNeverAnswers(t *testing.T) {
	cluster, a, b, _ := three(t, func(s *config.Settings) { s.Suspect, s.NodeTTL, s.AckGate = time.Minute, 2*time.Minute, 5*time.Second })
	a.Exec("db", create, insert)
	cluster.AwaitReplicated("db", 3)
	a.Inbound.Shut()
	sealed := false
	err := b.WhileSealed(t.Context(), "db", func(m *archive.Manifest) error { sealed = m.Sealed; return nil })
	if a.Inbound.Open(); err != nil || !sealed {
		t.Fatalf("sealed is %t, with %v", sealed, err)
	}
	b.Want("db", count, "1")
}

func TestT10_SealForAReplacementEndsARunningStatementAtOnce(t *testing.T) {
	cluster, a, b, _ := three(t, endlessGrace)
	a.Exec("db", create)
	commits, failed := a.Engine().Stats().Commits, make(chan error)
	go func() {
		_, err := a.Try("db", insert, "WITH RECURSIVE c(x) AS (SELECT 1 UNION ALL SELECT x FROM c) INSERT INTO t (body) SELECT x FROM c WHERE x = 0")
		failed <- err
	}()
	cluster.Eventually("the call is past its first write", func() bool { return a.Engine().Stats().Commits > commits })
	sealAtOnce(t, b, "db")
	if err := <-failed; !call.HasCode(err, call.CodeOutcomeUnknown) {
		t.Fatalf("the call got %v", err)
	}
	a.Want("db", count, "1")
}

func TestT10_SealForAReplacementCutsADrainsGraceShort(t *testing.T) {
	cluster, a, b, _ := three(t, endlessGrace)
	a.Exec("db", create)
	a.Exec("idle", create)
	leaveOpen(t, a, "db", "BEGIN", insert)
	drained := make(chan error)
	go func() { drained <- a.Drain(t.Context()) }()
	cluster.Eventually("the drain is under way", func() bool { return cluster.Status("idle").Manifest.Sealed })
	if sealAtOnce(t, b, "db"); <-drained != nil {
		t.Fatal("the drain failed")
	}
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

func TestT10_DrainWaitsForAllObjectsTogether(t *testing.T) {
	// More than can be sealed at once.
	const objects = 130
	cluster, a, b, _ := three(t, func(s *config.Settings) { endlessGrace(s); s.ReplicaFsync, s.SpreadObjects = false, 2*objects })
	open := make([]*call.Response, objects)
	for i := range open {
		open[i] = leaveOpen(t, a, fmt.Sprint("db", i), create, "BEGIN", insert)
	}
	a.Exec("idle", create)
	drained := make(chan error)
	go func() { drained <- a.Drain(context.Background()) }()
	cluster.Eventually("the last object is sealed", func() bool { return cluster.Status("idle").Manifest.Sealed })
	for i := range open {
		if _, err := finish(t, a, fmt.Sprint("db", i), open[i], "COMMIT"); err != nil {
			t.Fatalf("within the grace, a commit got %v", err)
		}
	}
	if err := <-drained; err != nil {
		t.Fatal(err)
	}
	b.Want("db0", count, "1")
}

func TestT10_DrainEndsTransactionsAndReplicaReadsAfterItsGrace(t *testing.T) {
	cluster, a, b, _ := three(t, func(s *config.Settings) { endlessGrace(s); s.SealGrace = time.Millisecond })
	b.Exec("theirs", create)
	cluster.AwaitReplicated("theirs", 3)
	reading := leaveOpen(t, a, "theirs", "BEGIN TRANSACTION READONLY", count)
	if !reading.GetByReplica() {
		t.Fatal("the replica did not take the transaction")
	}
	leaveOpen(t, a, "db", create, "BEGIN", insert)
	if err := a.Drain(t.Context()); err != nil {
		t.Fatal(err)
	}
	b.Want("db", count, "0")
	if _, err := finish(t, a, "theirs", reading, count); !call.HasCode(err, call.CodeStreamExpired) {
		t.Fatalf("after the drain, the replica's transaction got %v", err)
	}
}

func TestAStaleCopyOfADeletedObjectFailsNoReadOfItsSuccessor(t *testing.T) {
	cluster, a, b, _ := three(t, nil)
	a.Exec("db", create)
	cluster.AwaitReplicated("db", 3)
	b.Stop()
	cluster.Add()
	if err := historyOn(t, a).Delete(t.Context(), "db", false); err != nil {
		t.Fatal(err)
	}
	a.Exec("db", create, insert)
	cluster.AwaitReplicated("db", 3)
	b.Start()
	if !hasCopy(t, b, "db") {
		t.Fatal("the node has lost its stale copy")
	}
	// The owner is slow to say that it cannot vouch, so that the read counts as under way.
	a.Inbound.Shut()
	time.AfterFunc(300*time.Millisecond, a.Inbound.Open)
	b.Want("db", count, "1")
}

func TestF8_ADeposedOwnerOfADeletedObjectFailsNoCallToItsSuccessor(t *testing.T) {
	cluster, a, b, c := three(t, func(s *config.Settings) { s.Suspect = config.Default().Suspect })
	a.Exec("db", create)
	cluster.AwaitReplicated("db", 3)
	a.Inbound.Shut()
	cluster.Eventually("the owner is suspected", func() bool {
		return slices.ContainsFunc(b.Nodes(), func(n node.NodeStatus) bool { return n.ID == a.ID() && !n.Reachable })
	})
	if err := historyOn(t, b).Delete(t.Context(), "db", false); err != nil {
		t.Fatal(err)
	}
	b.Exec("db", create, insert)
	// The old owner is slow to learn that it is fenced, so that the call waits there.
	b.Inbound.Shut()
	c.Inbound.Shut()
	cluster.Bucket.SetFault(buckettest.Freeze)
	time.AfterFunc(300*time.Millisecond, func() {
		cluster.Bucket.SetFault(buckettest.Healthy)
		for _, n := range cluster.Nodes {
			n.Inbound.Open()
		}
	})
	// It commits nothing, and only an owner can run it.
	a.Exec("db", "DELETE FROM t WHERE 0")
	a.Want("db", count, "1")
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
