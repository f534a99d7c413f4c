// Package link is the client's end of one multiplexed connection to a node.
package link

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coveydb/covey/internal/api/mux/wire"
	"github.com/coveydb/covey/internal/call"
)

// A node that is waited for and stays silent through this many ticks, in spite
// of pings, is taken for dead. Ticks are counted, not timed, so that a pause of
// this process is not blamed on the node.
const (
	tick        = 250 * time.Millisecond
	silentTicks = 12
)

// ErrNotSent means that the link had ended, and the node saw nothing of the call.
var ErrNotSent = errors.New("the connection has ended")

var (
	errSilent = fmt.Errorf("the node has been silent for %v", silentTicks*tick)
	errClosed = errors.New("the connection was closed")
)

// Link is a connection. Its methods may be called at once.
type Link struct {
	// Node is the name of the node at the other end.
	Node string

	socket          io.ReadWriteCloser
	writer          *wire.Writer
	maxRequestBytes int
	heard           atomic.Bool
	pinging         atomic.Bool
	// leaving is set once the link should get no new work.
	leaving atomic.Bool
	ended   chan struct{}

	mu     sync.Mutex
	calls  map[uint32]*Call
	lastID uint32
	holds  int
	err    error
}

func open(socket io.ReadWriteCloser, node string, maxRequestBytes int) *Link {
	l := &Link{
		Node:            node,
		socket:          socket,
		maxRequestBytes: maxRequestBytes,
		ended:           make(chan struct{}),
		calls:           map[uint32]*Call{},
	}
	l.writer = wire.NewWriter(socket, l.end)
	go func() { l.end(l.read()) }()
	go l.watch()
	return l
}

// Ready reports whether the link is open and its node is not going away.
func (l *Link) Ready() bool { return !l.leaving.Load() }

// Ended is closed once the link has ended.
func (l *Link) Ended() <-chan struct{} { return l.ended }

// Close fails the link's calls. The node rolls back its transactions.
func (l *Link) Close() { l.end(errClosed) }

// Hold keeps the link open for a transaction, even if the node is going away.
func (l *Link) Hold() { l.addHolds(1) }

// Release undoes one Hold.
func (l *Link) Release() { l.addHolds(-1) }

func (l *Link) addHolds(n int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.holds += n
}

// Start sends a call. After an error, which is ErrNotSent or a *call.Failure,
// the call did not run.
func (l *Link) Start(message *wire.Call) (*Call, error) {
	if size := message.SizeVT(); size > l.maxRequestBytes {
		return nil, call.Fail(call.CodeLimitExceeded, "the request has %d bytes, and the limit is %d (LIMIT_REQUEST_MB)", size, l.maxRequestBytes)
	}
	return l.start(wire.KindCall, message, message.Request.Object)
}

// Ping makes a round trip to the node.
func (l *Link) Ping(ctx context.Context) error {
	c, err := l.start(wire.KindPing, nil, "")
	if err != nil {
		return err
	}
	_, err = c.Next(ctx)
	return err
}

// Discard ends the stream that a baton stands for, without waiting.
func (l *Link) Discard(object, baton string) {
	// If this cannot be sent, the node ends the stream along with the connection.
	go func() { _, _ = l.Start(&wire.Call{Request: &call.Request{Object: object, Close: true}, Baton: baton}) }()
}

func (l *Link) start(kind wire.Kind, payload wire.Payload, object string) (*Call, error) {
	c := &Call{link: l, object: object, arrived: make(chan struct{}, 1)}
	c.queue = c.first[:0]
	l.mu.Lock()
	if l.err != nil {
		defer l.mu.Unlock()
		return nil, fmt.Errorf("%w: %w", ErrNotSent, l.err)
	}
	for c.id == 0 || l.calls[c.id] != nil {
		l.lastID++
		c.id = l.lastID
	}
	l.calls[c.id] = c
	crowded := len(l.calls) > 1
	l.mu.Unlock()
	if err := l.writer.Send(kind, c.id, payload, crowded); err != nil {
		l.end(err)
		return nil, fmt.Errorf("%w: %w", ErrNotSent, err)
	}
	return c, nil
}

func (l *Link) read() error {
	hear := func() { l.heard.Store(true) }
	reader := wire.NewReader(l.socket, math.MaxInt32, hear)
	for {
		frame, err := reader.Read()
		if err != nil {
			return err
		}
		hear()
		switch frame.Kind {
		case wire.KindReply:
			reply := new(wire.Reply)
			if err := reply.UnmarshalVT(frame.Payload); err != nil {
				return fmt.Errorf("the node sent a malformed reply: %w", err)
			}
			l.deliver(frame.ID, reply, len(frame.Payload))
		case wire.KindPong:
			l.deliver(frame.ID, &wire.Reply{Response: new(call.Response)}, 0)
		case wire.KindGoAway:
			l.leaving.Store(true)
		default:
			return fmt.Errorf("the node sent a frame of unknown kind %d", frame.Kind)
		}
	}
}

// deliver never waits for a caller, so that a slow one stalls no other.
func (l *Link) deliver(id uint32, reply *wire.Reply, sizeBytes int) {
	l.mu.Lock()
	c := l.calls[id]
	if c == nil {
		l.mu.Unlock()
		return
	}
	if Last(reply) {
		delete(l.calls, id)
	}
	abandoned := c.abandoned
	if !abandoned {
		c.queue = append(c.queue, received{reply, sizeBytes})
	}
	l.mu.Unlock()
	if abandoned {
		c.discard(reply)
		return
	}
	c.wake()
}

// watch ends the link when its node is frozen or cut off, or is going away and
// no longer needed.
func (l *Link) watch() {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for silent, wasIdle := 0, false; ; {
		select {
		case <-l.ended:
			return
		case <-ticker.C:
		}
		l.mu.Lock()
		idle := len(l.calls) == 0 && l.holds == 0
		l.mu.Unlock()
		heard := l.heard.Swap(false)
		switch {
		// Idle twice with nothing between: a BEGIN's caller has had time to Hold.
		case idle && wasIdle && !heard && !l.Ready():
			l.Close()
		case idle || heard:
			silent = 0
		case silent == silentTicks:
			l.end(errSilent)
		default:
			silent++
			l.probe()
		}
		wasIdle = idle
	}
}

// probe pings from another goroutine, because a frozen node blocks writes.
func (l *Link) probe() {
	if l.pinging.CompareAndSwap(false, true) {
		go func() {
			defer l.pinging.Store(false)
			l.notify(wire.KindPing, 0, nil)
		}()
	}
}

// notify sends a frame whose loss needs no handling: a failed write ends the link.
func (l *Link) notify(kind wire.Kind, id uint32, payload wire.Payload) {
	_ = l.writer.Send(kind, id, payload, false)
}

func (l *Link) end(cause error) {
	l.mu.Lock()
	if l.err != nil {
		l.mu.Unlock()
		return
	}
	if errors.Is(cause, io.EOF) {
		cause = errors.New("the node closed the connection")
	}
	l.err = cause
	l.leaving.Store(true)
	calls := l.calls
	l.calls = nil
	l.mu.Unlock()
	close(l.ended)
	for _, c := range calls {
		c.wake()
	}
	l.socket.Close()
}
