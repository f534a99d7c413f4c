package node_test

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/archive/bucket/buckettest"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/config"
	"github.com/coveydb/covey/internal/node/nodetest"
	"github.com/coveydb/covey/internal/router"
)

// oftenPack leaves more than a minute between two manifests. With one copy, no slow replica can cause one sooner.
func oftenPack(s *config.Settings) { s.ShipInterval, s.Replicas = 250*time.Millisecond, 1 }

func awaitPacked(cluster *nodetest.Cluster, objects ...string) {
	for _, object := range objects {
		cluster.Eventually("packs hold all of "+object, func() bool {
			status := cluster.Status(object)
			return status.Progress.Bucket == status.Progress.Head && status.Manifest.Position() != status.Progress.Head
		})
	}
}

// wipeAll leaves nobody time to take over, or to ship.
func wipeAll(cluster *nodetest.Cluster) {
	cluster.Bucket.SetFault(buckettest.Refuse)
	for _, n := range cluster.Nodes {
		n.Wipe()
	}
	cluster.Bucket.SetFault(buckettest.Healthy)
	for _, n := range cluster.Nodes {
		n.Start()
	}
}

func TestP1_P6_BusyObjectsWriteOnlyPacksAndASealDeletesThem(t *testing.T) {
	cluster, a, _, _ := three(t, oftenPack)
	objects := []string{"x", "y", "z"}
	for _, object := range objects {
		a.Exec(object, create)
	}
	var others atomic.Int64
	cluster.Bucket.SetFaults(func(op, key string) buckettest.Fault {
		if (op == bucket.OpPut || op == bucket.OpSwap) && !strings.HasPrefix(key, "packs/") {
			others.Add(1)
		}
		return buckettest.Healthy
	})
	for range 3 {
		for _, object := range objects {
			a.Exec(object, insert)
		}
		awaitPacked(cluster, objects...)
	}
	if n := others.Load(); n > 0 {
		t.Errorf("there were %d writes beside the packs", n)
	}
	if lag := a.Metric("covey_bucket_lag_bytes"); lag != 0 {
		t.Errorf("the lag is %v with everything in packs", lag)
	}
	if a.Stop(); len(cluster.Bucket.Keys("packs/")) > 0 {
		t.Errorf("a clean stop has left %v", cluster.Bucket.Keys("packs/"))
	}
}

func TestP3_DamagedPackStopsARecoveryUntilThatIsAccepted(t *testing.T) {
	cluster, a, b, _ := three(t, func(s *config.Settings) { oftenPack(s); s.ProceedOnQuorumLoss = true })
	a.Exec("db", create, insert)
	awaitPacked(cluster, "db")
	a.Exec("db", insert)
	awaitPacked(cluster, "db")
	wipeAll(cluster)
	packs := cluster.Bucket.Keys("packs/")
	last := packs[len(packs)-1]
	if err := cluster.Bucket.Put(t.Context(), last, []byte("not a pack")); err != nil {
		t.Fatal(err)
	}

	_, err := b.Try("db", count)
	wantCode(t, err, call.CodeDamaged, last)
	wantCode(t, b.Recover(t.Context(), "db", router.Recovery{}), call.CodeDamaged, "--accept-damage")
	if err := b.Recover(t.Context(), "db", router.Recovery{AcceptDamage: true, Claimant: a.ID()}); err != nil {
		t.Fatal(err)
	}
	if b.Want("db", count, "1"); cluster.Status("db").Manifest.Loss == nil {
		t.Error("no loss is recorded")
	}
}

func TestQ1_FailoverIsOneReadAndOneSwapAndHoldsNoSlotMeanwhile(t *testing.T) {
	// More than the slots of both survivors.
	const objects = 150
	cluster, a, b, c := three(t, func(s *config.Settings) { s.SpreadObjects = objects })
	for i := range objects {
		a.Exec(fmt.Sprint("db", i), create, insert)
		cluster.AwaitReplicated(fmt.Sprint("db", i), 3)
	}
	var swaps, puts atomic.Int64
	cluster.Bucket.SetFaults(func(op, key string) buckettest.Fault {
		switch {
		case op == bucket.OpPut:
			puts.Add(1)
		case op == bucket.OpSwap && strings.HasPrefix(key, "manifests/"):
			swaps.Add(1)
			return buckettest.Freeze
		}
		return buckettest.Healthy
	})
	a.Crash()
	// The old owner's last swaps, if any, have ended with it.
	swaps.Store(0)
	var calls sync.WaitGroup
	for i := range objects {
		calls.Go(func() { _, _ = []*nodetest.Node{b, c}[i%2].Try(fmt.Sprint("db", i), count) })
	}
	cluster.Eventually("the takeovers wait for their swaps together", func() bool { return swaps.Load() > 2*64 })
	if n := puts.Load(); n != 0 {
		t.Errorf("%d uploads came before the swaps", n)
	}
	cluster.Bucket.SetFault(buckettest.Healthy)
	calls.Wait()
	for i := range objects {
		b.Want(fmt.Sprint("db", i), count, "1")
	}
}
