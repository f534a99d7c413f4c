package object

import (
	"context"
	"errors"
	"fmt"

	"github.com/coveydb/covey/internal/clock"
	"github.com/coveydb/covey/internal/cluster/peer"
	"github.com/coveydb/covey/internal/cluster/peer/pb"
	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/storage/store"
	"github.com/coveydb/covey/internal/storage/wal"
)

// replica keeps the node's copy for other owners. Its state is the slow work on that copy.
type replica struct {
	lay, fold, forget, repair job
	// refusing is set from a failed append or lay until one works.
	refusing bool
	// followed is the newest epoch whose owner the table has been told of.
	followed protocol.Epoch
}

// follow tells the table who the owner is, once for each epoch.
func (r *replica) follow(o *Object, owner protocol.NodeID, epoch protocol.Epoch) {
	if epoch > r.followed && epoch >= o.copy.Member().Fence {
		r.followed = epoch
		o.owners.set(o.name, knownOwner{id: owner, registration: o.Members.Registration(owner), seen: o.Clock.Now()})
	}
}

// receive takes a message from an owner or a claimant.
func (r *replica) receive(o *Object, m message) {
	switch body := m.GetBody().(type) {
	case *pb.Message_Append:
		a := body.Append.Value()
		r.follow(o, m.from.Node(), a.Epoch())
		reply, err := o.copy.Append(a, body.Append.GetData())
		o.reply(m, a.Epoch(), reply, err)
	case *pb.Message_Lay:
		lay := body.Lay.Value()
		r.follow(o, m.from.Node(), lay.Epoch)
		if refusal, proceed := o.copy.Lay(lay); !proceed {
			o.reply(m, lay.Epoch, refusal, nil)
			return
		}
		r.lay.schedule(o, o.fetches, func() {
			reply, err := o.fetch(m.from.Node(), lay)
			o.handle(func() { o.reply(m, lay.Epoch, reply, err) })
		})
	case *pb.Message_Confirm:
		// The owner is being read, so this copy is not idle. The fence is answered
		// from memory: one that a crash could lose has backed no vote.
		o.called()
		answer := &pb.ConfirmAnswer{Epoch: body.Confirm.GetEpoch(), Round: body.Confirm.GetRound(), Fence: uint64(o.copy.Member().Fence)}
		m.send(&pb.Message{Body: &pb.Message_ConfirmAnswer{ConfirmAnswer: answer}})
	case *pb.Message_Ask:
		// Who owns it is in doubt until the next epoch's first flight.
		o.owners.set(o.name, knownOwner{})
		if o.promises.Add(1) > maxPromises {
			// As if the question were lost: it is asked again.
			o.promises.Add(-1)
			return
		}
		o.promise(protocol.Epoch(body.Ask.GetEpoch()), func(answer protocol.Answer, signature []byte) {
			o.promises.Add(-1)
			body := pb.NewAnswer(answer, signature)
			body.Answer.Usage = o.Accountant.Total(o.name).Message()
			m.from.Answer(m.Message, &pb.Message{Body: body})
		})
	case *pb.Message_Fold:
		if at, digest := body.Fold.GetAt().Value(), body.Fold.GetDigest(); len(digest) == len(wal.Hash{}) {
			r.fold.schedule(o, o.replicaFolds, func() {
				o.Failures.Note("fold a copy", o.name, o.copy.Fold(o.ctx, at, new(wal.Hash(digest))))
				o.doubtOwnerIfDamaged()
			})
		}
	case *pb.Message_Forget:
		r.forget.schedule(o, o.fetches, func() { o.Discard(o.ctx, protocol.Epoch(body.Forget.GetBefore())) })
	}
}

// promise raises the fence for a claimant, and answers once that is durable: a
// forgotten fence would let the old owner back in (T3).
func (o *Object) promise(epoch protocol.Epoch, tell func(answer protocol.Answer, signature []byte)) {
	answer := o.copy.Promise(epoch)
	signature := o.Disk.Sign(o.name, answer)
	o.afterSync(func() { tell(answer, signature) })
}

