package router

import (
	"context"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/tenant/share"
)

// admitted runs a call that has arrived from a client, if policy and NODE_MAX_CALLS let it in.
func (r *Router) admitted(ctx context.Context, request *call.Request, run func(context.Context) (*call.Response, error)) (_ *call.Response, err error) {
	if request.Object, err = call.ObjectName(request.GetObject()); err != nil {
		return nil, err
	}
	if err := r.Policy.Admit(request); err != nil {
		return nil, err
	}
	memory := share.CallOf(ctx)
	if memory == nil {
		memory = r.Memory.Begin(ctx, request.GetObject())
		defer memory.End()
		ctx = memory
	}
	place, err := r.takePlace(memory, request.GetObject())
	if err != nil {
		return nil, err
	}
	defer place.Release()
	return run(ctx)
}

// takePlace counts a call among those in flight. It never waits.
func (r *Router) takePlace(memory *share.Call, name string) (*share.Lease, error) {
	place := r.calls.Lease(name, memory)
	err := place.GrowNow(1)
	if err != nil {
		r.Metrics.Overloads.Inc()
	}
	return place, err
}

// InFlight is how many calls are running or waiting.
func (r *Router) InFlight() int64 { return r.calls.Stats().Used }
