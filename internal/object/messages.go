package object

import (
	"context"
	"errors"
	"io"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/cluster/peer"
	"github.com/coveydb/covey/internal/cluster/peer/pb"
	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/storage/wal"
)

// maxParked bounds the messages that wait for a copy to open. More are lost, and are sent again.
const maxParked = 32

// message is a message from a peer, with the way back.
type message struct {
	*pb.Message
	from peer.Sender
}

func (m message) send(answer *pb.Message) {
	answer.Object = m.GetObject()
	m.from.Send(answer)
}

// Receive takes a protocol message from a peer. It never waits.
func (o *Object) Receive(from peer.Sender, m *pb.Message) {
	o.handle(func() { o.dispatch(message{m, from}) })
}

func (o *Object) dispatch(m message) {
	r := o.residency
	switch body := m.GetBody().(type) {
	case *pb.Message_Reply:
		if r != nil {
			r.step(protocol.Replied{From: m.from.Node(), Reply: body.Reply.Value()})
		}
	case *pb.Message_ConfirmAnswer:
		if a := body.ConfirmAnswer; r != nil {
			r.step(protocol.ConfirmAnswered{
				From: m.from.Node(), Epoch: protocol.Epoch(a.GetEpoch()), Round: protocol.Round(a.GetRound()), Fence: protocol.Epoch(a.GetFence()),
			})
		}
	case *pb.Message_Vouch:
		answer := func(watermark protocol.Position) {
			m.from.Answer(m.Message, &pb.Message{Body: &pb.Message_Vouched{Vouched: &pb.Vouched{Watermark: pb.NewPosition(watermark)}}})
		}
		if r == nil {
			answer(protocol.Position{})
		} else {
			r.vouch(m.from.Node(), protocol.Epoch(body.Vouch.GetEpoch()), answer)
		}
	default:
		if o.copy == nil && len(o.open().parked) < maxParked {
			o.opening.parked = append(o.opening.parked, m)
		} else {
			o.receive(m)
		}
	}
}

// receive gives a message to the node's copy, or refuses it if that is not open.
func (o *Object) receive(m message) {
	if o.copy != nil {
		o.replica.receive(o, m)
		if o.residency != nil {
			o.residency.checkCopy()
		}
	} else if m.GetAsk() != nil {
		m.from.Answer(m.Message, &pb.Message{Body: &pb.Message_Answer{Answer: &pb.Answer{}}})
	}
}

// Snapshot waits for the node's copy, and keeps it as it is for a peer to read.
func (o *Object) Snapshot(ctx context.Context) (wal.Snapshot, error) {
	if err := o.awaitCopy(ctx); err != nil {
		return nil, err
	}
	if snapshot := o.copy.Snapshot(); snapshot != nil {
		return lentSnapshot{snapshot, o}, nil
	}
	return nil, errNoCopy
}

var errNoCopy = errors.New("the node has no sound copy")

// lentSnapshot is read on the network's goroutines, where nothing else would contain a panic.
type lentSnapshot struct {
	wal.Snapshot
	o *Object
}

func (s lentSnapshot) ReadChunk(ctx context.Context, i int) (chunk []byte, err error) {
	defer s.o.contain(&err)
	return s.Snapshot.ReadChunk(ctx, i)
}

func (s lentSnapshot) WriteWAL(ctx context.Context, w io.Writer, from, to uint64) (err error) {
	defer s.o.contain(&err)
	return s.Snapshot.WriteWAL(ctx, w, from, to)
}

// Order asks another node to do something, and returns its result as JSON.
func (w *World) Order(ctx context.Context, node protocol.NodeID, order *pb.Control, object string) ([]byte, error) {
	answer, err := w.Peers.Request(ctx, node, peer.CallLane, &pb.Message{Object: object, Body: &pb.Message_Control{Control: order}})
	if err != nil {
		failure := call.Fail(call.CodeUnavailable, "node %s: %v", w.Members.Name(node), err)
		if errors.Is(err, peer.ErrNotSent) {
			return nil, failure
		}
		return nil, unanswered{failure}
	}
	if failure := answer.GetControlled().GetFailure(); failure != nil {
		return nil, failure
	}
	return answer.GetControlled().GetJson(), nil
}

type unanswered struct{ error }

func (u unanswered) Unwrap() error { return u.error }

// Unanswered reports whether an order failed for want of an answer, and so may have been carried out.
func Unanswered(err error) bool {
	_, is := errors.AsType[unanswered](err)
	return is
}
