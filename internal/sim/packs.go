package sim

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/coveydb/covey/internal/archive/pack"
	"github.com/coveydb/covey/internal/format"
	"github.com/coveydb/covey/internal/object"
	"github.com/coveydb/covey/internal/protocol"
)

// uploadTime is more than a healthy simulated bucket takes over the requests that one
// write waits for: the rest of a swap, another swap or pack, and a read of the disk.
const uploadTime = 100 * time.Millisecond

// packed is one object's entry in a pack that the bucket holds.
type packed struct {
	key      string
	epoch    protocol.Epoch
	from, to uint64
}

// packLanded notes what a pack holds.
func (w *world) packLanded(key string, data []byte) {
	w.reach(packWritten)
	entries, err := pack.Entries(data)
	if err != nil {
		w.fail(WrongData, "%s cannot be read: %v", key, err)
	}
	for _, e := range entries {
		db, head := w.database(e.Object), e.Head()
		db.packed = append(db.packed, packed{key, head.Epoch, e.From, head.Length})
		w.logf("bucket  %s has %s from %d to %v", key, db.name, e.From, head)
	}
}

// packDeleted requires a manifest to have made each entry needless (P6).
func (w *world) packDeleted(key string) {
	w.reach(packDeleted)
	for _, db := range w.databases {
		m := db.bucket.manifest
		db.packed = slices.DeleteFunc(db.packed, func(p packed) bool {
			if p.key == key && p.epoch == m.Epoch && p.to > m.Lineage.Length {
				w.fail(LossUnbounded, "%s is deleted with %s up to %d, under %s", key, db.name, p.to, describe(m))
			}
			return p.key == key
		})
	}
}

// keptLength is the WAL length that would outlive every disk.
func (db *database) keptLength() uint64 {
	m := db.bucket.manifest
	for length := m.Lineage.Length; ; {
		i := slices.IndexFunc(db.packed, func(p packed) bool { return p.epoch == m.Epoch && p.from <= length && length < p.to })
		if i < 0 {
			return length
		}
		length = db.packed[i].to
	}
}

// kept is a state that the bucket held at some moment.
type kept struct {
	epoch  protocol.Epoch
	length uint64
}

// noteFence remembers what the bucket holds as a claimant fences it. No loss may go back further.
func (db *database) noteFence(next stored) {
	if m := next.manifest; m.Fence > m.Epoch {
		db.keptAtFence[next.revision] = kept{m.Epoch, db.keptLength()}
	}
}

// checkSalvage requires a takeover that accepts a loss to have fenced the manifest, and to keep what packs held then (P3, P5).
func (db *database) checkSalvage(known stored, m protocol.Manifest) {
	was := known.manifest
	if !was.MayBePacked() || known.revision != db.bucket.revision {
		return
	}
	held, fenced := db.keptAtFence[known.revision]
	if !fenced || m.Lineage.Length < held.length {
		db.w.fail(LossUnbounded, "%s follows %s, whose packs held %d when it was fenced (%t)", describe(m), describe(was), held.length, fenced)
	}
	db.w.reachIf(held.length > was.Lineage.Length, salvagedFromPacks)
}

// export reads an object as `covey export --bucket` does. It must get all that the
// bucket held before, and nothing that could still be taken back.
func export(p *process, db *database) {
	before := kept{db.bucket.manifest.Epoch, db.keptLength()}
	p.spawn(func() {
		ctx := context.Background()
		var seen stored
		tail, err := p.objects.Packs.Newest(ctx, db.name, func() (protocol.Manifest, error) {
			m, err := bucketClient{p}.Manifest(ctx, db.name)
			if err != nil {
				return protocol.Manifest{}, err
			}
			seen = db.revision(m.Image)
			return m.Manifest, nil
		})
		if err != nil {
			return
		}
		var beyond strings.Builder
		head := tail.Lineage().Head()
		if err := errors.Join(tail.Damage, tail.WriteWAL(ctx, &beyond, seen.end(), head.Length)); err != nil {
			p.w.fail(WrongData, "the packs of %s: %v", db.name, err)
		}
		state := seen.whole() + beyond.String()
		p.logf("exports %s at %v: %q", db.name, head, state)
		p.reachIf(beyond.Len() > 0, exportedFromPacks)
		if head.Epoch != seen.manifest.Epoch || !strings.HasPrefix(db.written[head.Epoch], state) && beyond.Len() > 0 {
			p.w.fail(BucketGap, "%s is exported as %q at %v, under %s", db.name, state, head, describe(seen.manifest))
		}
		if head.Epoch == before.epoch && head.Length < before.length {
			p.w.fail(LossUnbounded, "%s is exported at %v, but the bucket held %d before", db.name, head, before.length)
		}
		if beyond.Len() > 0 {
			db.show(head.Epoch, state)
		}
	})
}

