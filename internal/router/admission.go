package router

import (
	"context"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/tenant/share"
)

// admission is one call's place among the node's calls in flight.
type admission struct {
	*share.Call
	place *share.Lease
	// ownsCall is set if nobody else began the call, and so would end it.
	ownsCall bool
}

// admit never waits. The call is to run in the admission's context.
func (r *Router) admit(ctx context.Context, request *call.Request, name string) (admission, error) {
	if request != nil {
		if err := r.Policy.Admit(request); err != nil {
			return admission{}, err
		}
	}
	a := admission{Call: share.CallOf(ctx)}
	if a.ownsCall = a.Call == nil; a.ownsCall {
		a.Call = r.Memory.Begin(ctx, name)
	}
	a.place = r.calls.Lease(name, a.Call)
	err := a.place.GrowNow(1)
	if err != nil {
		r.Metrics.Overloads.Inc()
		a.leave()
	}
	return a, err
}

// within returns the context to run in, given the one that was admitted.
func (a admission) within(ctx context.Context) context.Context {
	if a.ownsCall {
		return a.Call
	}
	return ctx
}

func (a admission) leave() {
	if a.place.Release(); a.ownsCall {
		a.End()
	}
}

// InFlight is how many calls are running or waiting.
func (r *Router) InFlight() int64 { return r.calls.Stats().Used }
