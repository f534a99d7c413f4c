package sim

import (
	"context"
	"fmt"
	"slices"

	"github.com/coveydb/covey/internal/object"
	"github.com/coveydb/covey/internal/protocol"
)

func (n *node) zone() string { return fmt.Sprint("zone", n.machine%n.w.scenario.zones) }

func (w *world) zonesOf(members []object.MemberStatus) int {
	var zones []string
	for _, m := range members {
		zones = append(zones, w.byID[m.ID].zone())
	}
	slices.Sort(zones)
	return len(slices.Compact(zones))
}

// someSet is what a rebalance might ask for, from a census that may be out of date.
func (w *world) someSet() (members []protocol.NodeID) {
	for _, n := range w.nodes {
		if w.chance(0.5) {
			members = append(members, n.id)
		}
	}
	return members
}

func moveOwner(p *process, db *database) {
	w := p.w
	move := object.Move{Heir: oneOf(w, w.nodes...).id}
	if w.chance(0.4) {
		move.Owner, move.Members = db.bucket.manifest.Writer, w.someSet()
	}
	p.order(db, move)
}

func moveCopies(p *process, db *database) {
	if len(db.serving) > 0 {
		p.order(db, object.Move{Owner: db.serving[len(db.serving)-1].p.id, Members: p.w.someSet()})
	}
}

// order has calls, and perhaps a fault, meet a move.
func (p *process) order(db *database, move object.Move) {
	w := p.w
	p.logf("orders a move of %s: %+v", db.name, move)
	p.spawn(func() {
		// An operator gives up on a link that hangs.
		ctx, cancel := p.WithTimeout(context.Background(), 4*ackGate)
		defer cancel()
		before := db.bucket.manifest.Set
		from, err := p.router.Move(ctx, db.name, move)
		p.reachIf(from != "" && !before.Has(move.Heir), guestInherited)
		p.reachIf(err == nil && move.Heir == "" && !before.Equal(db.bucket.manifest.Set), rearranged)
	})
	w.ambush(p, db)
	for range 3 {
		w.after(w.aWhile()/16, func() { db.call(db.pickNode()) })
	}
}

// requireMove requires a move in a healed cluster to work, with no failed call but for S5's exception, and to leave the object awake on its heir.
func (db *database) requireMove() {
	w := db.w
	through, heir := oneOf(w, w.nodes...).process, oneOf(w, w.nodes...).process
	// An owner whose lease was wrongly freed is fenced by whoever looks for it next, a move too.
	if !db.canVoteWithout() || !db.bucket.manifest.Settled() && db.liveLease().Holder != db.bucket.manifest.Writer {
		return
	}
	// A claimant that died may have left its fence on a node outside the set. The owner ends when it meets that (F7).
	m := db.bucket.manifest
	fenced := !m.Settled() && heir.id != m.Writer && slices.ContainsFunc(w.nodes, func(n *node) bool { return n.state(db).Fence > m.Epoch })
	var failure error
	finished, awake := false, false
	through.spawn(func() {
		_, failure = through.router.Move(context.Background(), db.name, object.Move{Heir: heir.id})
		finished, awake = true, heir.owns(db)
	})
	w.runFor(w.within(10 * w.scenario.trailTime))
	r := db.send(oneOf(w, w.nodes...).process, true)
	w.require(w.runUntil(settleLimit, func() bool { return finished && r.finished }), Stuck, "a move of %s, or a call beside it, never returns", db.name)
	w.require(failure == nil && awake, Stuck, "%s does not move to %s: %v", db.name, heir.id, failure)
	w.require(r.answered || fenced && r.ran, Stuck, "call %d to %s fails beside a move", r.number, db.name)
	w.settle()
}

// loseZone wipes every node of a zone at once, if no object has its quorum there.
func loseZone(p *process, _ *database) {
	w := p.w
	lost := slices.DeleteFunc(slices.Clone(w.nodes), func(n *node) bool { return n.zone() != p.zone() })
	if len(lost) == len(w.nodes) || slices.ContainsFunc(w.databases, func(db *database) bool { return !db.canVoteWithout(lost...) }) {
		return
	}
	w.reachIf(len(lost) > 1, zoneLost)
	for _, n := range lost {
		n.wipe()
	}
}

func runShortOfDisk(p *process, _ *database) {
	if p.registration.Registration != 0 {
		p.registration.ShortOfDisk = !p.registration.ShortOfDisk
		p.logf("is short of disk: %v", p.registration.ShortOfDisk)
		p.w.announceMembership()
	}
}
