package share

import (
	"context"
	"slices"
	"time"
)

// waiter is a request that found no room.
type waiter struct {
	woken chan struct{}
}

// wake has the light waiters try again, and with others a few of the rest, in turn.
func (p *Pool) wake(others bool) {
	const few = 4
	for _, w := range p.lightWaiters {
		close(w.woken)
	}
	p.lightWaiters = nil
	if others && p.used < p.Limit-p.Limit/16 {
		n := min(few, len(p.waiters))
		for _, w := range p.waiters[:n] {
			close(w.woken)
		}
		p.waiters = slices.Delete(p.waiters, 0, n)
	}
}

func (p *Pool) queue(light bool) *[]*waiter {
	if light {
		return &p.lightWaiters
	}
	return &p.waiters
}

// await waits until it is woken, or for a time. The pool's lock is held on entry, and released.
func (p *Pool) await(ctx context.Context, light bool, patience time.Duration, first func()) {
	w, queue := &waiter{woken: make(chan struct{})}, p.queue(light)
	*queue = append(*queue, w)
	p.mu.Unlock()
	if first(); !p.Clock.WaitFor(ctx, patience, w.woken) {
		p.mu.Lock()
		defer p.mu.Unlock()
		*queue = slices.DeleteFunc(*queue, func(other *waiter) bool { return other == w })
	}
}
