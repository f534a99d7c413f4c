package router

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/clock"
	"github.com/coveydb/covey/internal/object"
	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/sql/engine"
	"github.com/coveydb/covey/internal/tenant/share"
)

// The pause between tries at a call that found no owner grows from the first to the last.
const (
	firstPause = 2 * time.Millisecond
	lastPause  = 100 * time.Millisecond
)

// stagingGrace is how far the gate moves each time that it finds the object's copy still growing.
const stagingGrace = time.Second

// errStillOpening ends a try that found the object between two owners.
var errStillOpening = errors.New("it is still being opened")

// journey is a call, or a flush, on its way to a node that can answer it.
type journey struct {
	router *Router
	world  *object.World
	name   string
	// object is held while the journey lasts.
	object *object.Object
	// request is nil for a flush.
	request *call.Request
	emit    call.Emit
	wants   object.Wants
	// gate is when the search for an owner ends.
	gate time.Duration

	// next is the node to try before any other.
	next protocol.NodeID
	// claimant looks for the owner in this node's place, until it declines or fails to answer.
	claimant protocol.NodeID
	// cause is the best reason so far why there is no answer.
	cause error
	// lookedHere is set once this node's replica has had its chance.
	lookedHere bool
	emitted    bool
	// mayHaveRun is set once a try has ended with no answer.
	mayHaveRun bool
	// cutAt is the epoch under which a try was cut short, or zero.
	cutAt protocol.Epoch
	// onlyReads is worked out when it is first needed.
	onlyReads, knowsIfOnlyReads bool
}

func (r *Router) newJourney(name string, request *call.Request, emit call.Emit) *journey {
	w := r.world
	j := &journey{router: r, world: w, name: name, request: request, gate: w.Clock.Now() + w.Settings.AckGate, cause: errStillOpening}
	if request != nil {
		j.wants = object.Wants{Create: w.Settings.AutoCreate && request.MayCreate() && r.Policy.MayCreate(name), AcceptLoss: w.Settings.ProceedOnQuorumLoss}
	}
	if emit != nil {
		j.emit = func(e *call.Entry) error {
			j.emitted = true
			return emit(e)
		}
	}
	return j
}

// harmless reports whether it changes nothing, however often it runs.
func (j *journey) harmless() bool {
	if !j.knowsIfOnlyReads {
		j.onlyReads, j.knowsIfOnlyReads = j.request == nil || engine.OnlyReads(j.request), true
	}
	return j.onlyReads
}

// repeatable reports whether it may be sent again after a try that may have run (F8).
func (j *journey) repeatable() bool {
	return !j.emitted && (j.request.GetIdempotencyKey() != "" || j.harmless())
}

// suitsReplica reports whether this node's own copy may answer. A method runs on the owner, even if it only reads.
func (j *journey) suitsReplica() bool {
	return j.request != nil && j.pinnedTo() == "" && j.harmless() && !j.router.objects.Draining() && !j.router.Policy.Metered(j.name) &&
		!slices.ContainsFunc(j.request.GetOps(), func(op *call.Op) bool { return op.GetInvocation() != nil })
}

// pinnedTo is the node that holds the call's session, if it has one.
func (j *journey) pinnedTo() protocol.NodeID { return protocol.NodeID(j.request.GetStream().GetNode()) }

// travel tries until there is an answer, or the gate has passed. A try ends the
// journey with a *call.Failure; any other error means "not yet".
func (j *journey) travel(ctx context.Context) (response *call.Response, err error) {
	if j.object, err = j.router.objects.Hold(j.name); err != nil {
		return nil, call.Fail(call.CodeUnavailable, "%v", err)
	}
	defer j.object.Release()
	for try, pause := 0, firstPause; ; try++ {
		response, err := j.try(ctx)
		if err == nil {
			return response, nil
		}
		j.learn(err)
		failure, final := errors.AsType[*call.Failure](err)
		if failure.GetCode() == call.CodeOutcomeUnknown {
			j.mayHaveRun, final = true, !j.repeatable()
		}
		switch {
		case ctx.Err() != nil && share.CallOf(ctx).Evicted() != nil:
			return nil, j.evicted(failure, share.CallOf(ctx).Evicted())
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case !final && j.emitted:
			return nil, err
		case final:
			return nil, j.honest(failure)
		case j.world.Clock.Now() >= j.gate:
			return nil, j.honest(call.Fail(call.CodeUnavailable, "%s had no owner within OBJECT_ACK_GATE_MS: %v", j.name, j.cause))
		}
		// The first few tries follow fresh hints.
		if try >= 2 {
			clock.Sleep(ctx, j.world.Clock, pause)
			pause = min(2*pause, lastPause)
		}
	}
}

// evicted words the end of a call that had to make room. failure is that of its last try, or nil.
func (j *journey) evicted(failure, why *call.Failure) *call.Failure {
	switch {
	case failure.GetCode() == call.CodeOutcomeUnknown && j.harmless() && !j.emitted:
		return why
	case failure.GetCode() == call.CodeOutcomeUnknown, failure == nil && j.emitted:
		return call.Fail(call.CodeOutcomeUnknown, "the call may or may not have run: %v", why)
	}
	return j.honest(cmp.Or(failure, why))
}

// learn keeps the reason for a failed try, unless an earlier one says more.
func (j *journey) learn(err error) {
	_, vague := errors.AsType[notTaken](err)
	if engine.IsRerouted(err) || errors.Is(err, errStillOpening) || vague && !errors.Is(j.cause, errStillOpening) {
		return
	}
	j.cause = err
}

