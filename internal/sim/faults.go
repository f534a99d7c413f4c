package sim

import (
	"slices"
	"time"

	"github.com/coveydb/covey/internal/protocol"
)

// moves is how many calls and faults a run makes before it heals.
const moves = 120

// faults are what can be done to a running node, or to its part in one object.
// Listing one twice makes it likelier.
var faults = []func(*tenant){
	crash, crash, pause, isolate, isolate, split, cutLink, cutBucket, coup, coup,
	stealLease, stealLease, dropLease, skewMembership, skewMembership, refreshMemberships,
	changeReplicas, seal, seal, flush, evictCopies, evictCopies, damage, wipe, adoptOrphans, (*tenant).replace,
}

// misbehave mixes calls with a random choice of the faults.
func (w *world) misbehave() {
	for len(w.faults) == 0 {
		w.faults = slices.DeleteFunc(slices.Clone(faults), func(func(*tenant)) bool { return w.chance(0.5) })
	}
	faultiness := oneOf(w, 0.1, 0.2, 0.4)
	pace := oneOf(w, 5*time.Millisecond, 30*time.Millisecond, 100*time.Millisecond)
	for range moves {
		t := w.pickTenant(oneOf(w, w.objects...))
		if w.chance(faultiness) {
			w.strike(t, oneOf(w, w.faults...))
		} else {
			t.receive(t.object.newCall(oneOf(w, writeCall, readCall)))
		}
		w.runFor(w.latency(oneOf(w, time.Millisecond, pace), 0.03))
	}
}

// pickTenant favours owners, whether or not they still have a right to be one.
func (w *world) pickTenant(o *object) *tenant {
	t := oneOf(w, w.nodes...).tenants[o.index]
	for tries := w.rng.IntN(len(w.nodes)); tries > 0 && t.owner == nil; tries-- {
		t = oneOf(w, w.nodes...).tenants[o.index]
	}
	return t
}

func (w *world) strike(t *tenant, fault func(*tenant)) {
	t.node.after(0, func() {
		if !w.healed {
			fault(t)
		}
	})
}

// ambush may aim a fault and some calls at a moment that is over too soon for
// chance alone to find it.
func (w *world) ambush(t *tenant) {
	if w.ambushes >= moves/6 || !w.chance(w.weather.ambush) {
		return
	}
	w.ambushes++
	fault := oneOf(w, w.faults...)
	if t.owner != nil && w.chance(0.6) {
		fault = coup
	}
	w.after(w.within(10*time.Millisecond), func() { w.strike(t, fault) })
	for range 3 {
		w.after(w.within(oneOf(w, 10*time.Millisecond, 150*time.Millisecond)), func() {
			w.pickTenant(t.object).receive(t.object.newCall(oneOf(w, writeCall, readCall)))
		})
	}
}

// temptDeposed may send a read to each owner that has been replaced and does
// not know it yet. Only those can serve a stale one.
func (o *object) temptDeposed() {
	for _, n := range o.w.nodes {
		if t := n.tenants[o.index]; t.owner != nil && t.owner.machine.Epoch() < o.bucket.manifest.Epoch && o.w.chance(0.5) {
			t.receive(o.newCall(readCall))
		}
	}
}

func crash(t *tenant) {
	t.node.crash()
	t.w.after(t.w.aWhile(), t.node.start)
}

func pause(t *tenant) {
	t.node.pausedUntil = t.w.now + t.w.aWhile()
	t.w.logf("%s is paused until %v", t.node.id, t.node.pausedUntil)
	t.node.fallSilent()
}

// isolate cuts a node off, in one direction or both.
func isolate(t *tenant) { t.w.partition(t.node, 0, t.w.aWhile()) }

// split cuts a node off together with some others.
func split(t *tenant) { t.w.partition(t.node, 0.35, t.w.aWhile()) }

// coup cuts an owner off from the bucket and from some nodes, has one of those
// take its object, and keeps calling both sides.
func coup(t *tenant) {
	w, lasts := t.w, 200*time.Millisecond+t.w.aWhile()/2
	outside := w.partition(t.node, oneOf(w, 0, 0.3, 0.5), lasts)
	if len(outside) == 0 {
		return
	}
	w.logf("%s cannot reach the bucket until %v", t.node.id, w.now+lasts)
	t.node.bucketCutUntil = w.now + lasts
	rival := oneOf(w, outside...).tenants[t.object.index]
	rival.node.after(w.within(20*time.Millisecond), rival.takeLease)
	for range 4 {
		w.after(w.within(lasts), func() {
			oneOf(w, t, rival).receive(t.object.newCall(oneOf(w, readCall, writeCall)))
		})
	}
}

