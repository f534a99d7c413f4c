package object

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/archive/pack"
	"github.com/coveydb/covey/internal/clock"
	"github.com/coveydb/covey/internal/cluster/peer/pb"
	"github.com/coveydb/covey/internal/protocol"
)

const fencedReason = "another node has fenced it"

// Residency is this node's ownership of an object under one epoch. It drives a protocol.Residency.
type Residency struct {
	o     *Object
	claim *claim
	epoch protocol.Epoch
	// lastDeletion is the manifest's.
	lastDeletion protocol.Epoch
	began        time.Duration
	sql          SQL
	// ctx ends with the residency.
	ctx  context.Context
	stop context.CancelFunc

	machine *protocol.Residency
	shipper shipper
	tickets tickets
	account account
	timer   clock.Timer
	timerAt time.Duration
	// progress wakes those who wait for a release, a shipment or the end.
	progress signal
	// committing is set while a commit is being stored. A rotation that falls due
	// meanwhile is put off, since it must lie between two commits.
	committing, rotationPutOff bool
	sealing, ended             bool
	// endGrace ends the calls that a seal is waiting for. It is set with sealing.
	endGrace context.CancelFunc
	// sealOrdered is when the machine was told to seal, which comes before that swap.
	sealOrdered time.Duration

	// mover is the order that is under way, if any. set is the members as of the last manifest.
	mover *mover
	set   []protocol.NodeID

	// prepared is nil, or closes once calls may run. It never changes. migration is for the manifest's card.
	prepared  <-chan struct{}
	migration *archive.Migration

	// These need no handler. awakeUntil is on the clock.
	awakeUntil atomic.Int64
	schedules  atomic.Bool

	feed *pack.Feed
	// mayPack is set once the machine knows that the cluster's level allows packs.
	mayPack bool
	// lacksChunks is set while the rest of a lazy base cannot be fetched.
	lacksChunks bool
	// pages, and the time of the last commit in a pack, are for operators.
	pages        uint32
	packedCommit time.Time
	// committedAt is zero until the residency's first commit.
	committedAt time.Duration
}

// reside begins the residency that a takeover has won, and sends its first flight.
func (c *claim) reside(t *takeover, activated protocol.Activated) *Residency {
	o, writer, settings := c.o, t.writer, c.o.protocolSettings()
	r := &Residency{o: o, claim: c, epoch: activated.Manifest.Epoch, began: o.Clock.Now(), mayPack: settings.Packed, pages: t.pages}
	r.lastDeletion, r.set = writer.Current().LastDeletion, activated.Manifest.Set.Members
	r.migration = writer.Current().Card.Migration
	r.schedules.Store(writer.Current().Card.Schedules)
	r.feed = o.packer.Feed(o.name, &packSource{r: r})
	r.ctx, r.stop = context.WithCancel(bucket.For(context.Background(), bucket.Shipping))
	r.shipper, r.tickets = shipper{r: r, writer: writer, alarm: writer.Current().Card.Alarm}, tickets{o: o}
	r.account = account{others: t.usage, deleted: writer.Current().LastDeletion}
	var effects []protocol.Effect
	r.machine, effects = protocol.NewResidency(r.began, protocol.Beginning{
		Object: o.name, Self: o.Self, Settings: settings, Activated: activated,
		Lineage: o.copy.Member().Lineage, BaseBytes: o.copy.Size(), Segments: len(writer.Current().Image.Segments),
	})
	r.sql, o.residency = o.OpenSQL(o.name, host{r}), r
	// A newer epoch may have taken the copy since the install.
	if o.ctx.Err() != nil {
		r.end(errStopping.Error())
	} else if r.checkCopy() {
		r.apply(effects)
		// The live nodes may have changed since the set was picked.
		r.step(protocol.MembershipChanged{Fleet: o.Members.Fleet()})
		if c.heritage.from != "" {
			r.dismiss(t.former)
		}
		// A notice for this epoch may have come and gone before it was there to be told (P5).
		if o.packer.Notices() != t.notices {
			r.step(protocol.Noticed{})
		}
		r.beginPreparing(activated.Evidence != nil)
		if activated.Evidence != nil && o.Timers != nil {
			o.task(r.inheritCalls)
		}
		if t.lazy {
			o.task(r.fill)
		}
	}
	return r
}

