package sim

import (
	"context"
	"slices"
	"time"

	"github.com/coveydb/covey/internal/cluster/placement"
	"github.com/coveydb/covey/internal/object"
)

// moves is how many calls and faults a run makes before it heals.
const moves = 120

// fault is something done to a running node, or to its part in one object.
type fault func(*process, *database)

// Listing a fault twice makes it likelier.
var faults = []fault{
	crash, crash, drain, pause, isolate, isolate, split, cutLink, cutBucket, cutPlacement, coup, coup, grayForAWhile, grayForAWhile,
	stealLease, stealLease, dropLease, skewMembership, skewMembership, reshuffle, refreshMemberships,
	changeReplicas, seal, seal, flush, evictCopies, evictCopies, damage, wipe, replace,
	export, export, collectPacks, raiseLevel, amend, sealAndAmend,
	moveOwner, moveOwner, moveCopies, moveCopies, loseZone, runShortOfDisk,
}

// misbehave mixes calls with a random choice of the faults.
func (w *world) misbehave() {
	for len(w.faults) == 0 {
		w.faults = slices.DeleteFunc(slices.Clone(faults), func(fault) bool { return w.chance(0.5) })
	}
	faultiness := oneOf(w, 0.1, 0.2, 0.4)
	pace := oneOf(w, 5*time.Millisecond, 30*time.Millisecond, 100*time.Millisecond)
	for range moves {
		db := oneOf(w, w.databases...)
		if w.chance(faultiness) {
			w.strike(db.pickNode(), db, oneOf(w, w.faults...))
		} else {
			db.call(db.pickNode())
		}
		w.runFor(w.latency(oneOf(w, time.Millisecond, pace), 0.03))
	}
}

// pickNode favours owners, whether or not they still have a right to be one. It is nil for a node that is down.
func (db *database) pickNode() *process {
	w := db.w
	p := oneOf(w, w.nodes...).process
	for tries := w.rng.IntN(len(w.nodes)); tries > 0 && !p.owns(db); tries-- {
		p = oneOf(w, w.nodes...).process
	}
	return p
}

// call sends a read or a write.
func (db *database) call(through *process) {
	if through != nil && !db.w.healed {
		db.send(through, db.w.chance(0.5))
	}
}

func (w *world) strike(p *process, db *database, f fault) {
	if p != nil {
		p.after(0, func() {
			if !w.healed {
				f(p, db)
			}
		})
	}
}

// ambush may aim a fault and some calls at a moment that is over too soon for
// chance alone to find it.
func (w *world) ambush(p *process, db *database) {
	if w.ambushes >= moves/6 || !w.chance(w.weather.ambush) {
		return
	}
	w.ambushes++
	f := oneOf(w, w.faults...)
	if len(db.serving) > 0 && w.chance(0.6) {
		f, p = coup, db.serving[len(db.serving)-1].p
	}
	w.after(w.within(10*time.Millisecond), func() { w.strike(p, db, f) })
	for range 3 {
		w.after(w.within(oneOf(w, 10*time.Millisecond, 150*time.Millisecond)), func() { db.call(db.pickNode()) })
	}
}

// temptDeposed may send a read to each owner that has been replaced and does
// not know it yet. Only those can serve a stale one.
func (db *database) temptDeposed() {
	for _, s := range db.serving {
		if s.epoch < db.bucket.manifest.Epoch && db.w.chance(0.5) {
			db.send(s.p, false)
		}
	}
}

func crash(p *process, _ *database) {
	p.crash()
	p.w.after(p.w.aWhile(), p.comeBack)
}

// drain is a restart on SIGTERM.
func drain(p *process, db *database) {
	p.logf("drains")
	p.Go(func() {
		_ = p.objects.Drain(context.Background())
		p.after(0, func() { crash(p, db) })
	})
}

func pause(p *process, _ *database) {
	p.pausedSince, p.pausedUntil = p.w.now, p.w.now+p.w.aWhile()
	p.logf("is paused until %v", p.pausedUntil)
	p.fallSilent()
}

