package node_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/cluster/peer/pb"
	"github.com/coveydb/covey/internal/config"
	"github.com/coveydb/covey/internal/node/nodetest"
)

func usageThrough(t *testing.T, n *nodetest.Node, object string) call.Usage {
	t.Helper()
	status, err := n.Inspect(t.Context(), object)
	if err != nil {
		t.Fatal(err)
	}
	return status.Usage
}

func wantUsage(t *testing.T, n *nodetest.Node, calls, rows uint64) call.Usage {
	t.Helper()
	got := usageThrough(t, n, "db")
	if got.Calls != calls || got.RowsWritten != rows {
		t.Fatalf("through %s, db has used %+v; want %d calls and %d rows", n.Name, got, calls, rows)
	}
	return got
}

func awaitCalls(t *testing.T, cluster *nodetest.Cluster, n *nodetest.Node, calls uint64) {
	t.Helper()
	cluster.Eventually(fmt.Sprint(calls, " calls are counted"), func() bool { return usageThrough(t, n, "db").Calls >= calls })
}

// readOnReplica makes calls, until the node has served so many itself, and returns how many that took.
func readOnReplica(n *nodetest.Node, reads int) (calls uint64) {
	for ; reads > 0; calls++ {
		if n.Exec("db", count).GetByReplica() {
			reads--
		}
	}
	return calls
}

// used starts a cluster in which db has had one call that wrote two rows.
func used(t *testing.T) (cluster *nodetest.Cluster, a, b, c *nodetest.Node) {
	cluster, a, b, c = three(t, nil)
	a.Exec("db", create, insert, insert)
	cluster.AwaitReplicated("db", 3)
	return cluster, a, b, c
}

func TestA2_UsageCountsReplicaReadsAndCostsNoBucketRequest(t *testing.T) {
	cluster, a, b, c := used(t)
	before := wantUsage(t, b, 1, 2)
	swaps := countRequests(cluster, bucket.OpSwap, "")
	calls := 1 + readOnReplica(b, 20) + readOnReplica(c, 30)
	awaitCalls(t, cluster, a, calls)
	for _, n := range cluster.Nodes {
		if got := wantUsage(t, n, calls, 2); got.PagesRead < before.PagesRead+50 || got.Run <= before.Run {
			t.Fatalf("50 reads took the usage from %+v to %+v", before, got)
		}
	}
	if swaps.Load() != 0 {
		t.Fatalf("the count cost %d swaps", swaps.Load())
	}
}

func TestA2_UsageIsExactAcrossSealsAndHandoversUnderLoad(t *testing.T) {
	cluster, a, b, c := used(t)
	var calls atomic.Uint64
	var stop atomic.Bool
	var readers sync.WaitGroup
	for _, n := range []*nodetest.Node{a, b, b, c, c} {
		readers.Go(func() {
			for !stop.Load() {
				if _, err := n.Try("db", count); err != nil {
					t.Error(err)
					return
				}
				calls.Add(1)
			}
		})
	}
	handOver := func(n *nodetest.Node) {
		goal := calls.Load() + 200
		cluster.Eventually("the readers go on", func() bool { return calls.Load() >= goal || t.Failed() })
		if err := n.Drain(t.Context()); err != nil {
			t.Error(err)
		}
	}
	handOver(a)
	handOver(b)
	stop.Store(true)
	readers.Wait()
	seal(t, c, "db")
	if got := cluster.Status("db"); !got.Manifest.Sealed || got.Manifest.Usage != wantUsage(t, c, 1+calls.Load(), 2) {
		t.Fatalf("the manifest has %+v", got.Manifest.Usage)
	}
}

func TestA2_UsageIsExactAcrossAStopInAnyOrder(t *testing.T) {
	cluster, _, _, _ := used(t)
	calls := uint64(1)
	for _, ownerStops := range []int{0, 1, 2} {
		owner := cluster.Owner("db")
		order := slices.DeleteFunc(slices.Clone(cluster.Nodes), func(n *nodetest.Node) bool { return n == owner })
		calls += readOnReplica(order[0], 5) + readOnReplica(order[1], 5)
		for _, n := range slices.Insert(order, ownerStops, owner) {
			n.Stop()
		}
		for _, n := range cluster.Nodes {
			n.Start()
		}
		wantUsage(t, owner, calls, 2)
		owner.Exec("db", count)
		cluster.AwaitReplicated("db", 3)
		calls++
	}
}

