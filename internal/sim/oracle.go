package sim

import (
	"strings"

	"github.com/coveydb/covey/internal/protocol"
)

// object is one database: its lease, its record in the bucket, and what only
// the checks know about it.
type object struct {
	w      *world
	name   string
	index  int
	holder *node
	bucket stored

	// shown is the newest state that a caller has seen, or could have.
	shown sighting
	// closed has the final state of each era that a replacement ended.
	closed []sighting
	// mayLose is set once an operator or a setting has allowed a loss.
	mayLose bool
	// lostBefore is the last epoch that accepted a loss. T8 promises nothing
	// about what older owners do afterwards.
	lostBefore protocol.Epoch

	owners  map[protocol.Epoch]protocol.NodeID
	written map[protocol.Epoch]*content
}

// sighting is a state of the database. Within an era each state follows from
// the last; a replacement or an accepted loss starts a new era, named by its epoch.
type sighting struct {
	era   protocol.Epoch
	state string
}

func newObject(w *world, index int) *object {
	return &object{
		w: w, name: string(rune('x' + index)), index: index,
		owners: map[protocol.Epoch]protocol.NodeID{}, written: map[protocol.Epoch]*content{},
	}
}

func (o *object) on(id protocol.NodeID) *tenant { return o.w.byID[id].tenants[o.index] }

func (o *object) beingClaimed() bool {
	for _, n := range o.w.nodes {
		if n.tenants[o.index].claimant != nil {
			return true
		}
	}
	return false
}

// checkInvariant requires all that was shown to be in the bucket, or to have
// been made durable by a quorum of the manifest's set under its epoch.
func (o *object) checkInvariant() {
	if o.bucket.covers(o.shown.state) {
		return
	}
	m, holders := &o.bucket.manifest, 0
	for _, id := range m.Set.Members {
		if r := &o.on(id).madeDurable; r.Lineage.Head().Epoch == m.Epoch && r.covers(o.shown.state) {
			holders++
		}
	}
	if m.Settled() || holders < m.Set.Quorum {
		o.w.fail(NotDurable, "%s was shown as %q, but the bucket has %q, and %d members hold it under %s",
			o.name, o.shown.state, o.bucket.whole(), holders, describe(*m))
	}
}

// show records that the owner of epoch let a caller see state.
func (o *object) show(epoch protocol.Epoch, state string) {
	switch {
	case epoch < o.lostBefore:
	case epoch < o.shown.era:
		// A late answer, which must fit in before the replacement.
		last := len(o.closed) - 1
		for o.closed[last].era > epoch {
			last--
		}
		if final := o.closed[last].state; !strings.HasPrefix(final, state) {
			o.w.fail(TakenBack, "epoch %d shows %s as %q, but it was replaced at %q", epoch, o.name, state, final)
		}
	case strings.HasPrefix(state, o.shown.state):
		o.shown.state = state
	case !strings.HasPrefix(o.shown.state, state):
		o.w.fail(TakenBack, "epoch %d shows %s as %q, after it was shown as %q", epoch, o.name, state, o.shown.state)
	}
}

func (t *tenant) answerRead(c *call, epoch protocol.Epoch, state string) {
	o := t.object
	if t.tracing() {
		t.logf("read #%d is answered under epoch %d: %q", c.number, epoch, state)
	}
	c.answered = true
	sameEra := c.floor.era == o.shown.era || epoch < o.eraAfter(c.floor.era)
	if epoch >= o.lostBefore && (epoch < c.floor.era || sameEra && !strings.HasPrefix(state, c.floor.state)) {
		o.w.fail(StaleRead, "%s answered read #%d of %s with %q, after it was shown as %q",
			t.node.id, c.number, o.name, state, c.floor.state)
	}
	o.show(epoch, state)
}

// eraAfter is the epoch that ended an era.
func (o *object) eraAfter(era protocol.Epoch) protocol.Epoch {
	for _, closed := range o.closed {
		if closed.era > era {
			return closed.era
		}
	}
	return o.shown.era
}

func (o *object) beginEra(first stored) {
	o.closed = append(o.closed, sighting{o.shown.era, o.bucket.whole()})
	o.shown = sighting{first.manifest.Epoch, first.whole()}
}

func (o *object) checkSoleOwner(epoch protocol.Epoch, id protocol.NodeID) {
	if first, taken := o.owners[epoch]; taken {
		o.w.fail(TwoOwners, "%s and %s both own %s at epoch %d", first, id, o.name, epoch)
	}
	o.owners[epoch] = id
}

// checkSuccession requires each manifest to continue the one before, byte for byte.
func (o *object) checkSuccession(old, next stored) {
	was, m := old.manifest, next.manifest
	newEpoch := m.Epoch != was.Epoch
	if !m.Lineage.Valid() || next.from != m.Lineage.Base().Length || next.end() != m.Lineage.Length ||
		m.Fence < was.Fence || newEpoch && m.Epoch < was.Fence || was.Sealed && !newEpoch {
		o.w.fail(BucketGap, "%s may not follow %s", describe(m), describe(was))
	}
	if start := m.Lineage.Newest(); newEpoch && start.From.IsZero() && !start.Blank() {
		o.w.reach(replaced)
		o.beginEra(next)
		return
	}
	if !was.Lineage.Empty() {
		// The old manifest reaches the new base, so that no WAL has bypassed the bucket.
		linked := was.Lineage.Holds(m.Lineage.Base()) && m.Lineage.Holds(was.Position())
		if !linked || !next.covers(old.whole()) {
			o.w.fail(BucketGap, "%s with %q follows %s with %q", describe(m), next.whole(), describe(was), old.whole())
		}
		o.w.reachIf(m.Lineage.Base() != was.Lineage.Base(), baseShipped)
		o.w.reachIf(!newEpoch && !m.Set.Equal(was.Set), setChanged)
	}
	if newEpoch && m.LossAccepted && o.mayLose {
		o.w.reach(lossAccepted)
		o.lostBefore = m.Epoch
		o.beginEra(next)
	}
}

// checkCopy requires a copy to hold what its epoch's owner wrote.
func (t *tenant) checkCopy() {
	r := &t.memory
	if r.Damaged || r.Lineage.Empty() {
		return
	}
	if !r.Lineage.Valid() || r.from != r.Lineage.Base().Length || r.end() != r.Lineage.Length {
		t.w.fail(WrongData, "%s has WAL %d..%d of %s, but claims %v", t.node.id, r.from, r.end(), t.object.name, r.Lineage)
	}
	if written := t.object.written[r.Lineage.Head().Epoch]; written != nil && !written.covers(r.whole()) {
		t.w.fail(WrongData, "%s has %q at %v, but the owner wrote %q", t.node.id, r.whole(), r.Lineage.Head(), written.whole())
	}
}

func (t *tenant) checkReply(reply protocol.Reply) {
	if reply.Kind == protocol.TruncationBelowAcknowledged {
		t.w.fail(FalseAlarm, "%s refused epoch %d of %s, having been told of %v",
			t.node.id, reply.Epoch, t.object.name, t.memory.Watermark)
	}
}
