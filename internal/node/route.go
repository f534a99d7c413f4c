package node

import (
	"context"
	"errors"
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/engine"
	"github.com/coveydb/covey/internal/protocol"
)

// The pause between tries at a call that found no owner grows from the first to the last.
const (
	firstRoutePause = 2 * time.Millisecond
	lastRoutePause  = 100 * time.Millisecond
)

var errStillOpening = errors.New("it is still being opened")

// work is something for an object's owner to do, on its way there.
type work struct {
	object string
	// request is nil for a flush.
	request *call.Request
	emit    call.Emit
	wants   wants
	// gate is when the search for an owner ends.
	gate time.Time

	// next is the node to try before any other.
	next protocol.NodeID
	// lookedHere is set once this node's replica has had its chance.
	lookedHere bool
	emitted    bool
	// mayHaveRun is set once a try has ended with no answer.
	mayHaveRun bool
}

func (n *Node) newWork(object string, request *call.Request, emit call.Emit) *work {
	w := &work{object: object, request: request, gate: time.Now().Add(n.settings.AckGate)}
	if request != nil {
		w.wants = wants{create: n.settings.AutoCreate && !request.GetReadOnly(), acceptLoss: n.settings.ProceedOnQuorumLoss}
	}
	if emit != nil {
		w.emit = func(e *call.Entry) error {
			w.emitted = true
			return emit(e)
		}
	}
	return w
}

func (w *work) harmless() bool { return w.request == nil || engine.OnlyReads(w.request) }

// repeatable is F8.
func (w *work) repeatable() bool {
	return !w.emitted && (w.request.GetIdempotencyKey() != "" || w.harmless())
}

// pinnedTo is the node that holds the work's session, if it has one.
func (w *work) pinnedTo() protocol.NodeID { return protocol.NodeID(w.request.GetStream().GetNode()) }

// requestOn returns the request as a node must run it: a session that lives on
// another is lost. The original stays as it is, since an earlier try may still be sending it.
func (w *work) requestOn(node protocol.NodeID) *call.Request {
	if w.pinnedTo() == "" || w.pinnedTo() == node {
		return w.request
	}
	request := proto.CloneOf(w.request)
	request.Stream.Lost = true
	return request
}

// Call implements call.Caller.
func (n *Node) Call(ctx context.Context, request *call.Request, emit call.Emit) (*call.Response, error) {
	object, err := call.ObjectName(request.GetObject())
	if err != nil {
		return nil, err
	}
	request.Object = object
	if err := n.admit(); err != nil {
		return nil, err
	}
	defer n.calls.Add(-1)
	w := n.newWork(object, request, emit)
	if w.pinnedTo() != n.id {
		w.next = w.pinnedTo()
	}
	return n.route(ctx, w)
}

// admit counts a call in flight, or pushes back.
func (n *Node) admit() error {
	if n.calls.Add(1) > int64(n.settings.MaxCalls) {
		n.calls.Add(-1)
		n.metrics.overloads.Inc()
		return call.Fail(call.CodeUnavailable, "the node has reached NODE_MAX_CALLS (%d); try again shortly", n.settings.MaxCalls)
	}
	return nil
}

// route tries until the work is done or the gate has passed, so that a takeover
// is a pause. A try ends it with a *call.Failure; any other error means "not yet".
func (n *Node) route(ctx context.Context, w *work) (*call.Response, error) {
	delay, cause := firstRoutePause, errStillOpening
	for try := 0; ; try++ {
		response, err := n.try(ctx, w)
		if err == nil {
			return response, nil
		}
		// The gate cuts the last try short, so an earlier one knows more.
		if !errors.Is(err, errStillOpening) && !engine.IsRerouted(err) {
			cause = err
		}
		failure, final := errors.AsType[*call.Failure](err)
		if failure.GetCode() == call.CodeOutcomeUnknown {
			w.mayHaveRun, final = true, !w.repeatable()
		}
		switch {
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case !final && w.emitted:
			return nil, err
		case final:
			return nil, w.honest(failure)
		case time.Now().After(w.gate):
			return nil, w.honest(call.Fail(call.CodeUnavailable, "%s had no owner within OBJECT_ACK_GATE_MS: %v", w.object, cause))
		}
		// The first few tries follow fresh hints.
		if try >= 2 {
			pause(ctx, delay)
			delay = min(2*delay, lastRoutePause)
		}
	}
}

