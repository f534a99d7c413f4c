package mux

import (
	"sync/atomic"

	"github.com/coveydb/covey/internal/api/mux/wire"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/tenant/share"
)

// holdBytes is the most that a cursor keeps back in the hope of a single reply.
const holdBytes = 32 << 10

// cursor sends a task's entries as fast as its client takes them. A task that
// is no cursor has a nil one.
type cursor struct {
	task *task
	// windowBytes may go below zero, by one reply, since a row cannot be split.
	windowBytes atomic.Int64
	credited    chan struct{}

	// held keeps the first entries, so that a small result is one frame.
	held      []*call.Entry
	heldBytes int
	sawRows   bool
	sentBytes int64
	peak      share.Peak
}

func newCursor(t *task) *cursor {
	c := &cursor{task: t, credited: make(chan struct{}, 1), held: make([]*call.Entry, 0, 3)}
	c.windowBytes.Store(wire.WindowBytes)
	return c
}

func (c *cursor) emit(entry *call.Entry) error {
	c.held = append(c.held, entry)
	c.heldBytes += entry.SizeVT()
	rows := entry.Kind == call.Entry_KIND_ROWS
	streaming := rows && c.sawRows
	c.sawRows = c.sawRows || rows
	if !streaming && c.heldBytes < holdBytes {
		return nil
	}
	for c.windowBytes.Load() <= 0 && c.task.memory.Err() == nil {
		select {
		case <-c.credited:
		case <-c.task.memory.Done():
		}
	}
	reply := &wire.Reply{Entries: c.takeHeld()}
	if err := c.task.memory.Err(); err != nil {
		return err
	}
	size := int64(reply.SizeVT())
	// One reply may be in the writer's queue, and one on its way into the socket.
	c.sentBytes += size
	if err := c.peak.Reach(c.task.memory, min(c.sentBytes, 2*size+wire.WindowBytes)); err != nil {
		return err
	}
	c.windowBytes.Add(-size)
	c.task.memory.CutOffWith(c.task.conn.hangUpIfStalled)
	defer c.task.memory.CutOffWith(nil)
	_ = c.task.conn.writer.Send(wire.KindReply, c.task.id, reply, false) // the reader sees a failure
	return nil
}

func (c *cursor) takeHeld() []*call.Entry {
	if c == nil {
		return nil
	}
	held := c.held
	c.held, c.heldBytes = nil, 0
	return held
}

func (c *cursor) grant(credit wire.Credit) {
	if c == nil {
		return
	}
	c.windowBytes.Add(int64(credit))
	select {
	case c.credited <- struct{}{}:
	default:
	}
}
