package mux

import (
	"context"

	"github.com/coveydb/covey/internal/api/mux/wire"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/tenant/share"
)

// A connection's reader serves many objects, and so never waits for memory. The driver repeats a
// call that is refused. A few small ones are let in, to wait on goroutines of their own.
const (
	maxOwing     = 128
	maxOwedBytes = 2 * share.CallBytes
)

// arrival is a large frame that is being read.
type arrival struct {
	object string
	memory *share.Call
}

// admitLarge charges a large frame, of which only the start has come. If it reports false the call has been refused.
func (c *conn) admitLarge(start wire.Frame, sizeBytes int64) bool {
	object, err := call.ObjectName(wire.PeekObject(start.Payload))
	if err == nil {
		_, err = c.grant.Object(object)
	}
	if err != nil {
		// Whatever is wrong with it is found once it is whole. No object that the client may not use is charged.
		object = ""
	}
	memory := c.server.options.Memory.Begin(context.Background(), object)
	// The frame, and the copy that forwarding it or storing its key makes.
	if err := memory.GrowNow(2 * sizeBytes); err != nil {
		memory.End()
		c.refuse(start.ID, err)
		return false
	}
	memory.CutOffWith(c.hangUp)
	c.arrival = arrival{object, memory}
	return true
}

// endArrival ends the charge for a large frame, unless a task has taken that over.
func (c *conn) endArrival() {
	if c.arrival.memory != nil {
		c.arrival.memory.End()
		c.arrival = arrival{}
	}
}

// parse decodes a call, and charges for it: beforehand if it is large.
func (t *task) parse(payload []byte) error {
	c, bytes := t.conn, wire.PartsBytes(payload)
	if large := c.arrival.memory; large != nil {
		if err := large.GrowNow(share.CallBytes + bytes); err != nil {
			return err
		}
	}
	err := wire.ParseCall(payload, &t.message)
	if err == nil {
		t.object, err = call.ObjectName(t.message.Request.Object)
	}
	if err != nil {
		return err
	}
	// Letting go needs no token: one that has ended must not keep a transaction open.
	request := t.message.Request
	onlyCloses := request.Close && len(request.Ops) == 0 && request.IdempotencyKey == "" && t.message.Baton != ""
	if t.readOnly, err = c.grant.Object(t.object); err != nil && !onlyCloses {
		return err
	}
	t.unauthorized = err
	if c.arrival.memory != nil && c.arrival.object == t.object {
		t.memory, c.arrival = c.arrival.memory, arrival{}
		t.memory.CutOffWith(nil)
		return nil
	}
	t.memory = c.server.options.Memory.Begin(context.Background(), t.object)
	bytes = share.CallBytes + max(0, 2*int64(len(payload))+bytes-share.FreeBytes)
	switch {
	case t.memory.GrowIfRoom(bytes):
	case bytes > maxOwedBytes:
		return t.memory.GrowNow(bytes)
	case c.owing.Add(1) > maxOwing:
		c.owing.Add(-1)
		return t.memory.GrowNow(bytes)
	default:
		t.owedBytes = bytes
	}
	return nil
}

// pay waits for the memory that a small call was let in without.
func (t *task) pay() error {
	if t.owedBytes == 0 {
		return nil
	}
	defer t.forgive()
	return t.memory.Charge(t.owedBytes)
}

func (t *task) forgive() {
	if t.owedBytes > 0 {
		t.owedBytes = 0
		t.conn.owing.Add(-1)
	}
}