// isolate cuts a node off, in one direction or both.
func isolate(p *process, _ *database) { p.w.partition(p.andOthers(0), p.w.aWhile()) }

// split cuts a node off together with some others.
func split(p *process, _ *database) { p.w.partition(p.andOthers(0.35), p.w.aWhile()) }

// coup cuts an owner off from the bucket and from some nodes, has one of those
// take its object, and keeps calling both sides.
func coup(p *process, db *database) { p.overthrow(db, p.andOthers(oneOf(p.w, 0, 0.3, 0.5))) }

// reshuffle has an owner replace its members, and is a coup by the new ones.
func reshuffle(p *process, db *database) {
	w, old := p.w, db.bucket.manifest.Set
	if len(db.serving) > 0 {
		p = db.serving[len(db.serving)-1].p
	}
	member := func(n *node) bool { return old.Has(n.id) }
	p.misinform(member, func(*node) bool { return false })
	w.after(w.within(20*time.Millisecond), func() { w.strike(p, db, func(*process, *database) { p.overthrow(db, member) }) })
}

func (p *process) overthrow(db *database, inside func(*node) bool) {
	w, lasts := p.w, 200*time.Millisecond+p.w.aWhile()/2
	outside := w.partition(inside, lasts)
	if len(outside) == 0 {
		return
	}
	p.logf("cannot reach the bucket until %v", w.now+lasts)
	p.bucketCutUntil = w.now + lasts
	rival := oneOf(w, outside...)
	w.after(w.within(20*time.Millisecond), func() { w.strike(rival.process, db, takeLease) })
	for range 4 {
		w.after(w.within(lasts), func() { db.call(oneOf(w, p.node, rival).process) })
	}
}

// andOthers picks the node, and each other by chance.
func (p *process) andOthers(chance float64) func(*node) bool {
	return func(n *node) bool { return n == p.node || p.w.chance(chance) }
}

// partition cuts some nodes off, and returns the rest.
func (w *world) partition(picked func(*node) bool, lasts time.Duration) (outside []*node) {
	var inside []*node
	for _, n := range w.nodes {
		if picked(n) {
			inside = append(inside, n)
		} else {
			outside = append(outside, n)
		}
	}
	cut, direction := link{trouble{since: w.now, until: w.now + lasts}, w.chance(0.5)}, oneOf(w, "out", "in", "both", "both")
	for _, a := range inside {
		for _, b := range outside {
			if direction != "in" {
				w.cut(a, b, cut)
			}
			if direction != "out" {
				w.cut(b, a, cut)
			}
		}
	}
	return outside
}

func cutLink(p *process, _ *database) {
	w := p.w
	w.cut(p.node, oneOf(w, w.nodes...), link{trouble{since: w.now, until: w.now + w.aWhile()}, w.chance(0.5)})
}

func (w *world) cut(from, to *node, l link) {
	if from != to {
		w.logf("the link from %s to %s is %+v", from.id, to.id, l)
		w.links[from.machine][to.machine] = l
	}
}

// some is a node, or now and then all of them.
func (p *process) some() []*node {
	if p.w.chance(0.3) {
		return p.w.nodes
	}
	return []*node{p.node}
}

func cutBucket(p *process, _ *database) {
	until := p.w.now + p.w.aWhile()
	for _, n := range p.some() {
		p.w.logf("%s cannot reach the bucket until %v", n.id, until)
		n.bucketCutUntil = until
	}
}

func cutPlacement(p *process, _ *database) {
	until := p.w.now + p.w.aWhile()/2
	for _, n := range p.some() {
		p.w.logf("%s cannot reach the placement store until %v", n.id, until)
		n.placementCutUntil = until
	}
}

// stealLease lets some node claim the object whoever holds it.
func stealLease(p *process, db *database) {
	p.w.strike(oneOf(p.w, p.w.nodes...).process, db, takeLease)
}