// reply answers an append or a lay, once what it acknowledges is durable (F3).
func (o *Object) reply(to message, epoch protocol.Epoch, reply protocol.Reply, err error) {
	if err != nil {
		// A disk that is failing has been reported once for the whole node.
		if !errors.Is(err, store.ErrBusy) && !errors.Is(err, peer.ErrNotSent) && o.Disk.Health() == nil && o.ctx.Err() == nil {
			o.replica.refusing = true
			o.Failures.Note(takeData, o.name, err)
		}
		to.send(&pb.Message{Body: pb.NewReply(protocol.Reply{Kind: protocol.Failed, Epoch: epoch})})
		return
	}
	if o.replica.refusing {
		o.replica.refusing = false
		o.Failures.Note(takeData, o.name, nil)
	}
	if reply.Kind == protocol.TruncationBelowAcknowledged {
		o.Metrics.Incidents.Inc()
		o.Log.Error("durability incident: a new epoch lacks a released write that this node was told of",
			"object", o.name, "epoch", epoch, "refusal", reply.Kind.String(), "position", reply.Position.String())
	}
	for _, rd := range o.readers {
		rd.grew.announce()
	}
	acknowledge := func() { to.send(&pb.Message{Body: pb.NewReply(reply)}) }
	o.afterSync(acknowledge)
}

const takeData = "take an owner's data"

// fetch waits while it copies whatever the node lacks from the owner, and installs it (G2, G4).
func (o *Object) fetch(owner protocol.NodeID, lay protocol.Lay) (protocol.Reply, error) {
	staged, err := o.stageFromPeer(o.ctx, owner, func(held protocol.Lineage) (protocol.Position, error) {
		if held.Head().Epoch != lay.Epoch {
			return protocol.Position{}, fmt.Errorf("the owner of epoch %d now has a copy at %s", lay.Epoch, held.Head())
		}
		return held.Head(), nil
	})
	if err != nil {
		return protocol.Reply{}, err
	}
	defer staged.Release()
	return o.copy.Install(lay, staged)
}

// stageFromPeer builds a copy beside the node's own from a peer's, up to the position that pick names.
func (o *Object) stageFromPeer(ctx context.Context, from protocol.NodeID, pick func(protocol.Lineage) (protocol.Position, error)) (wal.Snapshot, error) {
	w := o.watchPeer(ctx)
	defer w.stop()
	done := w.request()
	source, err := o.Peers.Fetch(w.ctx, from, o.name)
	if done(); err != nil {
		return nil, w.explain(err)
	}
	defer source.Release()
	upTo, err := pick(source.Lineage())
	if err != nil {
		return nil, err
	}
	staged, err := o.copy.Stage(w.ctx, watchedSource{source, w, &o.lastStaged}, upTo)
	return staged, w.explain(err)
}

// Discard drops the node's copy if it is of an epoch before the one that has
// replaced the object, and the manifest covers it. before is zero from a node too
// old to send it, which leaves only the manifest to go by.
func (o *Object) Discard(ctx context.Context, before protocol.Epoch) {
	m, err := o.Archive.Manifest(ctx, o.name)
	if err == nil {
		err = o.awaitCopy(ctx)
	}
	o.Failures.Note("discard a replaced copy", o.name, err)
	o.handle(func() {
		if err == nil && before == 0 {
			o.noticePurge(m, o.copy.Member().Lineage.Head().Epoch)
		}
		// What a replacement has ended on the owner does not go on here.
		o.closeReaders(func(rd *reader) bool { return rd.epoch < before })
		if err == nil && (before == 0 || o.copy.Member().Lineage.Head().Epoch < before) {
			o.forget(m.Position(), m.Sealed)
		}
	})
}

// forget drops the copy if a manifest that was seen at the position bucket
// covers it (M1), and reports whether it did.
func (o *Object) forget(bucket protocol.Position, sealed bool) bool {
	// A copy that has lost its position may have acknowledged anything, so it
	// must go on abstaining for as long as a vote is needed (M3).
	if member := o.copy.Member(); len(o.claims) > 0 || member.Damaged && member.Lineage.Empty() && !sealed {
		return false
	}
	forgotten, err := o.copy.Forget(bucket)
	o.Failures.Note("remove a copy", o.name, err)
	if forgotten {
		o.closeReaders(func(rd *reader) bool { return !rd.sql.Busy() })
	}
	return forgotten
}

// job is one kind of slow work on a copy, of which one runs at a time.
type job struct {
	running bool
	next    func()
}

// schedule runs work in a task once one of slots is free. Of the work that is
// scheduled while the job waits or runs, only the last follows it.
func (j *job) schedule(o *Object, slots clock.Slots, work func()) {
	if j.next = work; j.running {
		return
	}
	j.running = true
	o.task(func() {
		if o.Clock.Wait(o.ctx, slots) != nil {
			return
		}
		defer slots.Free()
		defer o.handle(func() {
			if j.running = false; j.next != nil && o.ctx.Err() == nil {
				j.schedule(o, slots, j.next)
			}
		})
		o.handle(func() { work, j.next = j.next, nil })
		work()
	})
}
