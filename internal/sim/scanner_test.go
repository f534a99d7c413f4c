package sim

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/coveydb/covey/internal/cluster/placement"
	"github.com/coveydb/covey/internal/object"
)

// These are scripts for what only the scanner finds. Seeds miss it, since their calls find it first.

// scanInterval is the time between two walks of a node's copies.
const scanInterval = time.Minute

// withIdleObject plays a script on five sound nodes, at any moment between two walks. Three of them
// have an object, which stays resident with no call.
func withIdleObject(t *testing.T, script func(w *world, db *database)) {
	calm := func(w *world) {
		s := &w.scenario
		w.weather, s.machines, s.objects = weather{}, 5, 1
		s.settings.Replicas, s.settings.Idle, s.settings.ReplicaIdle = 3, time.Hour, time.Hour
	}
	for seed := range uint64(20) {
		result := play(seed, nil, func(w *world) {
			db := w.databases[0]
			w.healAll()
			db.requireAnswer(w.nodes[0].process, true)
			w.settle()
			w.runFor(w.within(2 * scanInterval))
			script(w, db)
		}, calm)
		if result.Violation != nil {
			t.Fatalf("seed %d: %v", seed, result.Violation)
		}
	}
}

func TestT12_AnOrphanIsAdoptedAfterItsClaimantFails(t *testing.T) {
	withIdleObject(t, func(w *world, db *database) {
		m := db.bucket.manifest
		claimant := w.nodes[slices.IndexFunc(w.nodes, func(n *node) bool { return !m.Set.Has(n.id) })]
		claimant.bucketTrouble = trouble{since: w.now, until: forever}
		// The owner's registration goes at once, so that the claimant has the lease before any member looks.
		owner := w.byID[m.Writer]
		owner.crash()
		owner.registration = placement.Node{}
		w.announceMembership()
		claimant.process.operate(db, func(ctx context.Context, o *object.Object) { _, _ = o.Locate(ctx, object.Wants{}) })
		w.runFor(time.Second)
		w.require(db.lease.Holder == claimant.id, Stuck, "the lease is %+v, and not the claimant's", db.lease)
		freed := w.runUntil(scanInterval, func() bool { return db.liveLease().Holder != claimant.id })
		w.require(freed && db.bucket.manifest.Epoch == m.Epoch, Stuck, "the claimant does not fail, under %s", describe(db.bucket.manifest))

		adopted := w.runUntil(2*scanInterval, func() bool { return db.bucket.manifest.Sealed })
		w.require(adopted, Stuck, "nobody adopts the orphan")
	})
}

func TestT12_ALeaseThatCouldNotBeFreedHidesNoOrphan(t *testing.T) {
	withIdleObject(t, func(w *world, db *database) {
		m := db.bucket.manifest
		claimant := w.nodes[slices.IndexFunc(w.nodes, func(n *node) bool { return !m.Set.Has(n.id) })]
		owner := w.byID[m.Writer]
		owner.crash()
		owner.registration = placement.Node{}
		w.announceMembership()
		claimant.process.operate(db, func(ctx context.Context, o *object.Object) { _, _ = o.Locate(ctx, object.Wants{}) })
		for db.lease.Holder == owner.id {
			w.takeStep()
		}
		claimant.bucketCutUntil, claimant.placementCutUntil = w.now+scanInterval/2, w.now+scanInterval/2
		w.runFor(scanInterval / 2)
		w.require(claimant.process.operations == 0 && db.liveLease().Holder == claimant.id && db.bucket.manifest.Epoch == m.Epoch,
			Stuck, "the claimant does not fail and keep the lease, under %s", describe(db.bucket.manifest))

		adopted := w.runUntil(scanInterval+scanInterval/2, func() bool { return db.bucket.manifest.Sealed })
		w.require(adopted, Stuck, "nobody adopts the orphan")
	})
}

func TestT12_AFailedTakeoverLeavesATraceOfAnOrphanThatHasNoCopy(t *testing.T) {
	for _, claimantLeaves := range []bool{false, true} {
		withIdleObject(t, func(w *world, db *database) {
			w.sealAll()
			for _, p := range w.running() {
				evictCopy(p, db)
			}
			// So that no node still has doubts about the last owner.
			w.runFor(3 * scanInterval)
			hasCopy := func(n *node) bool { return !n.state(db).Lineage.Empty() }
			w.require(!slices.ContainsFunc(w.nodes, hasCopy), Stuck, "a copy stays")

			// The claimant's swap lands, and it never hears so.
			claimant := w.nodes[0]
			claimant.process.operate(db, func(ctx context.Context, o *object.Object) { _, _ = o.Locate(ctx, object.Wants{}) })
			for db.bucket.manifest.Sealed {
				w.takeStep()
			}
			claimant.bucketCutUntil = w.now + scanInterval/2
			gaveUp := w.runUntil(scanInterval/2, func() bool { return claimant.process.operations == 0 })
			w.require(gaveUp && !slices.ContainsFunc(w.nodes, hasCopy), Stuck, "the takeover does not fail")
			if claimantLeaves {
				claimant.crash()
			}

			adopted := w.runUntil(2*scanInterval, func() bool { return db.bucket.manifest.Sealed })
			w.require(adopted, Stuck, "nobody adopts the orphan")
		})
	}
}

