package catalog

import (
	"context"
	"sync"
	"time"

	"github.com/coveydb/covey/internal/call"
)

// instance is a catalog from its first use until it is dropped.
type instance struct {
	// ctx is not a caller's, so a build goes on if its caller leaves.
	ctx     context.Context
	stop    context.CancelFunc
	timing  timing
	syncer  *syncer
	entries *entries
	table   *table
	wanted  chan struct{}

	mu sync.Mutex
	// next has not begun, so it will see whatever its waiters have done.
	next *round
	// syncedAt is when the last sync began, or zero if that failed.
	syncedAt time.Time
}

// round is one sync, as its waiters see it.
type round struct {
	thorough bool
	done     chan struct{}
	err      error
}

func (c *Catalog) newInstance() *instance {
	in := &instance{timing: c.timing, entries: newEntries(), wanted: make(chan struct{}, 1), next: &round{done: make(chan struct{})}}
	in.ctx, in.stop = context.WithCancel(c.ctx)
	in.syncer = newSyncer(c.node, c.policy, in.entries, c.timing)
	in.table = newTable(in.ctx, c.node.Scratch(), in.entries)
	return in
}

func (in *instance) run(dropIfIdle func() bool) {
	defer in.table.close()
	defer in.syncer.close()
	defer in.stop()
	for pause := in.timing.sync; ; {
		select {
		case <-in.ctx.Done():
			return
		case <-in.wanted:
		case <-time.After(pause):
		}
		if dropIfIdle() {
			return
		}
		if pause = in.timing.sync; in.sync() != nil {
			pause = in.timing.retry
		}
	}
}

func (in *instance) sync() error {
	in.mu.Lock()
	r, began := in.next, time.Now()
	in.next = &round{done: make(chan struct{})}
	select {
	case <-in.wanted:
	default:
	}
	in.mu.Unlock()

	if err := in.syncer.sync(in.ctx, r.thorough); in.ctx.Err() != nil {
		r.err = errStopping
	} else if call.HasCode(err, call.CodeInternal) {
		r.err = err
	} else if err != nil {
		r.err = call.Fail(call.CodeUnavailable, "the catalog cannot be brought up to date, because the bucket cannot be read: %v", err)
	}

	in.mu.Lock()
	defer in.mu.Unlock()
	if in.syncedAt = began; r.err != nil {
		in.syncedAt = time.Time{}
	}
	close(r.done)
	return r.err
}

// want has the next round begin as soon as it can.
func (in *instance) want(thorough bool) *round {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.next.thorough = in.next.thorough || thorough
	select {
	case in.wanted <- struct{}{}:
	default:
	}
	return in.next
}

func (in *instance) fresh() bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return time.Since(in.syncedAt) < in.timing.stale
}

func (in *instance) awaitFresh(ctx context.Context) error {
	brief := time.NewTicker(in.timing.brief)
	defer brief.Stop()
	return in.await(ctx, in.want(false), brief.C)
}

// await waits for a round. At each tick it settles for an earlier one, if that is recent.
func (in *instance) await(ctx context.Context, r *round, ticks <-chan time.Time) error {
	for {
		select {
		case <-r.done:
			return r.err
		case <-ticks:
			if in.fresh() {
				return nil
			}
		case <-in.ctx.Done():
			return errStopping
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
