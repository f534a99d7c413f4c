package engine

import (
	"context"
	"sync"
	"sync/atomic"
)

// callContext is context.WithCancel that is set up only once somebody waits for it.
// Most calls only poll Err, and setting it up was a twentieth of a small read.
type callContext struct {
	context.Context
	cancelled atomic.Bool

	mu     sync.Mutex
	waited context.Context
	stop   context.CancelFunc
}

func (c *callContext) Err() error {
	if c.cancelled.Load() {
		return context.Canceled
	}
	return c.Context.Err()
}

func (c *callContext) Done() <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.waited == nil {
		if c.waited, c.stop = context.WithCancel(c.Context); c.cancelled.Load() {
			c.stop()
		}
	}
	return c.waited.Done()
}

func (c *callContext) cancel() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.cancelled.Store(true); c.stop != nil {
		c.stop()
	}
}
