package mux

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coveydb/covey/internal/api/auth"
	"github.com/coveydb/covey/internal/api/mux/wire"
	"github.com/coveydb/covey/internal/call"
)

const (
	// maxCalls bounds a connection's calls in flight, and maxRequestsHeld their
	// bytes, in largest requests. A call in an open transaction has twice the
	// room: the others may all be waiting for its COMMIT.
	maxCalls        = 4096
	maxRequestsHeld = 2
	// maxPinned bounds the streams that are remembered for rolling back. Any
	// more are left to time out.
	maxPinned       = 4096
	floodCalls      = 256
	stalledTime     = time.Second
	maxNotices      = 256
	rollbackTimeout = 15 * time.Second
)

// conn is one client's connection.
type conn struct {
	server *Server
	socket net.Conn
	writer *wire.Writer
	grant  auth.Grant
	// busy counts tasks and rollbacks.
	busy sync.WaitGroup
	// active is set by each call, for a drain to see.
	active  atomic.Bool
	dropped chan struct{}
	// These end an evicted call that the client holds up. Other objects' calls end with it, so a small reply must be truly stuck.
	hangUp, hangUpIfStalled func()
	writingSince            atomic.Int64
	// arrival belongs to the reader.
	arrival arrival
	notices notices
	// owing counts the tasks that have not been charged yet.
	owing atomic.Int32

	mu        sync.Mutex
	tasks     map[uint32]*task
	heldBytes int64
	// pinned has the streams with state on some node and no call in flight. It
	// is nil once the connection has dropped.
	pinned map[sessionKey]*call.Stream
}

type sessionKey struct {
	object, node string
	session      uint64
}

func newConn(server *Server, socket net.Conn, grant auth.Grant) *conn {
	c := &conn{
		server:  server,
		socket:  socket,
		grant:   grant,
		hangUp:  func() { go socket.Close() }, // closing TLS may wait
		dropped: make(chan struct{}),
		tasks:   map[uint32]*task{},
		pinned:  map[sessionKey]*call.Stream{},
	}
	c.writer = wire.NewWriter(deadlineWriter{socket, &c.writingSince}, func(error) { socket.Close() })
	c.hangUpIfStalled = func() {
		if since := c.writingSince.Load(); since != 0 && time.Since(time.Unix(0, since)) > stalledTime {
			c.hangUp()
		}
	}
	return c
}

func (c *conn) serve(in io.Reader) {
	err := c.read(in)
	if large, ok := errors.AsType[*wire.TooLargeError](err); ok {
		c.refuse(large.ID, call.Fail(call.CodeLimitExceeded, "the request has %d bytes, and the limit is %d (LIMIT_REQUEST_MB)", large.SizeBytes, large.LimitBytes))
		c.writer.Drain()
	}
	if !errors.Is(err, io.EOF) && !errors.Is(err, net.ErrClosed) {
		c.server.options.Log.Debug("a driver's connection broke", "client", c.socket.RemoteAddr(), "error", err)
	}
	c.drop()
	c.socket.Close()
	c.busy.Wait()
}

func (c *conn) read(in io.Reader) error {
	// The client's pings queue behind a large frame, so answer them unasked.
	reader := wire.NewReader(in, c.server.options.MaxRequestBytes, func() { c.send(wire.KindPong, 0, nil) })
	reader.AdmitLarge = c.admitLarge
	for {
		frame, err := reader.Read()
		if err == nil {
			err = c.handle(frame)
		}
		if c.endArrival(); err != nil {
			return err
		}
	}
}

func (c *conn) handle(frame wire.Frame) error {
	if frame.Kind == wire.KindPing {
		c.send(wire.KindPong, frame.ID, nil)
		return nil
	}
	c.mu.Lock()
	t, flooded := c.tasks[frame.ID], len(c.tasks) > floodCalls
	c.mu.Unlock()
	switch frame.Kind {
	case wire.KindCall:
		if t != nil {
			return fmt.Errorf("call %d is already in flight", frame.ID)
		}
		if err := c.start(frame); err != nil {
			c.refuse(frame.ID, err)
		}
		if flooded {
			runtime.Gosched() // else thousands of new goroutines would queue ahead of other connections' calls
		}
	case wire.KindCancel:
		if t != nil {
			t.memory.Cancel()
		}
	case wire.KindCredit:
		credit, err := wire.ParseCredit(frame.Payload)
		if err == nil && t != nil {
			t.cursor.grant(credit)
		}
		return err
	default:
		return fmt.Errorf("a frame has the unknown kind %d", frame.Kind)
	}
	return nil
}

