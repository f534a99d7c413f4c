package router

import (
	"context"
	"encoding/json"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/cluster/peer"
	"github.com/coveydb/covey/internal/cluster/peer/pb"
	"github.com/coveydb/covey/internal/object"
	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/storage/wal"
	"github.com/coveydb/covey/internal/tenant/usage"
)

// Handle takes one message from a peer. It never waits.
func (r *Router) Handle(from peer.Sender, m *pb.Message) {
	switch body := m.GetBody().(type) {
	case *pb.Message_Forward:
		ctx := from.Context(m)
		r.world.Clock.Go(func() {
			from.Answer(m, &pb.Message{Body: &pb.Message_Forwarded{Forwarded: r.Serve(ctx, body.Forward, nil)}})
		})
	case *pb.Message_Control:
		ctx := from.Context(m)
		r.world.Clock.Go(func() {
			result, err := r.obey(ctx, body.Control, m.GetObject())
			answer := &pb.Controlled{Json: result}
			if err != nil {
				answer.Failure = call.AsFailure(err)
			}
			from.Answer(m, &pb.Message{Body: &pb.Message_Controlled{Controlled: answer}})
		})
	default:
		if !call.IsObjectName(m.GetObject()) || body == nil {
			r.Metrics.Malformed.Inc()
			return
		}
		o, err := r.objects.Hold(m.GetObject())
		if err != nil {
			return
		}
		defer o.Release()
		if o.Receive(from, m); m.GetAppend() != nil || m.GetLay() != nil {
			r.routes.set(m.GetObject(), from.Node())
		}
	}
}

// hold holds an object whose name came from a peer.
func (r *Router) hold(name string) (*object.Object, error) {
	if !call.IsObjectName(name) {
		return nil, call.Fail(call.CodeInvalidName, "%q is no object's name", name)
	}
	return r.objects.Hold(name)
}

// Reconnected implements peer.Handler.
func (r *Router) Reconnected(node protocol.NodeID) { r.objects.Reconnected(node) }

// Snapshot implements peer.Handler.
func (r *Router) Snapshot(ctx context.Context, name string) (wal.Snapshot, error) {
	o, err := r.hold(name)
	if err != nil {
		return nil, err
	}
	defer o.Release()
	return o.Snapshot(ctx)
}

// Control asks a node, which may be this one, to do something, and decodes its
// result into result unless that is nil. Results travel as JSON, so a field can be
// added to one without a new wire version.
func (r *Router) Control(ctx context.Context, node protocol.NodeID, kind pb.Control_Kind, name string, result any) error {
	return r.control(ctx, node, &pb.Control{Kind: kind}, name, result)
}

func (r *Router) control(ctx context.Context, node protocol.NodeID, order *pb.Control, name string, result any) (err error) {
	var encoded []byte
	if node == r.world.Self {
		encoded, err = r.obey(ctx, order, name)
	} else {
		encoded, err = r.world.Order(ctx, node, order, name)
	}
	if err != nil || result == nil {
		return err
	}
	return json.Unmarshal(encoded, result)
}

func (r *Router) obey(ctx context.Context, order *pb.Control, name string) ([]byte, error) {
	kind := order.GetKind()
	switch kind {
	case pb.Control_KIND_ASK:
		return r.answer(ctx, order)
	case pb.Control_KIND_LOAD:
		return json.Marshal(r.Load())
	case pb.Control_KIND_LETTER:
		return json.Marshal(r.objects.Accountant.Receive(protocol.NodeID(order.GetLetter().GetFrom()), usage.LetterOf(order.GetLetter())))
	case pb.Control_KIND_TOLD_USAGE:
		return json.Marshal(r.objects.Accountant.Total(name))
	case pb.Control_KIND_PURGE:
		r.objects.Purger.Hear(order.GetPurges())
		return nil, nil
	case pb.Control_KIND_DRAIN:
		return nil, r.objects.Drain(ctx)
	case pb.Control_KIND_PROBE:
		if !r.objects.BucketTakesWrites(ctx) {
			return nil, call.Fail(call.CodeUnavailable, "the bucket takes no write from %s", r.world.Settings.Name)
		}
		return nil, nil
	}
	o, err := r.hold(name)
	if err != nil {
		return nil, err
	}
	defer o.Release()
	switch kind {
	case pb.Control_KIND_SEAL:
		return nil, o.Seal(ctx)
	case pb.Control_KIND_TAKE:
		return encode(o.Take(ctx, object.MoveOf(order.GetMove())))
	case pb.Control_KIND_PREPARE:
		return encode(o.Prepare(ctx, object.MoveOf(order.GetMove())))
	case pb.Control_KIND_HAND_OVER:
		o.HandOver()
		return nil, nil
	case pb.Control_KIND_COLLECT:
		o.ReportReads(ctx, order.GetLetter())
		return nil, nil
	case pb.Control_KIND_ADOPT:
		_, err := o.Adopt(ctx)
		return nil, err
	case pb.Control_KIND_INSPECT:
		if at, _ := o.Peek(); at.Residency != nil {
			return json.Marshal(at.Residency.Status())
		}
		return nil, call.Fail(call.CodeNotFound, "%s is not resident on %s", name, r.world.Settings.Name)
	default:
		return nil, call.Fail(call.CodeBadRequest, "this node does not know control message %d", kind)
	}
}

func encode(result any, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	return json.Marshal(result)
}

// Move carries out an operator's order, and returns the node that the object was taken from, if any.
func (r *Router) Move(ctx context.Context, name string, move object.Move) (from protocol.NodeID, err error) {
	if move.Heir == "" {
		return "", r.control(ctx, move.Owner, move.As(pb.Control_KIND_PREPARE), name, nil)
	}
	err = r.control(ctx, move.Heir, move.As(pb.Control_KIND_TAKE), name, &from)
	return from, err
}
