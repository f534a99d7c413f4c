package sim

import (
	"context"
	"slices"
	"time"

	"github.com/coveydb/covey/internal/object"
	"github.com/coveydb/covey/internal/router"
)

const (
	// maxTries is how often a call may fail in a healed cluster. Each node may
	// still have a deposed owner, which needs one call to find out.
	maxTries = maxMachines + 1
	// settleLimit is how long a healed cluster may take over anything.
	settleLimit = 3 * time.Minute
)

// healAll ends every fault.
func (w *world) healAll() {
	w.logf("every fault is healed")
	w.healed, w.weather, w.links = true, weather{}, [maxMachines][maxMachines]link{}
	for _, n := range w.nodes {
		n.diskTrouble, n.bucketTrouble, n.bucketCutUntil, n.placementCutUntil = trouble{}, trouble{}, 0, 0
		if p := n.process; p != nil && p.objects.Draining() {
			n.crash()
		}
		n.start()
		n.registration.ShortOfDisk = false
	}
	for _, begin := range w.hung {
		begin()
	}
	w.hung = nil
	w.announceMembership()
	w.settle()
}

// heal requires the cluster to recover by itself, and each object to serve through every node.
func (w *world) heal() {
	w.healAll()
	for _, db := range w.databases {
		if w.chance(0.3) {
			w.sealAll()
		}
		db.perhapsEvict()
		db.requireAnswer(oneOf(w, w.nodes...).process, true)
		db.perhapsEvict()
		for _, p := range w.running() {
			db.requireAnswer(p, false)
		}
		w.awaitEmptyLinks()
		db.requireAnswer(oneOf(w, w.nodes...).process, true)
		w.settle()
		db.requireFullSet()
		if w.chance(0.5) {
			db.requireMove()
		}
	}
}

// awaitEmptyLinks lets calls arrive whose clients have given up. One would rightly wake its object, or take it over.
func (w *world) awaitEmptyLinks() {
	w.require(w.runUntil(settleLimit, w.linksAreEmpty), Restless, "the links are never empty")
	w.settle()
}

// perhapsEvict lets idle copies go, which is no fault, and must not stop an object serving.
func (db *database) perhapsEvict() {
	if db.w.chance(0.3) {
		db.w.settle()
		evictCopies(db.w.nodes[0].process, db)
		db.w.runFor(100 * time.Millisecond)
	}
}

// settle requires the cluster to finish, with no further call, all that it has begun.
func (w *world) settle() {
	var undone string
	w.runFor(0)
	settled := w.runUntil(settleLimit, func() bool { undone = w.undone(); return undone == "" })
	w.require(settled, Stuck, "%s", undone)
}

func (w *world) undone() string {
	for _, p := range w.running() {
		if p.paused() || p.starting || len(p.disk.unsynced)+len(p.disk.pending) > 0 || p.operations+p.bucketRequests > 0 {
			return string(p.id) + " never finishes its work"
		}
	}
	for _, db := range w.databases {
		for _, p := range w.running() {
			if undone := db.undoneOn(p); undone != "" {
				return string(p.id) + " never " + undone + " " + db.name + ", under " + describe(db.bucket.manifest)
			}
		}
	}
	return ""
}

func (db *database) undoneOn(p *process) string {
	o, _ := p.objects.Hold(db.name)
	defer o.Release()
	at, claimed := o.Peek()
	if at.Residency == nil && claimed {
		return "finishes its claim of"
	}
	if at.Residency == nil {
		return ""
	}
	s, m := at.Residency.Status(), db.bucket.manifest
	switch newest := m.Lineage.Newest(); {
	case s.Watermark != s.Head:
		return "releases"
	case s.Bucket != s.Head:
		return "ships"
	case m.Fence != s.Head.Epoch:
		// A deposed owner with nothing to do has no way to know.
	case newest.At.Generation != s.Head.Generation:
		return "ships the newest generation of"
	case newest.From.Epoch == m.Epoch && m.Lineage.Base() != newest.At:
		return "uploads the new base of"
	case len(s.Members) != min(p.settings.Replicas, len(db.w.nodes)):
		return "repairs the set of"
	case db.w.zonesOf(s.Members) != min(len(s.Members), db.w.scenario.zones, len(db.w.nodes)):
		return "spreads over the zones the set of"
	case slices.ContainsFunc(s.Members, func(m object.MemberStatus) bool { return m.Position != s.Head }) && !p.state(db).Damaged:
		return "brings every member up to date with"
	}
	return ""
}

