package router

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/cluster/peer/pb"
	"github.com/coveydb/covey/internal/object"
	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/sql/engine"
	"github.com/coveydb/covey/internal/tenant/share"
)

// Metrics count where calls go.
type Metrics struct {
	OwnerCalls, ReplicaReads, Forwards object.Counter
	Overloads, Malformed               object.Counter
}

// Options are what a router needs beside the table.
type Options struct {
	// Cursor and Collect are peer.Network's. Without Collect, nothing is parked.
	Collect func(ctx context.Context, from protocol.NodeID, id uint64, take func(piece []byte) error) error
	Cursor  func(ctx context.Context, to protocol.NodeID, forward *pb.Forward, emit call.Emit) (*pb.Forwarded, error)
	// Load says what the node is doing, for a peer that asks.
	Load func() any
	// Policy and Memory may be nil.
	Memory  *share.Pool
	Policy  Policy
	Metrics Metrics
}

// Router routes one node's calls. It is a call.Caller and a peer.Handler.
type Router struct {
	Options
	world   *object.World
	objects *object.Table
	routes  routes
	calls   *share.Pool
	parked  sync.Map
	topics  sync.Map
	// called is when a client last called, on the clock.
	called atomic.Int64
}

// New returns the router of the node that objects belongs to.
func New(objects *object.Table, options Options) *Router {
	w := &objects.World
	if options.Policy == nil {
		options.Policy = NoPolicy{}
	}
	return &Router{
		Options: options, world: w, objects: objects,
		routes: routes{clock: w.Clock},
		calls:  share.New(share.Options{Limit: int64(w.Settings.MaxCalls), Small: 1, Clock: w.Clock, Exhausted: fmt.Sprintf("the node's NODE_MAX_CALLS (%d)", w.Settings.MaxCalls)}),
	}
}

// Call implements call.Caller.
func (r *Router) Call(ctx context.Context, request *call.Request, emit call.Emit) (*call.Response, error) {
	r.called.Store(int64(r.world.Clock.Now()))
	return r.admitted(ctx, request, func(ctx context.Context) (*call.Response, error) { return r.route(ctx, request, emit) })
}

// CalledWithin reports whether a client has called this node so lately.
func (r *Router) CalledWithin(d time.Duration) bool {
	called := time.Duration(r.called.Load())
	return called != 0 && r.world.Clock.Now()-called < d
}

func (r *Router) route(ctx context.Context, request *call.Request, emit call.Emit) (*call.Response, error) {
	j := r.newJourney(request.GetObject(), request, emit)
	j.wants.Spread = true
	if j.pinnedTo() != r.world.Self {
		j.next = j.pinnedTo()
	}
	return j.travel(ctx)
}

// Glance is Call for work over many objects. It answers a read of a sealed object
// from the bucket, and leaves it sealed (Q4). Anything else is an ordinary call.
func (r *Router) Glance(ctx context.Context, request *call.Request, emit call.Emit) (*call.Response, error) {
	return r.admitted(ctx, request, func(ctx context.Context) (*call.Response, error) {
		if request.GetClose() && request.GetStream() == nil && engine.OnlyReads(request) {
			if response, err := r.readSealed(ctx, request, emit); !engine.IsRerouted(err) {
				return response, err
			}
		}
		return r.route(ctx, request, emit)
	})
}

func (r *Router) readSealed(ctx context.Context, request *call.Request, emit call.Emit) (*call.Response, error) {
	o, err := r.objects.Hold(request.GetObject())
	if err != nil {
		return nil, engine.CopyBehind{}
	}
	defer o.Release()
	response, err := o.ReadSealed(ctx, request, emit)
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
