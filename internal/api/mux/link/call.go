package link

import (
	"context"

	"github.com/coveydb/covey/internal/api/mux/wire"
)

// Call is a call that was sent. One goroutine at a time may use it.
type Call struct {
	link    *Link
	id      uint32
	object  string
	arrived chan struct{}
	// owedBytes were consumed, and not yet credited.
	owedBytes int

	// The link's lock guards these. The cursor's window bounds the queue.
	queue     []received
	first     [1]received
	abandoned bool
}

type received struct {
	reply     *wire.Reply
	sizeBytes int
}

// Last reports whether a reply ends its call.
func Last(reply *wire.Reply) bool { return reply.Response != nil || reply.Failure != nil }

// Next waits for the call's next reply. An error is the context's or the
// connection's: the call is then over, and may or may not have run.
func (c *Call) Next(ctx context.Context) (*wire.Reply, error) {
	for {
		next, err := c.take()
		if err != nil {
			return nil, err
		}
		if next.reply != nil {
			if !Last(next.reply) {
				c.credit(next.sizeBytes)
			}
			return next.reply, nil
		}
		select {
		case <-c.arrived:
		case <-ctx.Done():
			c.Abandon()
			return nil, ctx.Err()
		}
	}
}

func (c *Call) take() (received, error) {
	c.link.mu.Lock()
	defer c.link.mu.Unlock()
	if len(c.queue) == 0 {
		return received{}, c.link.err
	}
	next := c.queue[0]
	c.queue[0] = received{}
	c.queue = c.queue[1:]
	return next, nil
}

func (c *Call) credit(sizeBytes int) {
	if c.owedBytes += sizeBytes; c.owedBytes >= wire.WindowBytes/4 {
		c.link.notify(wire.KindCredit, c.id, wire.Credit(c.owedBytes))
		c.owedBytes = 0
	}
}

// Abandon interrupts the call and drops its replies.
func (c *Call) Abandon() {
	c.link.mu.Lock()
	running := c.link.calls[c.id] == c && !c.abandoned
	unread := c.queue
	c.queue, c.abandoned = nil, true
	c.link.mu.Unlock()
	for _, r := range unread {
		c.discard(r.reply)
	}
	if running {
		go c.link.notify(wire.KindCancel, c.id, nil)
	}
}

// discard ends the transaction of a reply that nobody will read, which would
// otherwise keep the object's writers waiting until it timed out.
func (c *Call) discard(reply *wire.Reply) {
	if reply.Pinned {
		c.link.Discard(c.object, reply.Baton)
	}
}

func (c *Call) wake() {
	select {
	case c.arrived <- struct{}{}:
	default:
	}
}