func (db *database) requireAnswer(through *process, writes bool) {
	w := db.w
	for range maxTries {
		// A set picked from an old membership can name a wiped node, and so start
		// short of voters. Then, and only then, an operator steps in.
		if !db.canVoteWithout() {
			db.mayLose = true
			through.spawn(func() { _ = through.router.Recover(context.Background(), db.name, router.Recovery{}) })
			w.settle()
		}
		r := db.send(through, writes)
		w.require(w.runUntil(settleLimit, func() bool { return r.finished }), Stuck, "call %d to %s never returns", r.number, db.name)
		if r.answered {
			return
		}
		// Packs may hold everything while a swap that failed still waits to be tried again.
		w.runFor(quietTime / 4)
		w.settle()
	}
	w.require(false, Stuck, "%d calls to %s through %s all failed", maxTries, db.name, through.id)
}

// requireFullSet requires every member to have made the last write durable.
func (db *database) requireFullSet() {
	m := db.bucket.manifest
	head := m.Position()
	head.Length = db.keptLength()
	for _, id := range m.Set.Members {
		n := db.w.byID[id]
		held := n.madeDurable[db.index].Lineage
		// An owner that was fenced just now, for want of its lease, has left the rest of the shipping to the next.
		holdsAll := held.Head() == head || len(db.serving) == 0 && head.Before(held.Head())
		db.w.require(m.Sealed || !n.wiped && (holdsAll || held.Empty() && n.settings.ReplicaIdle < time.Hour),
			Stuck, "member %s of %s stays at %v, under %s", id, db.name, held.Head(), describe(m))
	}
}

// sealAll does what idleness would.
func (w *world) sealAll() {
	for _, p := range w.running() {
		for _, db := range w.databases {
			seal(p, db)
		}
	}
	w.settle()
}

// requireRest lets the objects go idle, and now and then takes their owners away
// first. With no call, each must end up whole in the bucket (T10, T12), every
// copy must be free to leave its disk (M1), and the cluster must fall silent.
func (w *world) requireRest() {
	w.awaitEmptyLinks()
	for _, p := range w.running() {
		if len(p.objects.Residencies()) > 0 && w.chance(0.2) {
			p.crash()
			p.start()
		}
	}
	w.require(w.runUntil(settleLimit, func() bool {
		w.sealAll()
		return !slices.ContainsFunc(w.databases, func(db *database) bool { return !db.bucket.manifest.Settled() && db.canVoteWithout() })
	}), Stuck, "nobody adopts an orphan")
	for _, db := range w.databases {
		m := db.bucket.manifest
		if !m.Settled() {
			return
		}
		w.require(db.bucket.covers(db.shown.state), Stuck, "the bucket lacks some of %s, under %s", db.name, describe(m))
		for _, n := range w.nodes {
			member := n.state(db).Member
			w.require(member.Forget(m.Position()), Stuck, "%s can never evict %v of %s, under %s", n.id, member.Lineage.Head(), db.name, describe(m))
		}
	}
	w.requireNoPacks()
	w.require(w.runUntil(settleLimit, func() bool {
		before := w.requests
		w.runFor(quietTime)
		return w.requests == before
	}), Restless, "messages or requests to the bucket go on after every object was sealed")
}

// quietTime is longer than the longest pause between two retries.
const quietTime = 2500 * time.Millisecond