func takeLease(p *process, db *database) {
	dropLease(p, db)
	p.operate(db, func(ctx context.Context, o *object.Object) {
		if at, _ := o.Locate(ctx, object.Wants{Create: true}); at.Residency != nil && !p.w.healed {
			db.send(p, true)
		}
	})
}

func dropLease(p *process, db *database) {
	p.w.logf("the lease of %s is wrongly freed", db.name)
	db.lease = placement.Lease{}
}

// skewMembership has one node miss live nodes and list dead ones. It goes for
// an owner, whose set then changes.
func skewMembership(p *process, db *database) {
	w := p.w
	if len(db.serving) > 0 {
		p = db.serving[len(db.serving)-1].p
	}
	p.misinform(func(*node) bool { return w.chance(0.3) }, func(*node) bool { return w.chance(0.15) })
}

// misinform tells a node that some others are draining, and so leave its sets but keep their links, and that some are gone.
func (p *process) misinform(draining, gone func(*node) bool) {
	var listed []placement.Node
	for _, n := range p.w.nodes {
		if n == p.node || !gone(n) {
			state := placement.State{Draining: n != p.node && draining(n)}
			listed = append(listed, placement.Node{ID: n.id, Name: string(n.id), PeerAddr: string(n.id), Zone: n.zone(), State: state})
		}
	}
	p.after(0, func() {
		if !p.w.healed {
			p.objects.Registered(listed)
			p.logf("takes %v for the live nodes", p.objects.Members.Live())
		}
	})
}

func refreshMemberships(p *process, _ *database) { p.w.announceMembership() }

// changeReplicas restarts one node with another OBJECT_REPLICAS.
func changeReplicas(p *process, db *database) {
	p.settings.Replicas = 1 + p.w.rng.IntN(5)
	crash(p, db)
}

func seal(p *process, db *database) {
	p.operate(db, func(ctx context.Context, o *object.Object) { _ = o.Seal(ctx) })
}

func flush(p *process, db *database) {
	p.Go(func() { _ = p.router.Flush(context.Background(), db.name) })
}

func evictCopies(p *process, db *database) {
	for _, other := range p.w.running() {
		if p.w.chance(0.6) {
			evictCopy(other, db)
		}
	}
}

// evictCopy has a node drop its copy if it may, however lately that was used.
func evictCopy(p *process, db *database) {
	p.operate(db, func(ctx context.Context, o *object.Object) { o.Discard(ctx, 0) })
}

// damage makes a copy fail its checksums (M3).
func damage(p *process, db *database) {
	if c := p.disk.copies[db.index]; !c.state.Lineage.Empty() && db.canVoteWithout(p.node) {
		c.markDamaged()
		if p.w.chance(0.5) {
			p.objects.Mend(db.name)
		}
	}
}

// wipe replaces a node by one with an empty disk, and so a new id.
func wipe(p *process, _ *database) {
	if !slices.ContainsFunc(p.w.databases, func(db *database) bool { return !db.canVoteWithout(p.node) }) {
		p.wipe()
	}
}

func (old *node) wipe() {
	w := old.w
	old.crash()
	old.wiped = true
	fresh := newNode(w, old.machine, old.settings)
	w.nodes[old.machine] = fresh
	w.logf("%s is wiped, and will come back as %s", old.id, fresh.id)
	w.reach(diskWiped)
	w.after(w.aWhile(), fresh.comeBack)
}

// canVoteWithout reports whether a takeover would still find its votes if some
// nodes lost their copies. That is the limit of the guarantee.
func (db *database) canVoteWithout(gone ...*node) bool {
	m, voters := db.bucket.manifest, 0
	for _, id := range m.Set.Members {
		if n := db.w.byID[id]; !slices.Contains(gone, n) && !n.wiped && !n.state(db).Damaged {
			voters++
		}
	}
	return m.Settled() || voters >= m.Set.Votes()
}

// state is what a node knows of an object.
func (n *node) state(db *database) *state {
	if n.process == nil {
		return &n.durable[db.index]
	}
	return &n.process.disk.copies[db.index].state
}
