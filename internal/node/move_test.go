package node_test

import (
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/config"
	"github.com/coveydb/covey/internal/node/nodetest"
	"github.com/coveydb/covey/internal/object"
	"github.com/coveydb/covey/internal/protocol"
)

func moveTo(t *testing.T, through, heir *nodetest.Node, name string) {
	t.Helper()
	if _, err := through.Move(t.Context(), name, object.Move{Heir: heir.ID()}); err != nil {
		t.Fatal(err)
	}
}

func sumOf(c *nodetest.Cluster, metric string) (sum float64) {
	for _, n := range c.Running() {
		sum += n.Metric(metric)
	}
	return sum
}

func TestS6MovesFailNoWriteAndNeedNoVote(t *testing.T) {
	cluster := nodetest.New(t, 5, bucketFarBehind)
	cluster.Nodes[0].Exec("db", create, insertMegabytes(3))
	var writers errgroup.Group
	var written atomic.Int64
	var done atomic.Bool
	for _, n := range cluster.Nodes {
		writers.Go(func() error {
			for !done.Load() && t.Context().Err() == nil {
				// With no key, a write that was in doubt would fail.
				if _, err := n.Try("db", insert); err != nil {
					return err
				}
				written.Add(1)
			}
			return nil
		})
	}
	for i := 1; i <= 10; i++ {
		heir := cluster.Nodes[i%5]
		moveTo(t, cluster.Nodes[2], heir, "db")
		if owner := cluster.Owner("db"); owner != heir {
			t.Fatalf("after move %d the owner is not %s", i, heir.Name)
		}
	}
	done.Store(true)
	if err := writers.Wait(); err != nil {
		t.Fatal(err)
	}
	cluster.Nodes[1].Want("db", "SELECT count(*) FROM t WHERE length(body) < 1000", strconv.FormatInt(written.Load(), 10))
	if votes := sumOf(cluster, "covey_takeovers_total"); votes != 0 {
		t.Errorf("%v moves needed a vote", votes)
	}
}

func TestS6AMoveWaitsForAnOpenTransactionAndHoldsUpNobody(t *testing.T) {
	cluster := nodetest.New(t, 4, endlessGrace)
	a := cluster.Nodes[0]
	a.Exec("db", create)
	set := cluster.Status("db").Manifest.Set
	heir := cluster.Nodes[slices.IndexFunc(cluster.Nodes, func(n *nodetest.Node) bool { return !set.Has(n.ID()) })]
	open := leaveOpen(t, a, "db", "BEGIN", insert)
	var moving errgroup.Group
	moving.Go(func() error {
		_, err := a.Move(t.Context(), "db", object.Move{Heir: heir.ID()})
		return err
	})
	cluster.Eventually("the heir has a copy", func() bool { return hasCopy(t, heir, "db") })
	for range 200 {
		a.Want("db", count, "0")
	}
	if _, err := finish(t, a, "db", open, "COMMIT"); err != nil {
		t.Fatal(err)
	}
	if err := moving.Wait(); err != nil || cluster.Owner("db") != heir {
		t.Fatalf("it did not move: %v", err)
	}
	heir.Want("db", count, "1")
}

func TestS6AMoveWakesASealedObjectAndCreatesNone(t *testing.T) {
	cluster, a, b, _ := three(t, nil)
	a.Exec("db", create)
	seal(t, a, "db")
	_, err := a.Move(t.Context(), "db", object.Move{Heir: b.ID(), Owner: a.ID()})
	wantCode(t, err, call.CodeNotFound, "not resident")
	if !cluster.Status("db").Manifest.Sealed {
		t.Error("a rebalance woke it")
	}
	if moveTo(t, a, b, "db"); cluster.Owner("db") != b {
		t.Error("it is not awake on its heir")
	}
	_, err = a.Move(t.Context(), "other", object.Move{Heir: b.ID()})
	wantCode(t, err, call.CodeNotFound, `"other"`)
}

func TestS5ACopyMovesAndLeavesItsOldDisk(t *testing.T) {
	cluster, a, b, c := three(t, bucketFarBehind)
	a.Exec("db", create, insert)
	cluster.AwaitReplicated("db", 3)
	d := cluster.Add()
	wanted := protocol.Set{Members: []protocol.NodeID{a.ID(), b.ID(), d.ID()}, Quorum: 2}
	if _, err := b.Move(t.Context(), "db", object.Move{Owner: a.ID(), Members: wanted.Members}); err != nil {
		t.Fatal(err)
	}
	if m := cluster.Status("db").Manifest; !m.Set.Equal(wanted) || m.Epoch != 1 || !hasCopy(t, d, "db") {
		t.Fatalf("the manifest is %+v", m.Manifest)
	}
	cluster.Eventually("the old copy is gone", func() bool { return !hasCopy(t, c, "db") })
	c.Want("db", count, "1")
}

func TestS7TheNodeThatIsCalledOwnsUntilItIsCrowded(t *testing.T) {
	cluster, a, _, _ := three(t, func(s *config.Settings) { s.ReplicaFsync = false })
	for i := range 33 {
		if owned := a.Metric("covey_resident_objects"); owned != float64(i) {
			t.Fatalf("it owns %v of the first %d", owned, i)
		}
		a.Exec(fmt.Sprint("db", i), create)
	}
	if cluster.Owner("db32") == a {
		t.Error("it kept the 33rd")
	}
}

func TestS7ANodeThatIsShortOfDiskTakesNoNewCopy(t *testing.T) {
	cluster := nodetest.New(t, 4, nil)
	short := cluster.Nodes[3]
	short.Stop()
	short.Settings.MinFreeBytes = 1 << 60
	short.Start()
	for i := range 12 {
		name := fmt.Sprint("db", i)
		cluster.Nodes[i%4].Exec(name, create)
		if set := cluster.Status(name).Manifest.Set; set.Has(short.ID()) || len(set.Members) != 3 {
			t.Fatalf("%s has the set %v", name, set)
		}
	}
}

func TestT12ADepartureCostsNoRequestForOtherNodesObjects(t *testing.T) {
	const objects = 300
	cluster := nodetest.New(t, 3, func(s *config.Settings) { s.ReplicaFsync, s.SpreadObjects = false, objects })
	for i := range objects {
		cluster.Nodes[0].Exec(fmt.Sprint("db", i), create)
	}
	cluster.AwaitReplicated(fmt.Sprint("db", objects-1), 3)
	before := sumOf(cluster, "covey_placement_requests_total")
	visitor := cluster.Add()
	// It sorts last, so each scan has been through the others by the time that it is adopted.
	visitor.Exec("zz", create)
	cluster.AwaitReplicated("zz", 3)
	visitor.Crash()
	cluster.Eventually("its object has been adopted", func() bool { return cluster.Status("zz").Manifest.Epoch > 1 })
	if requests := sumOf(cluster, "covey_placement_requests_total") - before; requests > objects/2 {
		t.Errorf("a node came and went with one object, and that took %v requests", requests)
	}
}
