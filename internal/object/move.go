package object

import (
	"context"
	"slices"
	"time"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/clock"
	"github.com/coveydb/covey/internal/cluster/peer/pb"
	"github.com/coveydb/covey/internal/cluster/placement"
	"github.com/coveydb/covey/internal/protocol"
)

// This file is the owner's side of a move (S5, S6). heir.go has the other.

const (
	// leastCopyRate, in bytes a second, bounds the wait for a guest's copy.
	leastCopyRate = 1 << 20
	// catchUpRounds lets a guest have what was written while it was laid.
	catchUpRounds = 2
	// calmTime is how soon the calls under way must end, for a seal to be likely to pause the next as little.
	calmTime                    = 20 * time.Millisecond
	firstMovePoll, lastMovePoll = time.Millisecond, 50 * time.Millisecond
)

// Move is an operator's order about where an object lives.
type Move struct {
	// Heir is the node that should own it, or empty if the owner stays.
	Heir protocol.NodeID
	// Members is the set that is wanted. If it is nil, as much of the present set stays as can.
	Members []protocol.NodeID
	// Owner, if set, is the one that the order was planned for. Without it the object is woken if need be.
	Owner protocol.NodeID
}

// MoveOf reads a Move from the wire.
func MoveOf(m *pb.Move) Move {
	move := Move{Heir: protocol.NodeID(m.GetHeir()), Owner: protocol.NodeID(m.GetOwner())}
	for _, id := range m.GetMembers() {
		move.Members = append(move.Members, protocol.NodeID(id))
	}
	return move
}

// As is the move as an order of some kind.
func (m Move) As(kind pb.Control_Kind) *pb.Control {
	move := &pb.Move{Heir: string(m.Heir), Owner: string(m.Owner)}
	for _, id := range m.Members {
		move.Members = append(move.Members, string(id))
	}
	return &pb.Control{Kind: kind, Move: move}
}

// mover is one order to an owner. A later order takes its place. Its methods wait.
type mover struct {
	*Residency
	members, guests []protocol.NodeID
}

// Prepare copies the object to the nodes that a move wants, while it serves, and returns the set that
// the move will have. With no heir it then changes the set. With one, it waits for a calm moment.
func (o *Object) Prepare(ctx context.Context, move Move) (members []protocol.NodeID, err error) {
	o.awaitNews(ctx, append([]protocol.NodeID{move.Heir}, move.Members...))
	var m *mover
	o.handle(func() {
		if r := o.residency; r != nil && !r.sealing {
			m = r.beginMove(move)
		}
	})
	if m == nil {
		return nil, call.Fail(call.CodeNotFound, "%s is not resident on %s", o.name, o.Settings.Name)
	}
	ctx, cancel := o.Clock.WithTimeout(ctx, 2*o.Settings.AckGate+time.Duration(o.copy.Size()/leastCopyRate)*time.Second)
	defer cancel()
	err = m.awaitGuests(ctx)
	switch {
	case err != nil:
	case !o.BucketTakesWrites(ctx):
		err = o.noBucket()
	case move.Heir == "":
		err = m.changeSet(ctx)
	default:
		m.awaitCalm(ctx)
		// The guests keep up until the heir comes, if it does.
		o.Clock.AfterFunc(o.Settings.AckGate, m.end)
		return m.members, nil
	}
	m.end()
	return m.members, err
}

// noBucket refuses a move whose seal or takeover would stop an object that is serving, until the bucket is back.
func (o *Object) noBucket() error {
	return call.Fail(call.CodeUnavailable, "%s was not moved: the bucket takes no write from %s", o.name, o.Settings.Name)
}

// awaitNews waits a little for word that nodes have started, of which the order's sender has had it.
func (o *Object) awaitNews(ctx context.Context, nodes []protocol.NodeID) {
	ctx, cancel := o.Clock.WithTimeout(ctx, placementTimeout)
	defer cancel()
	starting := func(n placement.Node) bool { return n.Starting && slices.Contains(nodes, n.ID) }
	for slices.ContainsFunc(o.Members.Nodes(), starting) && clock.Sleep(ctx, o.Clock, firstMovePoll) {
	}
}

