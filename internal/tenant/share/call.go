package share

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/tenant/cpu"
)

const (
	// CallBytes is what any call is charged: its goroutine, its state, and a request and an answer of FreeBytes.
	CallBytes = 48 << 10
	// FreeBytes spares an ordinary call all but its first charge.
	FreeBytes = 8 << 10
	// smallBytes covers a SQLite connection whose page cache is full.
	smallBytes = 4 << 20
	// patience lets a burst of large calls take turns, and slows a client that repeats a refused one.
	patience = time.Second
	// BulkBytes takes about a millisecond to copy, decode or encode.
	BulkBytes = 512 << 10
	// cutOffTime is how long an evicted call has to end by itself.
	cutOffTime = 250 * time.Millisecond
)

// NewMemory returns the pool of the memory that a node lends to calls. Their bulk work runs in lanes.
func NewMemory(bytes int64, lanes *cpu.Lanes) *Pool {
	p := New(Options{Limit: bytes, Small: min(smallBytes, bytes/64), Patience: patience, Exhausted: "the node's memory for calls (NODE_MEMORY_MB)"})
	p.lanes = lanes
	return p
}

// NewTemp returns the pool of a node's temporary disk.
func NewTemp(bytes int64) *Pool {
	return New(Options{Limit: bytes, Small: min(smallBytes, bytes/64), Patience: patience, Exhausted: "the node's temporary disk (NODE_TEMP_MB)"})
}

// Call is the context of a call, and the lease on the memory of its request and its answer.
// Whoever receives the request begins it, and ends it once the answer has left. Eviction ends the context.
type Call struct {
	context.Context
	*Lease
	cancel  context.CancelFunc
	evicted atomic.Pointer[call.Failure]

	mu     sync.Mutex
	cutOff func()
	ended  bool
}

// Begin returns a call that holds nothing yet.
func (p *Pool) Begin(ctx context.Context, object string) *Call {
	c := new(Call)
	c.Context, c.cancel = context.WithCancel(ctx)
	c.Lease = p.Lease(object, c)
	return c
}

type callKey struct{}

// CallOf returns the call that ctx descends from, or nil.
func CallOf(ctx context.Context) *Call {
	c, _ := ctx.Value(callKey{}).(*Call)
	return c
}

// Value implements context.Context.
func (c *Call) Value(key any) any {
	if key == (callKey{}) {
		return c
	}
	return c.Context.Value(key)
}

// Charge grows the lease, and may wait. Its errors are those of Grow.
func (c *Call) Charge(bytes int64) error { return c.explain(c.Grow(c, bytes)) }

func (c *Call) explain(err error) error {
	if why := c.Evicted(); why != nil && err != nil {
		return why
	}
	return err
}

// Bulk is that of the lease, in the call's context.
func (c *Call) Bulk(bytes int64, work func()) error { return c.explain(c.Lease.Bulk(c, bytes, work)) }

// Bulk runs work on so many bytes, which must not wait. If that is much, it takes its turn among
// the node's long work, and does not run if ctx ends first.
func (l *Lease) Bulk(ctx context.Context, bytes int64, work func()) error {
	if bytes < BulkBytes || l == nil || l.pool.lanes == nil {
		work()
		return nil
	}
	return l.pool.lanes.Do(ctx, l.object, work)
}

// Evict implements Holder.
func (c *Call) Evict(why *call.Failure) {
	if c.evicted.CompareAndSwap(nil, why) {
		c.cancel()
		time.AfterFunc(cutOffTime, c.cut)
	}
}

// Evicted returns why the call was evicted, or nil. The call may be nil.
func (c *Call) Evicted() *call.Failure {
	if c == nil {
		return nil
	}
	return c.evicted.Load()
}

// CutOffWith says how to end a wait that the context cannot, as for a client that does not read.
// It is called again and again while an evicted call lingers, and never after the next CutOffWith or End.
func (c *Call) CutOffWith(cutOff func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.cutOff = cutOff
}

func (c *Call) cut() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.cutOff != nil {
		c.cutOff()
	}
	if !c.ended {
		time.AfterFunc(cutOffTime, c.cut)
	}
}

// Cancel ends the context, and keeps the lease.
func (c *Call) Cancel() { c.cancel() }

// End releases the lease.
func (c *Call) End() {
	c.cancel()
	c.mu.Lock()
	c.cutOff, c.ended = nil, true
	c.mu.Unlock()
	c.close()
}

// Peak charges a call for the most that something has come to, such as a buffer that is reused.
type Peak struct{ charged int64 }

// Reach raises the charge to so many bytes.
func (p *Peak) Reach(c *Call, bytes int64) error {
	lacking := bytes - FreeBytes - p.charged
	if lacking <= 0 {
		return nil
	}
	lacking += min(bytes/4, 256<<10)
	err := c.Charge(lacking)
	if err == nil {
		p.charged += lacking
	}
	return err
}
