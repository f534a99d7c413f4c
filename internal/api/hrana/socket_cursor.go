package hrana

import (
	"context"
	"time"

	"github.com/coveydb/covey/internal/api/auth"
	"github.com/coveydb/covey/internal/api/httpx"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/tenant/share"
)

// cursorQueueLength is how far a batch may run ahead of its reader, in the
// engine's entries, each a bounded piece of rows.
const cursorQueueLength = 4

// socketCursor hands a running batch's entries to the client's fetches.
type socketCursor struct {
	// turns orders the fetches; the batch has its stream's turn meanwhile.
	turns
	id     int32
	stream *socketStream
	// queue is closed when the batch ends, after failure is set.
	queue   chan []entry
	failure *call.Failure
	// unread belongs to the fetch whose turn it is.
	unread []entry
	// closed tells the batch that nobody will fetch any more.
	closed     context.Context
	markClosed context.CancelFunc
	// memory is charged for the batch, and for its entries until the cursor is closed.
	memory *share.Call
}

func (s *socket) openCursor(q request, stream *socketStream, answer func(reply)) (job func(), err error) {
	if s.cursors[q.cursorID] != nil {
		return nil, badRequest("cursor %d is already open", q.cursorID)
	}
	c := &socketCursor{id: q.cursorID, stream: stream, queue: make(chan []entry, cursorQueueLength)}
	c.memory = s.begin(s.options.Memory)
	if err := c.memory.Charge(share.CallBytes + (&call.Request{Ops: []*call.Op{q.op}}).MemoryBytes()); err != nil {
		c.memory.End()
		return nil, err
	}
	c.closed, c.markClosed = context.WithCancel(context.Background())
	s.cursors[c.id], stream.cursor = c, c
	grant := s.grant
	return stream.take(func() {
		defer context.AfterFunc(c.closed, c.memory.End)
		defer close(c.queue)
		answer(reply{})
		if err := s.runCursor(c, grant, q.op); err != nil {
			s.logFault(s.object, err)
			c.failure = httpx.Failure(err)
		}
	}), nil
}

// runCursor stops with its cursor only if the batch just reads. Any other runs to
// its end, as the stream needs the state that it leaves behind.
func (s *socket) runCursor(c *socketCursor, grant auth.Grant, op *call.Op) error {
	request, err := s.newCall(c.stream, grant, op)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(c.memory)
	defer cancel()
	if leavesStreamAlone(request) {
		defer context.AfterFunc(c.closed, cancel)()
	}
	var piece []entry
	var peak share.Peak
	var totalBytes int64
	split := splitEntries(func(e entry) error {
		piece = append(piece, e)
		return nil
	})
	response, err := s.options.Caller.Call(ctx, request, func(e *call.Entry) error {
		// Beside the queue, one piece is on its way in and one on its way out.
		bytes := e.MemoryBytes()
		totalBytes += bytes
		if err := peak.Reach(c.memory, min(totalBytes, (cursorQueueLength+2)*bytes)); err != nil {
			return err
		}
		piece = nil
		if err := split(e); err != nil {
			return err
		}
		return c.offer(ctx, piece)
	})
	if err == nil {
		s.setState(c.stream, response.GetStream())
	}
	return err
}

func (c *socketCursor) offer(ctx context.Context, piece []entry) error {
	select {
	case c.queue <- piece:
	case <-c.closed.Done():
	case <-ctx.Done():
	case <-time.After(stallTimeout):
		return errNotRead()
	}
	return ctx.Err()
}

func (s *socket) fetchCursor(q request, answer func(reply)) (job func(), err error) {
	c := s.cursors[q.cursorID]
	if c == nil {
		return nil, badRequest("cursor %d is not open", q.cursorID)
	}
	return c.take(func() { answer(c.fetch(int(q.maxCount))) }), nil
}

// fetch waits for one entry, and adds those that are ready.
func (c *socketCursor) fetch(maxCount int) (r reply) {
	for pieces := 0; len(r.entries) < maxCount && pieces <= cursorQueueLength; pieces++ {
		if len(c.unread) == 0 {
			if len(r.entries) > 0 && len(c.queue) == 0 {
				break
			}
			var running bool
			if c.unread, running = <-c.queue; !running {
				if c.failure != nil {
					r.entries, c.failure = append(r.entries, entry{kind: entryError, failure: c.failure}), nil
				}
				r.done = true
				break
			}
		}
		n := min(len(c.unread), maxCount-len(r.entries))
		r.entries, c.unread = append(r.entries, c.unread[:n]...), c.unread[n:]
	}
	return r
}

// closeCursor answers once the batch has ended.
func (s *socket) closeCursor(id int32, answer func(reply)) (job func()) {
	c := s.cursors[id]
	if c == nil {
		return nil
	}
	s.forgetCursor(c)
	return c.stream.take(func() { answer(reply{}) })
}

// forgetCursor lets the fetches that were sent before the close have their entries.
func (s *socket) forgetCursor(c *socketCursor) {
	delete(s.cursors, c.id)
	c.stream.cursor = nil
	s.jobs.Go(c.take(c.markClosed))
}
