package router

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/cluster/peer/pb"
	"github.com/coveydb/covey/internal/object"
	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/sql/engine"
)

// Metrics count where calls go.
type Metrics struct {
	OwnerCalls, ReplicaReads, Forwards object.Counter
	Overloads, Malformed               object.Counter
}

// Options are what a router needs beside the table.
type Options struct {
	// Cursor is peer.Network.Cursor.
	Cursor func(ctx context.Context, to protocol.NodeID, forward *pb.Forward, emit call.Emit) (*pb.Forwarded, error)
	// Load says what the node is doing, for a peer that asks.
	Load func() any
	// Policy may be nil.
	Policy  Policy
	Metrics Metrics
}

// Router routes one node's calls. It is a call.Caller and a peer.Handler.
type Router struct {
	Options
	world     *object.World
	objects   *object.Table
	routes    routes
	admission admission
	topics    sync.Map
}

// New returns the router of the node that objects belongs to.
func New(objects *object.Table, options Options) *Router {
	w := &objects.World
	if options.Policy == nil {
		options.Policy = NoPolicy{}
	}
	return &Router{
		Options: options, world: w, objects: objects,
		routes:    routes{clock: w.Clock},
		admission: admission{limit: w.Settings.MaxCalls, refused: options.Metrics.Overloads},
	}
}

// Call implements call.Caller.
func (r *Router) Call(ctx context.Context, request *call.Request, emit call.Emit) (response *call.Response, err error) {
	if request.Object, err = call.ObjectName(request.GetObject()); err != nil {
		return nil, err
	}
	if err := r.Policy.Admit(request); err != nil {
		return nil, err
	}
	if err := r.admission.enter(); err != nil {
		return nil, err
	}
	defer r.admission.leave()
	j := r.newJourney(request.GetObject(), request, emit)
	if j.pinnedTo() != r.world.Self {
		j.next = j.pinnedTo()
	}
	return j.travel(ctx)
}

// Glance is Call for work over many objects. It answers a read of a sealed object
// from the bucket, and leaves it sealed (Q4). Anything else is an ordinary call.
func (r *Router) Glance(ctx context.Context, request *call.Request) (response *call.Response, err error) {
	if request.Object, err = call.ObjectName(request.GetObject()); err != nil {
		return nil, err
	}
	if request.GetClose() && request.GetStream() == nil && engine.OnlyReads(request) {
		if response, err = r.readSealed(ctx, request); !engine.IsRerouted(err) {
			return response, err
		}
	}
	return r.Call(ctx, request, nil)
}

func (r *Router) readSealed(ctx context.Context, request *call.Request) (*call.Response, error) {
	if err := r.Policy.Admit(request); err != nil {
		return nil, err
	}
	if err := r.admission.enter(); err != nil {
		return nil, err
	}
	defer r.admission.leave()
	o, err := r.objects.Hold(request.GetObject())
	if err != nil {
		return nil, engine.CopyBehind{}
	}
	defer o.Release()
	response, err := o.ReadSealed(ctx, request, nil)
	return r.newJourney(request.GetObject(), request, nil).served(response, err, true)
}

// Flush has an object's owner ship every write that was acknowledged before the call.
func (r *Router) Flush(ctx context.Context, name string) error {
	_, err := r.newJourney(name, nil, nil).travel(ctx)
	return err
}

// Recovery adjusts [Router.Recover].
type Recovery struct {
	// AcceptDamage is that of [object.Wants].
	AcceptDamage bool
	// NeedsVote waits for slow members, and fails sooner than accept a loss.
	NeedsVote bool
	// Claimant is the node that should take the object, if it can. Empty is this one.
	Claimant protocol.NodeID
}

// Recover gives an object an owner even if too few members are left for a
// vote: the operator's order of T8. It accepts no loss that it need not.
func (r *Router) Recover(ctx context.Context, name string, how Recovery) error {
	j := r.newJourney(name, nil, nil)
	j.wants, j.claimant = object.Wants{AcceptLoss: !how.NeedsVote, AcceptDamage: how.AcceptDamage}, how.Claimant
	// A dead holder's lease may have to lapse first.
	j.gate += r.world.Settings.NodeTTL
	_, err := j.travel(ctx)
	return err
}

// InFlight is how many calls are running or waiting.
func (r *Router) InFlight() int64 { return r.admission.calls.Load() }

// admission bounds the calls in flight.
type admission struct {
	limit   int
	refused object.Counter
	calls   atomic.Int64
}

func (a *admission) enter() error {
	if a.calls.Add(1) > int64(a.limit) {
		a.leave()
		a.refused.Inc()
		return call.Fail(call.CodeUnavailable, "the node has reached NODE_MAX_CALLS (%d); try again shortly", a.limit)
	}
	return nil
}

func (a *admission) leave() { a.calls.Add(-1) }