// honest makes UNAVAILABLE mean that no try wrote anything, and OUTCOME_UNKNOWN that one may have.
func (j *journey) honest(f *call.Failure) *call.Failure {
	switch {
	case f.GetCode() == call.CodeOutcomeUnknown && j.harmless() && !j.emitted:
		return &call.Failure{Code: call.CodeUnavailable, Message: f.GetMessage()}
	case f.SaysNotRun() && j.mayHaveRun && !j.harmless():
		return call.Fail(call.CodeOutcomeUnknown, "an earlier try may have run; then %s", f.GetMessage())
	default:
		return f
	}
}

func (j *journey) try(ctx context.Context) (*call.Response, error) {
	w, routes, to := j.world, &j.router.routes, j.next
	j.next = ""
	if to == "" && j.claimant != "" && w.Members.TakesCalls(j.claimant) {
		to = j.claimant
	}
	if to == "" && j.pinnedTo() == w.Self {
		if response, err := j.resume(ctx); !engine.IsRerouted(err) {
			return response, err
		}
	}
	if to == "" || to == w.Self {
		at, err := j.locate(ctx, to == "")
		switch {
		case err != nil:
			return nil, err
		case at.Residency != nil:
			return j.runHere(ctx, at.Residency)
		case at.Node == "":
			return nil, errStillOpening
		case at.Declined != nil:
			j.cause = at.Declined
		case at.Passed:
			// If the lighter node does not take it, this one does.
			j.wants.Spread = false
		}
		to = at.Node
	}
	// A call that is sent to a frozen node is in doubt; one that is held back is not.
	if w.Members.Suspects(to) {
		return nil, fmt.Errorf("node %s does not answer", w.Members.Name(to))
	}
	if !j.lookedHere && j.suitsReplica() {
		j.lookedHere = true
		// NeedsWriter and CopyBehind both mean that the owner can do what this node cannot.
		began := w.Clock.Now()
		response, epoch, err := j.object.Read(ctx, to, j.request, j.emit)
		if !engine.IsRerouted(err) {
			routes.set(j.name, to)
			return j.served(response, err, true)
		}
		j.noteCut(epoch, w.Clock.Now()-began)
	}
	return j.forward(ctx, to)
}

// locate finds the owner within the gate. It costs little for a resident object,
// or if it may trust the routes.
func (j *journey) locate(ctx context.Context, trustRoutes bool) (object.Location, error) {
	at, claimed := j.object.Peek()
	if at.Residency != nil {
		return at, nil
	}
	if trustRoutes && !claimed {
		if known := j.router.routes.owner(j.name); known != "" && j.world.Members.TakesCalls(known) {
			return object.Location{Node: known}, nil
		}
	}
	for {
		gated, cancel := j.gated(ctx)
		at, err := j.object.Locate(gated, j.wants)
		timedOut := err != nil && errors.Is(err, gated.Err())
		switch cancel(); {
		case at.Residency != nil:
			j.router.routes.set(j.name, "")
		case timedOut && ctx.Err() == nil && j.object.Staging():
			// The gate is for an object that is stuck, not for one that is large.
			j.gate = j.world.Clock.Now() + stagingGrace
			continue
		case timedOut:
			err = errStillOpening
		case call.HasCode(err, call.CodeNotFound):
			err = j.explainAbsence(err)
		}
		return at, err
	}
}

func (j *journey) gated(ctx context.Context) (context.Context, context.CancelFunc) {
	return j.world.Clock.WithTimeout(ctx, j.gate-j.world.Clock.Now())
}

// resume continues a read transaction that this node holds as a replica.
func (j *journey) resume(ctx context.Context) (*call.Response, error) {
	response, err := j.object.Resume(ctx, j.request, j.emit)
	return j.served(response, err, true)
}

// runHere runs on a residency. If that is ending, it waits for the end.
func (j *journey) runHere(ctx context.Context, residency *object.Residency) (response *call.Response, err error) {
	began := j.world.Clock.Now()
	switch request := j.request; {
	case request == nil:
		response, err = new(call.Response), residency.Flush(ctx)
	case j.cutAt != 0 && residency.DeletedSince(j.cutAt):
		return nil, j.deleted()
	case j.pinnedTo() != "" && j.pinnedTo() != j.world.Self:
		// Its session is lost. The original stays as it is, since an earlier try may still be sending it.
		request = proto.CloneOf(request)
		request.Stream.Lost = true
		fallthrough
	default:
		if err = j.router.Policy.Meter(ctx, request); err == nil {
			response, err = residency.Call(ctx, request, j.emit)
		}
	}
	if errors.Is(err, engine.NotOwner{}) {
		lasted := j.world.Clock.Now() - began
		gated, cancel := j.gated(ctx)
		defer cancel()
		if residency.AwaitEnd(gated) == nil && residency.SealedAfter(began) {
			j.noteCut(residency.Epoch(), lasted)
		}
	}
	return j.served(response, err, false)
}

// served finishes what SQL on this node returned.
func (j *journey) served(response *call.Response, err error, byReplica bool) (*call.Response, error) {
	switch metrics := &j.router.Metrics; {
	case err == nil && byReplica:
		metrics.ReplicaReads.Inc()
	case err == nil:
		metrics.OwnerCalls.Inc()
	case engine.IsRerouted(err):
		return nil, err
	case errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		return nil, call.Fail(call.CodeOutcomeUnknown, "the call was interrupted: %v", err)
	default:
		// It has run, so it must not be taken for "not yet".
		return nil, call.AsFailure(err)
	}
	response.ServedBy, response.ByReplica = j.world.Settings.Name, byReplica
	return response, nil
}
