package expiry

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/clock"
	"github.com/coveydb/covey/internal/node"
)

const (
	chore = "/expire"
	// tick is how often a node looks at its timers, which costs no request.
	tick = 250 * time.Millisecond
	// makersLead lets a marker's maker go first, so that two nodes do not contend for one seal.
	makersLead = time.Second

	pageSize      = bucket.DefaultLimit
	roundSize     = 64
	parallel      = 8
	listTimeout   = 30 * time.Second
	settleTimeout = time.Minute
)

// Run deletes objects as they expire, until ctx ends.
func (s *Service) Run(ctx context.Context) {
	ctx = bucket.For(ctx, bucket.Maintaining)
	var watching sync.WaitGroup
	defer watching.Wait()
	watching.Go(func() { node.WatchChore(ctx, s.Cluster, chore, func() { s.listingOwed.Store(true) }) })

	ts, listing := &timers{set: map[marker]*timer{}}, new(timer)
	for ctx.Err() == nil {
		for _, m := range s.takeMade() {
			ts.add(m, 0)
		}
		if !listing.due.After(now()) {
			if err := s.list(ctx, ts); err != nil {
				listing.postpone(now())
			} else {
				listing.pause = 0
			}
		}
		if ts.needsOverflow(now()) {
			s.listOverflow(ctx, ts)
		}
		ts.shed()
		if s.round(ctx, ts) < roundSize {
			clock.Sleep(ctx, clock.Real, tick)
		}
	}
}

// now is the wall clock, which expiries go by. The monotonic one stops in a suspended machine.
func now() time.Time { return time.Now().Round(0) }

// list reads the first page of markers if that is owed, or else the next if its time has come.
func (s *Service) list(ctx context.Context, ts *timers) error {
	query := bucket.Query{Prefix: markerPrefix, Limit: pageSize}
	first := s.listingOwed.Swap(false)
	if !first {
		if !ts.needsPage(now()) {
			return nil
		}
		query.After = ts.horizon.key
	}
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	items, more, err := s.Bucket.List(ctx, query)
	s.Cluster.Failures().Note("list the objects that expire", "", err)
	if err != nil {
		if first {
			s.listingOwed.Store(true)
		}
		return err
	}
	var end horizon
	for _, item := range items {
		end.key = item.Key
		if m, ok := parseMarker(item.Key); ok {
			ts.add(m, makersLead)
			end.time = m.expires()
		}
	}
	if ts.horizon = nil; more && len(items) > 0 {
		ts.horizon = &end
	}
	return nil
}

// listOverflow gives timers to a page of the markers that were shed after a look. One that is protected needs none yet.
func (s *Service) listOverflow(ctx context.Context, ts *timers) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	keys, err := ts.overflow.Page(ctx, s.Bucket, markerPrefix)
	s.Cluster.Failures().Note("list the objects that expire", "", err)
	for _, key := range keys {
		switch m, ok := parseMarker(key); {
		case !ok:
		case s.Policy.Settings(m.name).Protected:
			ts.overflow.Add(key)
		default:
			// Behind those that are due already.
			ts.add(m, max(0, now().Sub(m.expires())))
		}
	}
}

// round settles some of the markers that are due, and returns how many it has looked at.
func (s *Service) round(ctx context.Context, ts *timers) int {
	due := ts.due(now(), roundSize, func(name string) bool { return s.Policy.Settings(name).Protected })
	verdicts := make([]verdict, len(due))
	var settling errgroup.Group
	settling.SetLimit(parallel)
	for i, t := range due {
		settling.Go(func() error {
			const step = "delete an expired object"
			ctx, cancel := context.WithTimeout(ctx, settleTimeout)
			defer cancel()
			err := s.Cluster.Failures().Contain(step, t.name, func() (err error) {
				verdicts[i], err = s.settle(ctx, t.marker)
				return err
			})
			s.Cluster.Failures().Note(step, t.name, err)
			return nil
		})
	}
	_ = settling.Wait() // Each has noted its own failure.
	for i, t := range due {
		switch t.protected = verdicts[i] == protected; verdicts[i] {
		case gone:
			delete(ts.set, t.marker)
		case protected:
			t.pause, t.due = minPause, now().Add(minPause)
		case unsettled:
			t.postpone(now())
		}
	}
	return len(due)
}
