package router

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/clock"
	"github.com/coveydb/covey/internal/cluster/peer"
	"github.com/coveydb/covey/internal/cluster/peer/pb"
	"github.com/coveydb/covey/internal/object"
	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/sql/engine"
	"github.com/coveydb/covey/internal/tenant/share"
)

// watchInterval is how often a forwarded call that is slow checks on its node.
const watchInterval = 50 * time.Millisecond

// notTaken ends a try at the node of this name, which did not say why.
type notTaken string

func (node notTaken) Error() string { return "node " + string(node) + " did not take it" }

// forward sends the call to another node, and learns from where it ends up.
func (j *journey) forward(ctx context.Context, to protocol.NodeID) (*call.Response, error) {
	routes, members := &j.router.routes, j.world.Members
	j.router.Metrics.Forwards.Inc()
	outcome, err := j.send(ctx, to)
	if response := outcome.GetResponse(); response != nil {
		if !response.GetByReplica() {
			routes.set(j.name, to)
		}
		return response, nil
	}
	if failure := outcome.GetFailure(); failure != nil {
		return nil, failure
	}
	if refusal, ok := errors.AsType[*call.Failure](err); ok && j.emit != nil {
		return nil, call.AnswerLost(j.harmless() && !j.emitted, refusal) // this node had no room for a cursor's rows
	}
	routes.set(j.name, "")
	elsewhere := outcome.GetElsewhere()
	j.setCut(protocol.Epoch(elsewhere.GetCutAt()))
	if to == j.claimant && (elsewhere == nil || elsewhere.GetCannotTake()) {
		j.claimant = ""
	}
	switch {
	case errors.Is(err, peer.ErrNotSent):
		return nil, fmt.Errorf("node %s cannot be reached", members.Name(to))
	case elsewhere == nil:
		return nil, call.Fail(call.CodeOutcomeUnknown, "node %s stopped answering while it had the call; it may or may not have run", members.Name(to))
	case elsewhere.GetCannotTake():
		j.object.CannotTake(to)
	default:
		j.next = protocol.NodeID(elsewhere.GetNode())
	}
	return nil, notTaken(members.Name(to))
}

func (j *journey) send(ctx context.Context, to protocol.NodeID) (*pb.Forwarded, error) {
	ctx, giveUp := context.WithCancel(ctx)
	defer giveUp()
	w, repeatable, gate := j.world, j.repeatable(), j.gate
	// The wait for a suspected node ends at once if the call can be repeated, and
	// else at the gate, or when the node has been replaced.
	watcher := w.Clock.AfterFunc(watchInterval, func() {
		defer giveUp()
		for !w.Members.Suspects(to) || !repeatable && w.Clock.Now() < gate && !j.router.replaced(ctx, j.name, to) {
			if !clock.Sleep(ctx, w.Clock, watchInterval) {
				return
			}
		}
	})
	defer watcher.Stop()

	forward := &pb.Forward{Object: j.name, Call: j.request, Flush: j.request == nil, CutAt: uint64(j.cutAt)}
	if forward.Flush {
		forward.AcceptLoss, forward.AcceptDamage = j.wants.AcceptLoss, j.wants.AcceptDamage
	}
	if !forward.Flush {
		if forward.Parked = j.router.park(j.request, share.CallOf(ctx)); forward.Parked != nil {
			forward.Call = nil
		}
	}
	outcome, err := j.exchange(ctx, to, forward)
	// A call that was never collected has not run.
	if forward.Parked != nil && j.router.withdraw(forward.Parked) && outcome == nil {
		err = peer.ErrNotSent
	}
	return outcome, err
}

func (j *journey) exchange(ctx context.Context, to protocol.NodeID, forward *pb.Forward) (outcome *pb.Forwarded, err error) {
	if j.emit != nil {
		outcome, err = j.router.Cursor(ctx, to, forward, receiving(share.CallOf(ctx), j.emit))
	} else {
		var answer *pb.Message
		answer, err = j.world.Peers.Request(ctx, to, peer.CallLane, &pb.Message{Object: j.name, Body: &pb.Message_Forward{Forward: forward}})
		outcome = answer.GetForwarded()
	}
	if ticket := outcome.GetParked(); ticket != nil {
		return j.collectAnswer(ctx, ticket), nil
	}
	return outcome, err
}

// replaced reports whether an object has, or can be given, another owner than
// node. A write that cannot be repeated waits for that, since a node that is only
// slow would still give it a certain answer.
func (r *Router) replaced(ctx context.Context, name string, node protocol.NodeID) bool {
	o, err := r.objects.Hold(name)
	if err != nil {
		return true
	}
	defer o.Release()
	at, err := o.Locate(ctx, object.Wants{})
	return err == nil && (at.Residency != nil || at.Node != "" && at.Node != node)
}