func TestT12_AClaimThatDidNothingLeavesNoDeadLease(t *testing.T) {
	withIdleObject(t, func(w *world, db *database) {
		w.sealAll()
		claimant := w.nodes[0]
		claimant.bucketCutUntil = forever
		claimant.process.operate(db, func(ctx context.Context, o *object.Object) { _, _ = o.Locate(ctx, object.Wants{}) })
		for db.lease.Holder == "" {
			w.takeStep()
		}
		w.require(w.runUntil(scanInterval, func() bool { return claimant.process.operations == 0 }), Stuck, "the claim does not end")
		w.require(db.lease == placement.Lease{}, Restless, "the lease is %+v", db.lease)
	})
}

func TestT12_ALeaseThatIsRetakenTooLateIsGivenBack(t *testing.T) {
	withIdleObject(t, func(w *world, db *database) {
		owner := w.byID[db.bucket.manifest.Writer].process
		owner.operate(db, func(ctx context.Context, o *object.Object) { _ = o.Seal(ctx) })
		for !db.bucket.manifest.Sealed {
			w.takeStep()
		}
		// One of these reaches etcd after the residency has freed its lease.
		for len(owner.objects.Residencies()) > 0 {
			owner.spawn(owner.objects.RetakeLeases)
			w.runFor(100 * time.Microsecond)
		}
		w.runFor(quietTime)
		w.require(w.runUntil(2*scanInterval, func() bool { return db.lease == placement.Lease{} }), Stuck, "the lease stays %+v", db.lease)
	})
}

func TestM3_AnIdleReplicaThatAReadFindsDamagedIsMended(t *testing.T) {
	withIdleObject(t, func(w *world, db *database) {
		m := db.bucket.manifest
		replica := w.byID[m.Set.Members[1]]
		replica.process.disk.copies[db.index].rotten = true
		db.requireAnswer(replica.process, false)
		w.require(replica.state(db).Damaged || w.paths[damageMended] > 0, Stuck, "the read does not meet the damage")

		mended := w.runUntil(scanInterval+quietTime, func() bool { return replica.state(db).whole() == db.shown.state })
		w.require(mended && !replica.state(db).Damaged, Stuck, "the copy on %s stays damaged", replica.id)
	})
}

func TestM1_ACopyThatWasSealedWhileItsNodeStartedIsDropped(t *testing.T) {
	const startTime = 30 * time.Second
	withIdleObject(t, func(w *world, db *database) {
		m := db.bucket.manifest
		owner, replica := w.byID[m.Writer], w.byID[m.Set.Members[1]]
		replica.crash()
		replica.settings.ReplicaIdle = 2 * startTime
		replica.startSlowly(startTime)
		db.requireAnswer(owner.process, true)
		owner.process.operate(db, func(ctx context.Context, o *object.Object) { _ = o.Seal(ctx) })
		w.require(w.runUntil(startTime/2, func() bool { return db.bucket.manifest.Sealed }), Stuck, "the owner does not seal")
		// So the copy is in doubt before the scanner's first walk.
		owner.crash()

		held := func() bool { return !replica.state(db).Lineage.Head().IsZero() }
		w.runFor(startTime)
		w.require(held(), Stuck, "%s drops its copy early", replica.id)
		w.require(w.runUntil(3*scanInterval, func() bool { return !held() }), Stuck, "%s keeps its copy", replica.id)
	})
}

func TestT12_AnOwnerThatADeadClaimantFencedLeavesNoOrphan(t *testing.T) {
	for _, outage := range []time.Duration{0, 40 * time.Second} {
		withIdleObject(t, func(w *world, db *database) {
			owner := w.byID[db.bucket.manifest.Writer].process
			db.requireAnswer(owner, true)
			fenced := db.bucket.manifest
			fenced.Fence, fenced.Writer = fenced.Fence+1, fenced.Set.Members[1]
			w.require(db.land(db.bucket.next(fenced, content{}, content{})), Stuck, "the fence does not land")
			owner.operate(db, func(ctx context.Context, o *object.Object) { _ = o.Seal(ctx) })
			resident := func() bool { return len(owner.objects.Residencies()) > 0 }
			for end := w.now + quietTime; resident() && w.now < end; {
				w.runFor(100 * time.Microsecond)
			}
			w.require(!resident(), Stuck, "the owner misses the fence")
			for _, n := range w.nodes {
				n.bucketCutUntil = w.now + outage
			}

			shipped := w.runUntil(outage+quietTime, func() bool { return db.bucket.whole() == db.shown.state })
			w.require(shipped, LossUnbounded, "the bucket has only %q of %q", db.bucket.whole(), db.shown.state)
		})
	}
}