// collectPacks is a collection that takes every pack to be old.
func collectPacks(p *process, _ *database) {
	p.spawn(func() {
		deleted, _ := p.objects.Packs.Collect(context.Background(), p.w.wallTime(), func(ctx context.Context, name string) (protocol.Manifest, error) {
			m, err := bucketClient{p}.Manifest(ctx, name)
			if err != nil {
				return protocol.Manifest{}, err
			}
			return m.Manifest, nil
		})
		p.reachIf(len(deleted) > 0, packCollected)
	})
}

// raiseLevel lets one node, and so the cluster, use packs and lazy bases.
func raiseLevel(p *process, _ *database) {
	p.w.scenario.level = format.Packed
	p.level.Raise(format.Packed)
}

// requireBound has a healed cluster take writes, and requires each to be in the bucket
// one ship interval and one upload after it was acknowledged. If the bucket is away
// for a while, they must arrive once it is back, with no further write.
func (w *world) requireBound() {
	db, interval := oneOf(w, w.databases...), w.scenario.settings.ShipInterval
	// The pause after a pack that failed before the healing.
	w.runFor(quietTime)
	for range 3 {
		for range 1 + w.rng.IntN(3) {
			db.requireAnswer(oneOf(w, w.nodes...).process, true)
		}
		due, written := db.acknowledgedAt+interval+uploadTime, db.shown.state
		if w.chance(0.3) {
			back := w.now + interval + w.aWhile()
			for _, n := range w.nodes {
				n.bucketCutUntil = back
			}
			due = back + quietTime
		}
		w.runFor(max(due-w.now, 0))
		export(oneOf(w, w.nodes...).process, db)
		held := uint64(len(db.bucket.whole())) + db.keptLength() - db.bucket.end()
		w.require(held >= uint64(len(written)), LossUnbounded, "%s was acknowledged as %q, and the bucket has only %d bytes of that, under %s",
			db.name, written, held, describe(db.bucket.manifest))
	}
	w.settle()
}

// acceptLossOfLiveOwner cuts an owner off with its whole set, and has an operator accept
// the loss on another node. The owner reaches the bucket, so it must stop
// acknowledging within an interval and a few requests (P5).
func (w *world) acceptLossOfLiveOwner() {
	db := oneOf(w, w.databases...)
	db.requireAnswer(oneOf(w, w.nodes...).process, true)
	m := db.bucket.manifest
	owner := w.byID[m.Writer].process
	if m.Sealed || len(m.Set.Members) == len(w.nodes) || !owner.owns(db) {
		return
	}
	var outside []*node
	for _, a := range w.nodes {
		if m.Set.Has(a.id) {
			continue
		}
		outside = append(outside, a)
		for _, id := range m.Set.Members {
			cut := link{trouble{since: w.now, until: forever}, true}
			w.cut(a, w.byID[id], cut)
			w.cut(w.byID[id], a, cut)
		}
	}
	stop, interval := false, w.scenario.settings.ShipInterval
	var pester func()
	pester = func() {
		if !stop {
			db.send(owner, true)
			w.after(w.within(max(interval/2, 100*time.Millisecond)), pester)
		}
	}
	pester()
	db.mayLose = true
	rescuer := oneOf(w, outside...).process
	rescuer.operate(db, func(ctx context.Context, o *object.Object) {
		dropLease(rescuer, db)
		_, _ = o.Locate(ctx, object.Wants{AcceptLoss: true})
	})
	if w.runUntil(settleLimit, func() bool { return rescuer.operations == 0 }); db.lostBefore > m.Epoch {
		w.reach(liveOwnerLost)
		// It finds out from the pack that follows its first write from now on.
		w.runFor(2*interval + 3*uploadTime)
		seen := db.lostAnswers
		w.runFor(interval + 3*uploadTime)
		export(rescuer, db)
		w.require(db.lostAnswers == seen, LossUnbounded, "%s still acknowledges writes to %s, after its loss was accepted", owner.id, db.name)
	}
	stop = true
	w.healAll()
}

// requireNoPacks requires sealed objects to leave no pack that a collection would not delete.
func (w *world) requireNoPacks() {
	w.require(w.runUntil(settleLimit, func() bool {
		collectPacks(w.nodes[0].process, nil)
		w.settle()
		return !slices.ContainsFunc(w.keys, func(k key) bool { return strings.HasPrefix(k.Key, "packs/") })
	}), Stuck, "packs stay after every object was sealed")
}

func (w *world) strainPacks() {
	if w.requireBound(); w.chance(0.5) {
		w.acceptLossOfLiveOwner()
	}
}