// partition cuts center off, and with it each other node by chance. It returns the rest.
func (w *world) partition(center *node, chance float64, lasts time.Duration) (outside []*node) {
	var inside []*node
	for _, n := range w.nodes {
		if n == center || w.chance(chance) {
			inside = append(inside, n)
		} else {
			outside = append(outside, n)
		}
	}
	until, direction := w.now+lasts, oneOf(w, "out", "in", "both", "both")
	for _, a := range inside {
		for _, b := range outside {
			if direction != "in" {
				w.cut(a, b, until)
			}
			if direction != "out" {
				w.cut(b, a, until)
			}
		}
	}
	return outside
}

func cutLink(t *tenant) {
	if other := oneOf(t.w, t.w.nodes...); other != t.node {
		t.w.cut(t.node, other, t.w.now+t.w.aWhile())
	}
}

func (w *world) cut(from, to *node, until protocol.Time) {
	if w.trace != nil {
		w.logf("%s cannot reach %s until %v", from.id, to.id, until)
	}
	w.cutUntil[from.machine][to.machine] = until
}

func cutBucket(t *tenant) {
	until, everyone := t.w.now+t.w.aWhile(), t.w.chance(0.3)
	for _, n := range t.w.nodes {
		if everyone || n == t.node {
			t.w.logf("%s cannot reach the bucket until %v", n.id, until)
			n.bucketCutUntil = until
		}
	}
}

// stealLease lets some node claim the object whoever holds it.
func stealLease(t *tenant) {
	thief := oneOf(t.w, t.w.nodes...).tenants[t.object.index]
	thief.node.after(0, thief.takeLease)
}

func (t *tenant) takeLease() {
	if t.owner == nil && t.claimant == nil {
		t.logf("is wrongly given the lease")
		t.claim(t.object.newCall(writeCall))
	}
}

func dropLease(t *tenant) {
	t.w.logf("the lease of %s is wrongly freed", t.object.name)
	t.object.holder = nil
}

// skewMembership gives one node a snapshot that misses live nodes and lists
// dead ones. It goes for an owner, whose set then changes.
func skewMembership(t *tenant) {
	if holder := t.object.holder; holder != nil && holder.running() {
		t = t.object.on(holder.id)
	}
	var live []protocol.NodeID
	for _, n := range t.w.nodes {
		if n == t.node || t.w.chance(0.65) {
			live = append(live, n.id)
		}
	}
	t.w.logf("%s takes %v for the live nodes", t.node.id, live)
	t.node.seeMembership(live)
}

func refreshMemberships(t *tenant) {
	for _, n := range t.w.nodes {
		n.after(t.w.aWhile()/4, n.refreshMembership)
	}
}

// changeReplicas restarts one node with another OBJECT_REPLICAS.
func changeReplicas(t *tenant) {
	t.node.settings.Replicas = 1 + t.w.rng.IntN(5)
	crash(t)
}

func seal(t *tenant) {
	if t.owner != nil {
		t.owner.step(protocol.Seal{})
	}
}

func flush(t *tenant) {
	if t.owner != nil {
		t.owner.step(protocol.Flush{})
	}
}

func evictCopies(t *tenant) {
	for _, n := range t.w.nodes {
		if t.w.chance(0.6) {
			n.after(0, n.tenants[t.object.index].evict)
		}
	}
}

func adoptOrphans(t *tenant) {
	for _, n := range t.w.nodes {
		n.after(t.w.within(50*time.Millisecond), n.tenants[t.object.index].adoptOrphan)
	}
}

// damage makes a copy fail its checksums (M3).
func damage(t *tenant) {
	if t.memory.Lineage.Empty() || !t.object.canVoteWithout(t.node) {
		return
	}
	t.logf("member finds its copy damaged")
	t.memory.Damaged, t.memory.content = true, t.memory.garbled()
	t.store()
	if t.owner != nil {
		t.owner.leave()
	}
}

// wipe replaces a node by one with an empty disk, and so a new id.
func wipe(t *tenant) {
	w, old := t.w, t.node
	for _, o := range w.objects {
		if !o.canVoteWithout(old) {
			return
		}
	}
	old.crash()
	old.wiped = true
	fresh := newNode(w, old.machine, old.settings)
	w.nodes[old.machine] = fresh
	w.logf("%s is wiped, and will come back as %s", old.id, fresh.id)
	w.reach(diskWiped)
	w.after(w.aWhile(), fresh.start)
}

// canVoteWithout reports whether a takeover would still find its votes if gone
// (which may be nil) lost its copy. That is the limit of the guarantee.
func (o *object) canVoteWithout(gone *node) bool {
	m, voters := o.bucket.manifest, 0
	for _, id := range m.Set.Members {
		if t := o.on(id); t.node != gone && !t.node.wiped && !t.memory.Damaged {
			voters++
		}
	}
	return m.Settled() || voters >= m.Set.Votes()
}