func (c *conn) start(frame wire.Frame) error {
	c.active.Store(true)
	t := &task{conn: c, id: frame.ID, sizeBytes: int64(len(frame.Payload))}
	err := t.prepare(frame.Payload)
	if err == nil {
		err = c.admit(t)
	}
	if err == nil {
		c.server.workers.run(t)
	} else if t.memory != nil {
		t.forgive()
		t.memory.End()
	}
	return err
}

func (c *conn) admit(t *task) error {
	room := 1
	if isPinned(t.stream) {
		room = 2
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.tasks) >= room*maxCalls {
		return call.Fail(call.CodeUnavailable, "this connection has its limit of %d calls in flight", maxCalls)
	}
	if limit := int64(room) * maxRequestsHeld * c.server.options.MaxRequestBytes; c.heldBytes+t.sizeBytes > limit {
		return call.Fail(call.CodeUnavailable, "this connection has its limit of %d bytes of requests in flight", limit)
	}
	if isPinned(t.stream) {
		// The task has the stream now, so a drop cannot roll back under a COMMIT.
		delete(c.pinned, keyOf(t.object, t.stream))
	}
	c.tasks[t.id] = t
	c.heldBytes += t.sizeBytes
	c.busy.Add(1)
	return nil
}

// finish sends a task's last reply, and takes back the stream that it leaves.
func (c *conn) finish(t *task, reply wire.Payload, left *call.Stream) {
	c.mu.Lock()
	switch {
	case !isPinned(left):
	case c.pinned == nil:
		c.rollBack(t.object, left)
	case len(c.pinned) < maxPinned:
		c.pinned[keyOf(t.object, left)] = left
	}
	crowded := len(c.tasks) > 1
	c.mu.Unlock()

	// The task counts until its reply is queued, or a client that never read
	// could pile up replies without bound.
	if _, large := reply.(wire.Encoded); large {
		t.memory.CutOffWith(c.hangUp)
	} else {
		t.memory.CutOffWith(c.hangUpIfStalled)
	}
	_ = c.writer.SendHeld(wire.KindReply, t.id, reply, crowded, t.memory)

	c.mu.Lock()
	delete(c.tasks, t.id)
	c.heldBytes -= t.sizeBytes
	c.mu.Unlock()
	c.active.Store(true)
	c.busy.Done()
}

func (c *conn) refuse(id uint32, err error) {
	c.send(wire.KindReply, id, &wire.Reply{Failure: call.AsFailure(err)})
}

// send has no error: a failed write closes the socket, which the reader sees.
func (c *conn) send(kind wire.Kind, id uint32, payload wire.Payload) {
	if c.notices.Add(1) > maxNotices {
		c.writer.Drain()
	}
	_ = c.writer.SendHeld(kind, id, payload, false, &c.notices)
}

// notices counts the frames that wait to be written, and that no call is charged for.
type notices struct{ atomic.Int64 }

func (n *notices) End() { n.Add(-1) }

// drop interrupts the calls and rolls back the transactions of a client that has
// gone. A keyed COMMIT runs on, because its retry could not run the transaction again.
func (c *conn) drop() {
	close(c.dropped)
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, t := range c.tasks {
		if !t.outlivesConn {
			t.memory.Cancel()
		}
	}
	for key, stream := range c.pinned {
		c.rollBack(key.object, stream)
	}
	c.pinned = nil
}

func (c *conn) rollBack(object string, stream *call.Stream) {
	c.busy.Go(func() {
		ctx, cancel := context.WithTimeout(context.Background(), rollbackTimeout)
		defer cancel()
		options := &c.server.options
		if _, err := options.Caller.Call(ctx, &call.Request{Object: object, Stream: stream, Close: true}, nil); err != nil {
			options.Log.Debug("a dropped connection's stream is left to time out", "object", object, "error", err)
		}
	})
}

// drain asks the client to leave. It is the client that hangs up, since only it
// knows that no call is on its way.
func (c *conn) drain() {
	c.send(wire.KindGoAway, 0, nil)
	ticker := time.NewTicker(drainQuiet)
	defer ticker.Stop()
	for c.active.Store(false); ; {
		select {
		case <-c.dropped:
			return
		case <-ticker.C:
		}
		c.mu.Lock()
		idle := len(c.tasks) == 0
		c.mu.Unlock()
		if !c.active.Swap(false) && idle {
			c.writer.Drain()
			c.socket.Close()
		}
	}
}

func (c *conn) abort() {
	c.socket.Close()
	<-c.dropped
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, t := range c.tasks {
		t.memory.Cancel()
	}
}

// holds reports whether this connection left a stream open.
func (c *conn) holds(object string, stream *call.Stream) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.pinned[keyOf(object, stream)] != nil
}

func isPinned(stream *call.Stream) bool { return stream.GetNode() != "" }

func keyOf(object string, stream *call.Stream) sessionKey {
	return sessionKey{object, stream.GetNode(), stream.GetSession()}
}