func TestA2_ReadTransactionThatOutlivesASealIsCountedByTheNextOwner(t *testing.T) {
	cluster, a, b, _ := used(t)
	open := leaveOpen(t, b, "db", "BEGIN TRANSACTION READONLY", count)
	seal(t, a, "db")
	wantUsage(t, a, 2, 2)
	if response, err := finish(t, b, "db", open, count); err != nil || !response.GetByReplica() {
		t.Fatalf("got %v, %v", response, err)
	}
	for range 2 {
		b.Stop()
		b.Start()
	}
	a.Exec("db", count)
	awaitCalls(t, cluster, a, 4)
	seal(t, a, "db")
	wantUsage(t, a, 4, 2)
}

// savedCalls is the total in a node's book on its disk.
func savedCalls(t *testing.T, n *nodetest.Node) (calls uint64) {
	saved := new(pb.Letter)
	if data, err := n.Store.LoadUsage(); err != nil || saved.UnmarshalVT(data) != nil {
		t.Fatalf("the book of %s cannot be read: %v", n.Name, err)
	}
	for _, total := range saved.GetTotals() {
		calls += total.GetCalls()
	}
	return calls
}

func TestA3_UsageThatNoManifestHasSurvivesATakeover(t *testing.T) {
	cluster, a, b, c := used(t)
	calls := 1 + readOnReplica(b, 20)
	cluster.Eventually("a member has saved the total", func() bool { return savedCalls(t, c) == calls })
	if stored := cluster.Status("db").Manifest.Usage; stored.Calls != 0 {
		t.Fatalf("the story needs a manifest that lacks the calls: %+v", stored)
	}
	// The claimant has heard nothing itself, and the only member that has, has restarted since.
	b.Crash()
	c.Crash()
	a.Crash()
	for _, n := range []*nodetest.Node{a, b} {
		if err := os.Remove(filepath.Join(n.Dir, "store", "usage")); err != nil {
			t.Fatal(err)
		}
	}
	c.Start()
	wantUsage(t, c, calls, 2)
	b.Start()
	b.Exec("db", insert)
	wantUsage(t, b, calls+1, 3)
}

func TestA4_UsageOutlivesARestoreButNotTheObject(t *testing.T) {
	_, a, b, _ := used(t)
	service, at := historyOn(t, b), time.Now()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	a.Exec("db", insert)
	calls := 2 + readOnReplica(b, 3)
	must(service.Restore(t.Context(), "db", at))
	wantUsage(t, a, calls, 3)

	must(service.Fork(t.Context(), "db", "fork", time.Time{}))
	if got := usageThrough(t, a, "fork"); got != (call.Usage{}) {
		t.Fatalf("a fork starts at %+v", got)
	}
	empty := filepath.Join(t.TempDir(), "empty.db")
	must(os.WriteFile(empty, nil, 0o600))
	must(service.Import(t.Context(), "db", empty, true))
	wantUsage(t, a, calls, 3)
	must(service.Delete(t.Context(), "db", false))
	must(service.Restore(t.Context(), "db", at))
	wantUsage(t, a, calls, 3)

	must(service.Delete(t.Context(), "db", false))
	a.Exec("db", create)
	wantUsage(t, b, 1, 0)
	must(service.Delete(t.Context(), "db", false))
	must(service.Fork(t.Context(), "fork", "db", time.Time{}))
	wantUsage(t, b, 0, 0)
}

func TestA2_FrozenReplicaDoesNotKeepASealFromItsGate(t *testing.T) {
	cluster, a, b, _ := three(t, func(s *config.Settings) { s.AckGate = 5 * time.Second })
	a.Exec("db", create)
	cluster.AwaitReplicated("db", 3)
	readOnReplica(b, 1)
	b.Inbound.Shut()
	if err := a.Drain(t.Context()); err != nil {
		t.Fatal(err)
	}
}

// The upkeep skips an object that has been quiet for a second. Asking a node about it would end that, so this watches the bucket.
func TestQuietObjectIsStillSealedWithAllItsUsage(t *testing.T) {
	cluster, a, b, c := three(t, func(s *config.Settings) { s.Idle = 3 * time.Second })
	a.Exec("db", create, insert, insert)
	cluster.AwaitReplicated("db", 3)
	calls := 1 + readOnReplica(b, 5)
	stored := archive.New(cluster.Bucket)
	cluster.Eventually("the idle object is sealed", func() bool {
		m, err := stored.Manifest(t.Context(), "db")
		return err == nil && m.Sealed
	})
	wantUsage(t, c, calls, 2)
	c.Want("db", count, "2")
}