// tell enters a handler, and gives the machine an event.
func (r *Residency) tell(event protocol.Event) { r.o.handle(func() { r.step(event) }) }

func (r *Residency) step(event protocol.Event) {
	if !r.ended {
		r.apply(r.machine.Step(r.o.Clock.Now(), event))
	}
}

func (r *Residency) apply(effects []protocol.Effect) {
	for i := 0; i < len(effects) && !r.ended; i++ {
		if event := r.carryOut(effects[i]); event != nil && !r.ended {
			effects = append(effects, r.machine.Step(r.o.Clock.Now(), event)...)
		}
	}
	r.armTimer()
}

// carryOut carries out one effect, and returns the event that it causes at once, if any.
func (r *Residency) carryOut(effect protocol.Effect) protocol.Event {
	o := r.o
	switch e := effect.(type) {
	case protocol.Sync:
		o.afterSync(func() { r.tell(protocol.Synced(e)) })
	case protocol.SendAppend:
		return r.fly(e)
	case protocol.SendLay:
		return r.send(e.To, &pb.Message{Body: pb.NewLay(e.Lay)})
	case protocol.SendFold:
		digest := r.shipper.digest
		return r.send(e.To, &pb.Message{Body: &pb.Message_Fold{Fold: &pb.Fold{At: pb.NewPosition(e.At), Digest: digest[:]}}})
	case protocol.SendConfirm:
		return r.send(e.To, &pb.Message{Body: &pb.Message_Confirm{Confirm: &pb.Confirm{Epoch: uint64(e.Epoch), Round: uint64(e.Round)}}})
	case protocol.Released:
		r.tickets.release(e.Watermark.Length, !r.machine.Manifest().Position().Before(e.Watermark))
		r.progress.announce()
	case protocol.Confirmed:
		r.tickets.confirm(e.Round)
	case protocol.Shipped:
		r.feed.Covered(e.Manifest.Lineage.Length)
		r.dismiss(r.set)
		r.set = e.Manifest.Set.Members
		r.progress.announce()
	case protocol.PackDue:
		r.feed.Due(e.At)
	case protocol.Rotate:
		return r.rotate()
	case protocol.Swap:
		o.task(func() { r.shipper.ship(e.Manifest) })
	case protocol.ReadManifest:
		o.task(r.shipper.reread)
	case protocol.CheckBucketFence:
		o.task(func() { r.shipper.checkFence(e.Round) })
	case protocol.BuildBase:
		o.task(func() { r.shipper.buildBase(e.At) })
	case protocol.Incident:
		o.Metrics.Incidents.Inc()
		o.Log.Error("durability incident: a member holds a released write that this epoch lacks", "object", o.name, "epoch", r.epoch,
			"member", o.Members.Name(e.From), "refusal", e.Reply.Kind.String(), "position", e.Reply.Position.String())
	case protocol.Ended:
		if e.Sealed {
			r.end("")
		} else {
			r.end(fencedReason)
		}
	}
	return nil
}

// fly sends a flight: at once if its bytes are in memory, and else from a task that reads them.
func (r *Residency) fly(e protocol.SendAppend) protocol.Event {
	o, from, to := r.o, e.Append.Offset, e.Append.Offset+e.Append.Size
	send := func(data []byte) protocol.Event {
		// A newer epoch may have replaced the bytes.
		if !r.checkCopy() {
			return nil
		}
		return r.send(e.To, &pb.Message{Body: pb.NewAppend(e.Append, data)})
	}
	if data, inMemory := o.copy.RecentWAL(from, to); inMemory {
		return send(data)
	}
	o.task(func() {
		data, err := o.copy.ReadWAL(from, to)
		// Bytes that a fold has dropped are no failure: the member gets a lay next.
		if from >= o.copy.Member().Lineage.Base().Length {
			o.Failures.Note("read a flight", o.name, err)
		}
		o.handle(func() {
			if err != nil {
				r.checkCopy()
			} else if event := send(data); event != nil {
				r.step(event)
			}
		})
	})
	return nil
}

