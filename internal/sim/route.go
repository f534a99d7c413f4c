package sim

import (
	"time"

	"github.com/coveydb/covey/internal/protocol"
)

const (
	maxHops = 12
	// replicaPatience is how long a member waits for its copy to reach a watermark (R2).
	replicaPatience = 50 * time.Millisecond
)

type callKind string

const (
	writeCall callKind = "write"
	readCall  callKind = "read"
	// adoptCall claims an orphan and seals it (T12).
	adoptCall callKind = "adopt"
)

// call is a client's request. One that meets a fault is simply never answered.
type call struct {
	kind   callKind
	number int
	// acceptLoss makes it an operator's order (T8).
	acceptLoss bool
	// floor is what had been shown when the call was made.
	floor    sighting
	hops     int
	answered bool
}

// newCall makes a call that must see all that has been shown so far.
func (o *object) newCall(kind callKind) *call {
	return &call{kind: kind, number: o.w.nextSerial(), floor: o.shown}
}

// receive takes a call from a client.
func (t *tenant) receive(c *call) {
	t.node.after(0, func() {
		if t.tracing() {
			t.logf("client sends %s #%d", c.kind, c.number)
		}
		t.route(c)
	})
}

// route serves a call here, forwards it, or claims the object. An owner never
// looks at its lease, as if the placement store were always out of its reach.
func (t *tenant) route(c *call) {
	holder := t.object.holder
	if c.hops++; c.hops > maxHops {
		return
	}
	switch {
	case t.owner != nil:
		t.owner.serve(c)
	case t.claimant != nil:
		t.claimant.waiting = append(t.claimant.waiting, c)
	case t.lastHolder != nil && t.w.chance(t.w.weather.staleRoute):
		t.forward(c, t.lastHolder)
	case holder == nil || holder == t.node:
		t.claimOrHoldOff(c)
	case t.mayTakeEarly(holder):
		t.w.reach(earlyTakeover)
		t.claimOrHoldOff(c)
	default:
		t.holdOff.SawHolder()
		t.lastHolder = holder
		t.forward(c, holder)
	}
}

func (o *owner) serve(c *call) {
	switch c.kind {
	case writeCall:
		o.write(c)
	case readCall:
		o.read(c)
	case adoptCall:
		o.w.reach(orphanAdopted)
		o.step(protocol.Seal{})
	}
}

func (t *tenant) forward(c *call, to *node) {
	if c.kind == readCall && c.hops == 1 && !t.memory.Lineage.Empty() {
		t.readHere(c, to.id)
		return
	}
	t.send(to.id, func(peer *tenant) { peer.route(c) }, func() { t.lastHolder = nil })
}

// mayTakeEarly polls the members that this node can reach (T11).
func (t *tenant) mayTakeEarly(holder *node) bool {
	return !t.node.hears(holder) && t.object.bucket.manifest.Set.MayTakeEarly(holder.id, func(id protocol.NodeID) bool {
		member := t.w.byID[id]
		return t.node.hears(member) && !member.hears(holder)
	})
}

func (t *tenant) claimOrHoldOff(c *call) {
	to, active := t.holdOff.Active(t.w.now)
	if !active {
		t.claim(c)
		return
	}
	t.w.reach(heldOff)
	unable := func() {
		t.w.reach(cannotTake)
		t.holdOff.CannotTake(to)
		t.route(c)
	}
	t.send(to, func(peer *tenant) {
		// Two nodes that each held off for the other would pass the call back and forth.
		if _, holdsOff := peer.holdOff.Active(t.w.now); holdsOff {
			peer.send(t.node.id, func(*tenant) { unable() }, nil)
		} else {
			peer.route(c)
		}
	}, unable)
}

func (t *tenant) freeLease() {
	if t.object.holder == t.node {
		t.object.holder = nil
	}
}

// adoptOrphan is T12.
func (t *tenant) adoptOrphan() {
	if o := t.object; !t.memory.Lineage.Empty() && t.owner == nil && o.holder == nil && !o.bucket.manifest.Settled() {
		t.receive(o.newCall(adoptCall))
	}
}

// readHere is R2: the member asks the owner to vouch, and then reads its own copy.
func (t *tenant) readHere(c *call, holder protocol.NodeID) {
	var confirms protocol.Epoch
	if epoch := t.memory.Lineage.Head().Epoch; t.memory.Confirms(epoch) {
		confirms = epoch
	}
	t.send(holder, func(peer *tenant) {
		if peer.owner == nil {
			peer.route(c)
			return
		}
		var asker protocol.NodeID
		if confirms == peer.owner.machine.Epoch() {
			asker = t.node.id
		}
		peer.owner.vouch(asker, func(watermark protocol.Position) {
			peer.send(t.node.id, func(*tenant) { t.readAt(c, watermark, t.w.now+replicaPatience) }, nil)
		})
	}, func() { t.lastHolder = nil })
}

func (t *tenant) readAt(c *call, watermark protocol.Position, deadline protocol.Time) {
	length, reached := t.memory.ReadPoint(watermark)
	switch {
	case reached:
		t.w.reach(replicaRead)
		t.w.reachIf(length > watermark.Length, readPastFold)
		t.answerRead(c, watermark.Epoch, t.memory.at(length))
	case t.w.now < deadline:
		t.node.after(replicaPatience/3, func() { t.readAt(c, watermark, deadline) })
	default:
		t.w.reach(replicaLagged)
		t.route(c)
	}
}
