package replica

import (
	"errors"
	"fmt"

	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/peer"
	"github.com/coveydb/covey/internal/peer/pb"
	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/store"
	"github.com/coveydb/covey/internal/wal"
)

// Handle takes a message from an owner or a claimant. It does not block.
func (r *Role) Handle(from *peer.Pipe, m *pb.Message) {
	object := m.GetObject()
	c, err := r.Copy(object)
	if err != nil {
		if m.GetAsk() != nil {
			from.Answer(m, &pb.Message{Body: &pb.Message_Answer{Answer: &pb.Answer{}}})
		}
		return
	}
	defer c.Release()

	switch body := m.GetBody().(type) {
	case *pb.Message_Append:
		a := body.Append.Value()
		reply, err := c.Append(a, body.Append.GetData())
		r.reply(from, object, a.Epoch(), reply, err)
	case *pb.Message_Lay:
		lay := body.Lay.Value()
		if refusal, proceed := c.Lay(lay); !proceed {
			r.reply(from, object, lay.Epoch, refusal, nil)
			return
		}
		r.schedule(job{object, "lay"}, r.fetches, func() {
			reply, err := r.fetch(from.Node(), object, lay)
			r.reply(from, object, lay.Epoch, reply, err)
		})
	case *pb.Message_Confirm:
		answer := &pb.ConfirmAnswer{Epoch: body.Confirm.GetEpoch(), Round: body.Confirm.GetRound(), Fence: uint64(c.Member().Fence)}
		from.Send(&pb.Message{Object: object, Body: &pb.Message_ConfirmAnswer{ConfirmAnswer: answer}})
	case *pb.Message_Ask:
		answer := c.Promise(protocol.Epoch(body.Ask.GetEpoch()))
		signed := &pb.Message{Body: pb.NewAnswer(answer, archive.SignAnswer(r.Store.Key(), object, answer))}
		// Sync first: a forgotten fence would let the old owner back in.
		r.Store.AfterSync(func() { from.Answer(m, signed) })
	case *pb.Message_Fold:
		if at, digest := body.Fold.GetAt().Value(), body.Fold.GetDigest(); len(digest) == len(wal.Hash{}) {
			r.schedule(job{object, "fold"}, r.folds, func() { r.fold(object, at, wal.Hash(digest)) })
		}
	case *pb.Message_Forget:
		r.schedule(job{object, "forget"}, r.fetches, func() { r.ForgetIfCovered(r.ctx, object) })
	}
}

// reply answers an append or a lay, once what it acknowledges is durable (F3).
func (r *Role) reply(to *peer.Pipe, object string, epoch protocol.Epoch, reply protocol.Reply, err error) {
	if err != nil {
		if !errors.Is(err, store.ErrBusy) && !errors.Is(err, peer.ErrNotSent) && r.Store.Health() == nil && r.ctx.Err() == nil {
			r.Log.Warn("refused an owner's data", "object", object, "owner", to.Node().Short(), "error", err)
		}
		to.Send(&pb.Message{Object: object, Body: pb.NewReply(protocol.Reply{Kind: protocol.Failed, Epoch: epoch})})
		return
	}
	if reply.Kind == protocol.TruncationBelowAcknowledged {
		r.Incidents.Inc()
		r.Log.Error("durability incident: a new epoch lacks a released write that this node was told of",
			"object", object, "epoch", epoch, "refusal", reply.Kind.String(), "position", reply.Position.String())
	}
	r.copyGrew(object)
	r.Store.AfterSync(func() { to.Send(&pb.Message{Object: object, Body: pb.NewReply(reply)}) })
}

// fetch copies whatever the node lacks from the owner, and installs it (G2, G4).
func (r *Role) fetch(owner protocol.NodeID, object string, lay protocol.Lay) (protocol.Reply, error) {
	c, err := r.Copy(object)
	if err != nil {
		return protocol.Reply{}, err
	}
	defer c.Release()
	source, err := r.Network.Fetch(r.ctx, owner, object)
	if err != nil {
		return protocol.Reply{}, err
	}
	defer source.Close()
	head := source.Lineage().Head()
	if head.Epoch != lay.Epoch {
		return protocol.Reply{}, fmt.Errorf("the owner of epoch %d now has a copy at %s", lay.Epoch, head)
	}
	staged, err := c.Stage(r.ctx, source, head)
	if err != nil {
		return protocol.Reply{}, err
	}
	defer staged.Release()
	return c.Install(lay, staged)
}

func (r *Role) fold(object string, at protocol.Position, digest wal.Hash) {
	c, err := r.Copy(object)
	if err == nil {
		defer c.Release()
		err = c.Fold(r.ctx, at, &digest)
	}
	if err != nil && r.ctx.Err() == nil {
		r.Log.Warn("a copy could not be folded", "object", object, "error", err)
	}
}

// Snapshot pins the node's copy of an object for a peer to read.
func (r *Role) Snapshot(object string) (wal.Source, func(), error) {
	c, err := r.Copy(object)
	if err != nil {
		return nil, nil, err
	}
	snapshot := c.Snapshot()
	if snapshot == nil {
		c.Release()
		return nil, nil, errors.New("the node has no sound copy")
	}
	return snapshot, func() { snapshot.Release(); c.Release() }, nil
}