// honest keeps the promises of the two codes, whatever earlier tries did.
func (w *work) honest(f *call.Failure) *call.Failure {
	switch {
	case f.GetCode() == call.CodeOutcomeUnknown && w.harmless() && !w.emitted:
		return &call.Failure{Code: call.CodeUnavailable, Message: f.GetMessage()}
	case f.GetCode() == call.CodeUnavailable && w.mayHaveRun && !w.harmless():
		return call.Fail(call.CodeOutcomeUnknown, "an earlier try may have run; then %s", f.GetMessage())
	default:
		return f
	}
}

func (n *Node) try(ctx context.Context, w *work) (*call.Response, error) {
	to := w.next
	w.next = ""
	if to == "" && w.pinnedTo() == n.id {
		if response, err := n.resume(ctx, w); !engine.IsRerouted(err) {
			return response, err
		}
	}
	if to == "" && n.slots.get(w.object) == nil {
		if known := n.routes.owner(w.object); known != "" && n.takesCalls(known) {
			to = known
		}
	}
	if to == "" || to == n.id {
		s, err := n.find(ctx, w)
		switch {
		case err != nil:
			return nil, err
		case s.resident != nil:
			return n.runHere(ctx, w, s)
		case s.node == "":
			return nil, engine.NotOwner{}
		}
		to = s.node
	}
	// A call that is sent to a frozen node is in doubt; one that is held back is not.
	if n.network.Suspects(to) {
		return nil, fmt.Errorf("node %s does not answer", n.members.NodeName(to))
	}
	if !w.lookedHere && w.request != nil && w.pinnedTo() == "" && w.harmless() && !n.draining.Load() {
		w.lookedHere = true
		if response, err := n.replica.Read(ctx, to, w.request, w.emit); !engine.IsRerouted(err) {
			n.routes.setOwner(w.object, to)
			return n.served(response, err, true)
		}
	}
	return n.forward(ctx, w, to)
}

// find is locate within the work's gate, and costs little for a resident object.
func (n *Node) find(ctx context.Context, w *work) (*slot, error) {
	if s := n.slots.get(w.object); s.owned() != nil {
		return s, nil
	}
	gated, cancel := context.WithDeadline(ctx, w.gate)
	defer cancel()
	s, err := n.locate(gated, w.object, w.wants)
	if errors.Is(err, context.DeadlineExceeded) && gated.Err() != nil {
		err = errStillOpening
	}
	return s, err
}

// resume continues a read transaction that this node holds as a replica.
func (n *Node) resume(ctx context.Context, w *work) (*call.Response, error) {
	response, err := n.replica.Resume(ctx, w.request, w.emit)
	return n.served(response, err, true)
}

// runHere runs work on a resident object. If that is ending, it waits for the end.
func (n *Node) runHere(ctx context.Context, w *work, s *slot) (response *call.Response, err error) {
	if s.orphan.Load() {
		s.orphan.Store(false)
	}
	if w.request == nil {
		response, err = new(call.Response), s.resident.Flush(ctx)
	} else {
		response, err = s.resident.Call(ctx, w.requestOn(n.id), w.emit)
	}
	if engine.IsRerouted(err) {
		gated, cancel := context.WithDeadline(ctx, w.gate)
		defer cancel()
		_ = await(gated, s.gone)
	}
	return n.served(response, err, false)
}

// served finishes what the engine on this node returned.
func (n *Node) served(response *call.Response, err error, byReplica bool) (*call.Response, error) {
	switch {
	case engine.IsRerouted(err):
		return nil, err
	case errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		return nil, call.Fail(call.CodeOutcomeUnknown, "the call was interrupted: %v", err)
	case err != nil:
		// It has run, so it must not be taken for "not yet".
		return nil, call.AsFailure(err)
	case byReplica:
		n.metrics.replicaReads.Inc()
	default:
		n.metrics.ownerCalls.Inc()
	}
	response.ServedBy, response.ByReplica = n.settings.Name, byReplica
	return response, nil
}