func (r *Residency) beginMove(move Move) *mover {
	o, present, owner := r.o, r.machine.Manifest().Set, move.Heir
	if owner == "" {
		owner = o.Self
	}
	wanted := present
	if move.Members != nil {
		wanted = protocol.Set{Members: move.Members}
	}
	r.mover = &mover{Residency: r, members: wanted.Repaired(o.name, owner, o.Members.Fleet(), o.Settings.Replicas).Members}
	r.mover.guests = slices.DeleteFunc(slices.Clone(r.mover.members), present.Has)
	if move.Heir != "" && present.Has(move.Heir) {
		r.mover.guests = append(r.mover.guests, move.Heir)
	}
	m := r.mover
	r.step(protocol.Invite{Guests: m.guests})
	return m
}

// end enters a handler, and sends the guests away.
func (m *mover) end() {
	m.o.handle(func() {
		if m.mover == m {
			m.mover = nil
			m.step(protocol.Invite{})
		}
	})
}

// until polls a condition in a handler. A member's progress is announced to nobody, since a write would pay for that.
func (m *mover) until(ctx context.Context, what string, holds func() bool) (err error) {
	o := m.o
	for pause, done := firstMovePoll, false; ; pause = min(2*pause, lastMovePoll) {
		o.handle(func() {
			gone := slices.IndexFunc(m.guests, func(id protocol.NodeID) bool { return !o.Members.TakesCalls(id) })
			switch {
			case m.ended || m.sealing:
				err = call.Fail(call.CodeNotFound, "%s has left %s meanwhile", o.name, o.Settings.Name)
			case m.mover != m:
				err = call.Fail(call.CodeUnavailable, "a later order has taken the place of this move of %s", o.name)
			case gone >= 0:
				err = call.Fail(call.CodeUnavailable, "%s cannot be copied to %s, which is draining or does not answer", o.name, o.Members.Name(m.guests[gone]))
			default:
				done = holds()
			}
		})
		if err != nil || done {
			return err
		}
		if !clock.Sleep(ctx, o.Clock, pause) {
			return call.Fail(call.CodeUnavailable, "gave up the move of %s, while waiting for %s", o.name, what)
		}
	}
}

func (m *mover) awaitGuests(ctx context.Context) error {
	for range catchUpRounds {
		var head protocol.Position
		m.o.handle(func() { head = m.machine.Head() })
		err := m.until(ctx, "its copies", func() bool {
			return !slices.ContainsFunc(m.guests, func(id protocol.NodeID) bool { return m.machine.Acknowledged(id).Before(head) })
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (m *mover) changeSet(ctx context.Context) error {
	m.tell(protocol.Rearrange{Members: m.members, Fleet: m.o.Members.Fleet()})
	return m.until(ctx, "the bucket", func() bool { return !m.machine.Changing() })
}

// awaitCalm lets long statements and open transactions end while the object still takes
// calls. A seal would hold every new call up for them.
func (m *mover) awaitCalm(ctx context.Context) {
	o := m.o
	ctx, cancel := o.Clock.WithTimeout(ctx, o.Settings.AckGate)
	defer cancel()
	for {
		began, still := o.Clock.Now(), m.sql.UnderWay()
		if m.until(ctx, "calm", func() bool { return !still() }) != nil || o.Clock.Now()-began <= calmTime {
			return
		}
	}
}

// HandOver seals the object for an heir that has taken its lease. It waits.
func (o *Object) HandOver() {
	var r *Residency
	o.handle(func() {
		if r = o.residency; r != nil {
			r.claim.passLease()
		}
	})
	if r != nil {
		r.seal(o.ctx, o.fullGrace())
	}
}

// dismiss has the live nodes that have left the set drop their copies. Calls that
// arrive there would otherwise keep those on the disk, and try them in vain.
func (r *Residency) dismiss(former []protocol.NodeID) {
	o, set := r.o, r.machine.Manifest().Set
	former = slices.DeleteFunc(slices.Clone(former), func(id protocol.NodeID) bool { return set.Has(id) || !o.Members.TakesCalls(id) })
	if len(former) == 0 {
		return
	}
	o.task(func() {
		// A copy goes only once the manifest covers it (M1).
		if r.Flush(r.ctx) == nil {
			for _, id := range former {
				o.Peers.Send(id, &pb.Message{Object: o.name, Body: &pb.Message_Forget{Forget: new(pb.Forget)}})
			}
		}
	})
}
