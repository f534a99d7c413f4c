package node

import (
	"context"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/peer"
	"github.com/coveydb/covey/internal/peer/pb"
	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/wal"
)

// peerHandler passes each message from another node to the role that it is for.
type peerHandler struct{ *Node }

func validName(object string) bool {
	folded, err := call.ObjectName(object)
	return err == nil && folded == object
}

func (h peerHandler) Handle(from *peer.Pipe, m *pb.Message) {
	switch body := m.GetBody().(type) {
	case *pb.Message_Forward:
		ctx := from.Context(m)
		go func() {
			from.Answer(m, &pb.Message{Body: &pb.Message_Forwarded{Forwarded: h.serveForward(ctx, body.Forward, nil)}})
		}()
	case *pb.Message_Control:
		ctx := from.Context(m)
		go func() {
			from.Answer(m, &pb.Message{Body: &pb.Message_Controlled{Controlled: h.serveControl(ctx, body.Control.GetKind(), m.GetObject())}})
		}()
	case *pb.Message_Reply, *pb.Message_ConfirmAnswer, *pb.Message_Vouch:
		h.toOwner(from, m)
	default:
		h.toReplica(from, m)
	}
}

func (h peerHandler) toOwner(from *peer.Pipe, m *pb.Message) {
	resident := h.slots.get(m.GetObject()).owned()
	if vouch := m.GetVouch(); vouch != nil {
		answer := func(watermark protocol.Position) {
			from.Answer(m, &pb.Message{Body: &pb.Message_Vouched{Vouched: &pb.Vouched{Watermark: pb.NewPosition(watermark)}}})
		}
		if resident == nil {
			answer(protocol.Position{})
			return
		}
		resident.Vouch(from.Node(), protocol.Epoch(vouch.GetEpoch()), answer)
		return
	}
	switch a := m.GetConfirmAnswer(); {
	case resident == nil:
	case a != nil:
		resident.Step(protocol.ConfirmAnswered{
			From: from.Node(), Epoch: protocol.Epoch(a.GetEpoch()), Round: protocol.Round(a.GetRound()), Fence: protocol.Epoch(a.GetFence()),
		})
	default:
		resident.Step(protocol.Replied{From: from.Node(), Reply: m.GetReply().Value()})
	}
}

func (h peerHandler) toReplica(from *peer.Pipe, m *pb.Message) {
	object := m.GetObject()
	if !validName(object) || m.GetBody() == nil {
		h.metrics.malformed.Inc()
		return
	}
	// An object that has been made again here needs its copy.
	if m.GetForget() != nil && h.slots.get(object) != nil {
		return
	}
	h.replica.Handle(from, m)
	if resident := h.slots.get(object).owned(); resident != nil {
		resident.Fenced()
	}
	if m.GetAppend() != nil || m.GetLay() != nil {
		h.routes.setOwner(object, from.Node())
	}
}

func (h peerHandler) Reconnected(node protocol.NodeID) {
	for _, s := range h.slots.residents() {
		s.resident.Step(protocol.Reconnected{Node: node})
	}
}

func (h peerHandler) Cursor(ctx context.Context, forward *pb.Forward, emit call.Emit) *pb.Forwarded {
	return h.serveForward(ctx, forward, emit)
}

func (h peerHandler) Snapshot(object string) (wal.Source, func(), error) {
	if !validName(object) {
		return nil, nil, call.Fail(call.CodeInvalidName, "%q is no object's name", object)
	}
	return h.replica.Snapshot(object)
}
