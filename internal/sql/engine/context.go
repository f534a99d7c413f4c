package engine

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/coveydb/covey/internal/call"
)

// callContext is context.WithCancel that is set up only once somebody waits for it.
// Most calls only poll Err, and setting it up was a twentieth of a small read.
type callContext struct {
	context.Context
	cancelled atomic.Bool

	mu     sync.Mutex
	waited context.Context
	stop   context.CancelFunc
	// why is what the caller is told, if the engine ended the call for a reason of its own.
	why *call.Failure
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

func (c *callContext) cancel() { c.fail(nil) }

func (c *callContext) failure() *call.Failure {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.why
}

func (c *callContext) fail(why *call.Failure) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.cancelled.Load() {
		c.why = why
	}
	if c.cancelled.Store(true); c.stop != nil {
		c.stop()
	}
}
