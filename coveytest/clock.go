package coveytest

import (
	"context"
	"time"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/config"
	"github.com/coveydb/covey/internal/sql/method"
)

const (
	// maxRoundsAtOnce ends a chain of calls that never lets the clock move.
	maxRoundsAtOnce = 10_000
	listedCalls     = 1000
)

// Now is what [covey.Tx.Now] gives. It moves only in [Cluster.Advance].
func (c *Cluster) Now() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.now
}

func (c *Cluster) moveTo(t time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.now = t
}

// Advance moves the clock on, and makes each scheduled call as its time comes, also those that they schedule.
// Advance(0) makes those that are due. One that fails is logged, and backs off and is set aside as on a node.
func (c *Cluster) Advance(d time.Duration) {
	c.t.Helper()
	end := c.Now().Add(max(d, 0))
	for rounds := 0; ; rounds++ {
		object, due := c.firstDue()
		switch {
		case object == "" || due.After(end):
			c.moveTo(end)
			return
		case due.After(c.Now()):
			c.moveTo(due)
			rounds = 0
		case rounds == maxRoundsAtOnce:
			c.t.Fatalf("the scheduled calls do not end: %s has another due after %d rounds at one instant", object, rounds)
		}
		c.makeCalls(object)
	}
}

func (c *Cluster) firstDue() (object string, first time.Time) {
	c.t.Helper()
	for _, sender := range c.sortedSenders() {
		due, err := method.NextDue(context.Background(), c.caller, sender)
		if c.check(sender, err); !due.IsZero() && (object == "" || due.Before(first)) {
			object, first = sender, due
		}
	}
	return object, first
}

func (c *Cluster) makeCalls(object string) {
	c.t.Helper()
	courier := method.Courier{
		Library: c.library, Object: object, Epoch: 1, Self: c.caller, Cluster: c.caller, Tries: config.DefaultCallTries,
		Tried: func(made method.Call, err error, _ bool) {
			if call.HasCode(err, call.CodeNoMethod) {
				c.t.Fatalf("%s has scheduled %s, which was not given to New", object, made.Method)
			} else if err != nil {
				c.t.Logf("%s on %s, scheduled by %s, failed: %v", made.Method, made.Target, object, err)
			}
		},
	}
	due, err := courier.Take(context.Background(), nil)
	c.check(object, err)
	for _, taken := range due.Calls {
		c.check(object, courier.Make(context.Background(), []method.Call{taken}))
	}
}

// Calls lists those that an object has scheduled and not yet made.
func (c *Cluster) Calls(object string) client.ScheduledCalls {
	c.t.Helper()
	calls, err := method.List(context.Background(), c.caller, object, listedCalls)
	c.check(object, err)
	return calls
}

func (c *Cluster) check(object string, err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatalf("the scheduled calls of %s: %v", object, err)
	}
}