func (r *Residency) send(to protocol.NodeID, m *pb.Message) protocol.Event {
	if m.Object = r.o.name; !r.o.Peers.Send(to, m) {
		return protocol.Unreachable{Node: to}
	}
	return nil
}

// rotate begins a generation on the owner's copy (G1).
func (r *Residency) rotate() protocol.Event {
	o := r.o
	if r.rotationPutOff = r.committing; r.committing {
		return nil
	}
	if !r.serving() || !r.checkCopy() {
		return protocol.RotateFailed{}
	}
	start := r.machine.Head().Next(r.epoch)
	reply, err := o.copy.Append(protocol.Append{Start: start, Offset: start.At.Length}, nil)
	if o.Failures.Note("begin a generation", o.name, err); err != nil || reply.Kind != protocol.Acknowledged || reply.Position != start.At {
		return protocol.RotateFailed{}
	}
	o.Metrics.Rotations.Inc()
	return protocol.Rotated{Start: start}
}

func (r *Residency) serving() bool { return !r.ended && r.machine.Serving() }

// checkCopy ends the residency if the node's own copy has been fenced or found
// damaged (F7). Whatever was read from the copy before a true result is this epoch's.
func (r *Residency) checkCopy() bool {
	switch m := r.o.copy.Member(); {
	case !m.Confirms(r.epoch):
		r.end(fencedReason)
	case m.Damaged:
		r.end("its copy on this node is damaged")
	case m.Lineage.Empty():
		r.end("its copy has left this node")
	}
	return !r.ended
}

func (r *Residency) armTimer() {
	now := r.o.Clock.Now()
	at, wanted := r.machine.Deadline(now)
	if expiry, waiting := r.tickets.nextExpiry(); waiting && (!wanted || expiry < at) {
		at, wanted = expiry, true
	}
	// An early tick is harmless, so a busy object seldom touches its timer.
	if !wanted || r.ended || r.timerAt != 0 && r.timerAt <= at {
		return
	}
	if r.timerAt = at; r.timer != nil {
		r.timer.Reset(at - now)
		return
	}
	r.timer = r.o.Clock.AfterFunc(at-now, func() {
		r.o.handle(func() {
			r.timerAt = 0
			r.tickets.expire()
			r.step(protocol.Tick{})
		})
	})
}

// end ends the residency; reason is empty if it was sealed. The lease goes back
// without waiting for the residency's work, which may be stuck on a disk.
func (r *Residency) end(reason string) {
	if r.ended {
		return
	}
	o := r.o
	r.ended, o.residency, r.claim.traceless = true, nil, r.machine.Manifest().Sealed
	// Whoever owned it before this node says nothing of who does now.
	o.owners.set(o.name, knownOwner{})
	r.stop()
	r.tellUsage()
	o.task(func() {
		// Without a seal, calls were still running.
		if r.sql.Close(); reason != "" {
			o.handle(r.tellUsage)
		}
	})
	if !r.claim.reserved {
		o.task(func() {
			if r.claim.giveUp(); reason == fencedReason {
				o.findSuccessor()
			}
		})
	}
	if reason == "" {
		o.Metrics.Seals.Inc()
	} else {
		o.Log.Warn("the residency ended without a seal", "object", o.name, "epoch", r.epoch, "reason", reason)
	}
	r.tickets.abandon(reason)
	r.progress.announce()
	if r.timer != nil {
		r.timer.Stop()
	}
}