// Serve runs a call that another node has forwarded. It may claim the object,
// but leaves any further hop to the sender.
func (r *Router) Serve(ctx context.Context, forward *pb.Forward, emit call.Emit) *pb.Forwarded {
	name := forward.GetObject()
	if !call.IsObjectName(name) {
		return failed(malformed())
	}
	memory := r.Memory.Begin(ctx, name)
	outcome := r.serve(memory, forward, emit)
	if response := outcome.GetResponse(); response != nil {
		if ticket := r.parkAnswer(response, memory); ticket != nil {
			return &pb.Forwarded{Outcome: &pb.Forwarded_Parked{Parked: ticket}}
		}
	}
	memory.End()
	return outcome
}

func malformed() error { return call.Fail(call.CodeBadRequest, "the forwarded call is malformed") }

// receive charges for a forwarded call, and returns it once it is whole and allowed. It is nil for a flush.
func (r *Router) receive(memory *share.Call, forward *pb.Forward) (*call.Request, error) {
	request, ticket := forward.GetCall(), forward.GetParked()
	// A request is there twice once its key is stored. Collecting one charges for the first.
	if err := memory.Charge(share.CallBytes + max(0, 2*request.MemoryBytes()-share.FreeBytes) + int64(ticket.GetEncodedBytes())); err != nil {
		return nil, err
	}
	if ticket != nil {
		request = new(call.Request)
		if err := r.collect(memory, memory, ticket, request); err != nil {
			return nil, err
		}
	}
	switch {
	case (request == nil) != forward.GetFlush(), request != nil && request.GetObject() != forward.GetObject():
		return nil, malformed()
	case request == nil:
		return nil, nil
	}
	return request, r.Policy.Admit(request)
}

func (r *Router) serve(ctx *share.Call, forward *pb.Forward, emit call.Emit) *pb.Forwarded {
	name := forward.GetObject()
	place, err := r.takePlace(ctx, name)
	if err != nil {
		return failed(err)
	}
	defer place.Release()
	request, err := r.receive(ctx, forward)
	if errors.Is(err, peer.ErrNoAnswer) && ctx.Err() == nil {
		return &pb.Forwarded{Outcome: &pb.Forwarded_Elsewhere{Elsewhere: new(pb.Elsewhere)}} // the sender may try again
	} else if err != nil {
		return failed(notRun(err))
	}
	j := r.newJourney(name, request, emit)
	j.wants.AcceptLoss = j.wants.AcceptLoss || forward.GetAcceptLoss()
	j.wants.AcceptDamage = forward.GetAcceptDamage()
	j.setCut(protocol.Epoch(forward.GetCutAt()))

	response, at, err := j.lastHop(ctx)
	if failure, ok := errors.AsType[*call.Failure](err); ok && at.Declined == nil {
		return failed(failure)
	}
	if why := ctx.Evicted(); response == nil && why != nil {
		return failed(why)
	}
	if response == nil {
		return &pb.Forwarded{Outcome: &pb.Forwarded_Elsewhere{Elsewhere: &pb.Elsewhere{Node: string(at.Node), CannotTake: at.Declined != nil, CutAt: uint64(j.cutAt)}}}
	}
	return &pb.Forwarded{Outcome: &pb.Forwarded_Response{Response: response}}
}

// lastHop is one try that never leaves this node. With no response, at says where to try next.
func (j *journey) lastHop(ctx context.Context) (response *call.Response, at object.Location, err error) {
	if j.object, err = j.router.objects.Hold(j.name); err != nil {
		return nil, object.Location{Declined: err}, err
	}
	defer j.object.Release()
	if j.pinnedTo() == j.world.Self {
		if response, err = j.resume(ctx); !engine.IsRerouted(err) {
			return response, at, err
		}
	}
	if at, err = j.locate(ctx, false); at.Residency != nil {
		response, err = j.runHere(ctx, at.Residency)
	}
	return response, at, err
}

// notRun keeps a context's error from passing for a fault.
func notRun(err error) error {
	if _, worded := errors.AsType[*call.Failure](err); worded {
		return err
	}
	return call.Fail(call.CodeUnavailable, "the call did not run: %v", err)
}

func failed(err error) *pb.Forwarded {
	return &pb.Forwarded{Outcome: &pb.Forwarded_Failure{Failure: call.AsFailure(err)}}
}
