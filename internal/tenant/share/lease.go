package share

import (
	"context"
	"math"
	"sync/atomic"
	"time"

	"github.com/coveydb/covey/internal/call"
)

// Holder is whoever has a lease.
type Holder interface {
	// Evict asks the holder to release its lease soon. It must not wait, and may come just after the release.
	Evict(why *call.Failure)
}

// HolderFunc is a function as a Holder.
type HolderFunc func(why *call.Failure)

// Evict implements Holder.
func (f HolderFunc) Evict(why *call.Failure) { f(why) }

// Lease is what one call, stream or connection holds of a pool. It is safe for
// concurrent use. A nil Lease, which a nil Pool gives, is granted everything.
type Lease struct {
	pool   *Pool
	object string
	holder Holder
	since  atomic.Int64

	// The pool's lock guards these.
	account         *account
	index           int
	held            int64
	evicted, closed bool
}

// Lease returns a lease that holds nothing yet. With a nil holder it is never evicted.
func (p *Pool) Lease(object string, holder Holder) *Lease {
	if p == nil {
		return nil
	}
	return &Lease{pool: p, object: object, holder: holder}
}

// Grow adds to the lease, and may wait for room. Its error is ctx's, or a *call.Failure that
// names the limit: UNAVAILABLE, or LIMIT_EXCEEDED if there could never be room.
func (l *Lease) Grow(ctx context.Context, amount int64) error {
	if l == nil || amount <= 0 {
		return nil
	}
	return l.pool.acquire(ctx, l, amount, l.pool.Patience)
}

// GrowNow is Grow with no wait.
func (l *Lease) GrowNow(amount int64) error {
	if l == nil || amount <= 0 {
		return nil
	}
	return l.pool.acquire(context.Background(), l, amount, 0)
}

// GrowIfRoom is Grow where that is at nobody's cost. It reports whether it grew.
func (l *Lease) GrowIfRoom(amount int64) bool {
	if l == nil || amount <= 0 {
		return true
	}
	p := l.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	fits := !l.evicted && !l.closed && p.used+amount <= p.ordinary()
	if fits {
		p.add(l, amount)
	}
	return fits
}

// Shrink gives some back.
func (l *Lease) Shrink(amount int64) {
	if l == nil || amount <= 0 {
		return
	}
	l.pool.mu.Lock()
	defer l.pool.mu.Unlock()
	l.pool.subtract(l, amount)
}

// Keep gives back all but an amount.
func (l *Lease) Keep(amount int64) {
	if l == nil {
		return
	}
	l.pool.mu.Lock()
	defer l.pool.mu.Unlock()
	l.pool.subtract(l, l.held-amount)
}

// Release gives everything back. The lease may grow again, unless it was evicted.
func (l *Lease) Release() { l.Shrink(math.MaxInt64) }

// close is Release for good: what is still waiting to grow the lease must not.
func (l *Lease) close() {
	if l == nil {
		return
	}
	l.pool.mu.Lock()
	defer l.pool.mu.Unlock()
	l.closed = true
	l.pool.subtract(l, l.held)
}

// Renew makes the lease as young as a new one, for when it passes to another call.
func (l *Lease) Renew() {
	if l != nil {
		l.since.Store(int64(l.pool.Clock.Now()))
	}
}

func (l *Lease) age(now time.Duration) time.Duration { return now - time.Duration(l.since.Load()) }
