package node

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/engine"
	"github.com/coveydb/covey/internal/peer"
	"github.com/coveydb/covey/internal/peer/pb"
	"github.com/coveydb/covey/internal/protocol"
)

// watchInterval is how often a forwarded call that is slow checks on its node.
const watchInterval = 50 * time.Millisecond

// forward sends work to another node, and learns from where it ends up.
func (n *Node) forward(ctx context.Context, w *work, to protocol.NodeID) (*call.Response, error) {
	n.metrics.forwards.Inc()
	outcome, err := n.send(ctx, w, to)
	switch {
	case errors.Is(err, peer.ErrNotSent):
		n.routes.setOwner(w.object, "")
		return nil, fmt.Errorf("node %s cannot be reached", n.members.NodeName(to))
	case outcome.GetResponse() != nil:
		if !outcome.GetResponse().GetByReplica() {
			n.routes.setOwner(w.object, to)
		}
		return outcome.GetResponse(), nil
	case outcome.GetFailure() != nil:
		return nil, outcome.GetFailure()
	case outcome.GetElsewhere() != nil:
		n.routes.setOwner(w.object, "")
		if outcome.GetElsewhere().GetCannotTake() {
			n.routes.holdOff(w.object, func(h *protocol.HoldOff) { h.CannotTake(to) })
		} else {
			w.next = protocol.NodeID(outcome.GetElsewhere().GetNode())
		}
		return nil, fmt.Errorf("node %s did not take it", n.members.NodeName(to))
	default:
		n.routes.setOwner(w.object, "")
		return nil, call.Fail(call.CodeOutcomeUnknown, "node %s stopped answering while it had the call; it may or may not have run", n.members.NodeName(to))
	}
}

func (n *Node) send(ctx context.Context, w *work, to protocol.NodeID) (*pb.Forwarded, error) {
	ctx, giveUp := context.WithCancel(ctx)
	defer giveUp()
	object, repeatable, gate := w.object, w.repeatable(), w.gate
	watcher := time.AfterFunc(watchInterval, func() {
		for !n.abandons(ctx, object, to, repeatable || time.Now().After(gate)) && pause(ctx, watchInterval) {
		}
		giveUp()
	})
	defer watcher.Stop()

	forward := &pb.Forward{Object: w.object, Call: w.request, Flush: w.request == nil, AcceptLoss: w.request == nil && w.wants.acceptLoss}
	if w.emit != nil {
		return n.network.Cursor(ctx, to, forward, w.emit)
	}
	answer, err := n.network.Request(ctx, to, peer.CallLane, &pb.Message{Object: w.object, Body: &pb.Message_Forward{Forward: forward}})
	return answer.GetForwarded(), err
}

// abandons reports whether to stop waiting for a node. A write that cannot be
// repeated waits on until the node has been replaced, since a node that is only
// slow would still give it a certain answer.
func (n *Node) abandons(ctx context.Context, object string, node protocol.NodeID, eager bool) bool {
	if !n.network.Suspects(node) {
		return false
	}
	if eager {
		return true
	}
	s, err := n.locate(ctx, object, wants{})
	return err == nil && (s.resident != nil || s.node != "" && s.node != node)
}

// serveForward does work that another node has forwarded. It may claim the
// object, but leaves any further hop to the sender.
func (n *Node) serveForward(ctx context.Context, forward *pb.Forward, emit call.Emit) *pb.Forwarded {
	object, request := forward.GetObject(), forward.GetCall()
	if !validName(object) || (request == nil) != forward.GetFlush() || request != nil && request.GetObject() != object {
		return failed(call.Fail(call.CodeBadRequest, "the forwarded call is malformed"))
	}
	if err := n.admit(); err != nil {
		return failed(err)
	}
	defer n.calls.Add(-1)

	w := n.newWork(object, request, emit)
	w.wants.acceptLoss = w.wants.acceptLoss || forward.GetAcceptLoss()
	var response *call.Response
	var err error = engine.NoSession{}
	if w.pinnedTo() == n.id {
		response, err = n.resume(ctx, w)
	}
	elsewhere := new(pb.Elsewhere)
	if engine.IsRerouted(err) {
		var s *slot
		if s, err = n.find(ctx, w); s != nil && s.resident != nil {
			response, err = n.runHere(ctx, w, s)
		} else if s != nil {
			elsewhere.Node, elsewhere.CannotTake = string(s.node), s.declined
		}
	}
	if failure, ok := errors.AsType[*call.Failure](err); ok && !elsewhere.CannotTake {
		return failed(failure)
	}
	if response == nil {
		return &pb.Forwarded{Outcome: &pb.Forwarded_Elsewhere{Elsewhere: elsewhere}}
	}
	return &pb.Forwarded{Outcome: &pb.Forwarded_Response{Response: response}}
}

func failed(err error) *pb.Forwarded {
	return &pb.Forwarded{Outcome: &pb.Forwarded_Failure{Failure: call.AsFailure(err)}}
}
