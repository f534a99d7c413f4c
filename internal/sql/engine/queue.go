package engine

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
)

// turn ends a call's wait in the writers' queue.
type turn uint8

const (
	// turnGranted hands the call the writer.
	turnGranted turn = iota
	// turnServed says that the writer's holder has run the call in its group.
	turnServed
	// turnDismissed says that the call did not run.
	turnDismissed
)

// waiter is a call's place in the writers' queue.
type waiter struct {
	wake chan turn
	// started is set for a call that can no longer be run anew, so neither a
	// drain nor the queue's bound turns it away.
	started bool
	// member is the call, while a group may run it.
	member *run
}

// writerQueue gives an object's writer to one call at a time, in order of arrival.
type writerQueue struct {
	engine *Engine
	phase  *phase

	mu      sync.Mutex
	busy    bool
	waiters []*waiter
}

// await waits for the writer, or for a group to run the call.
func (q *writerQueue) await(ctx context.Context, w *waiter, started bool) (turn, error) {
	if granted, err := q.enqueue(w, started); granted || err != nil {
		return turnGranted, err
	}
	var t turn
	select {
	case t = <-w.wake:
	case <-ctx.Done():
		q.dismiss(func(other *waiter) bool { return other == w })
		t = <-w.wake // a group that has claimed the call decides its turn
	}
	if t == turnDismissed {
		return t, cmp.Or[error](ctx.Err(), NotOwner{})
	}
	return t, nil
}

func (q *writerQueue) enqueue(w *waiter, started bool) (granted bool, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case q.phase.turnsAway(started):
		return false, NotOwner{}
	case !q.busy:
		q.busy = true
		return true, nil
	case len(q.waiters) >= q.engine.limits.QueuedCalls && !started:
		return false, q.engine.queueFull()
	}
	if w.started = started; w.wake == nil {
		w.wake = make(chan turn, 1)
	}
	q.waiters = append(q.waiters, w)
	return false, nil
}

func (q *writerQueue) popLocked() *waiter {
	next := q.waiters[0]
	q.waiters[0] = nil
	if q.waiters = q.waiters[1:]; len(q.waiters) == 0 {
		q.waiters = nil
	}
	return next
}

// pass hands the writer to the next in the queue.
func (q *writerQueue) pass() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.busy = len(q.waiters) > 0; q.busy {
		q.popLocked().wake <- turnGranted
	}
}

// claim takes the next in the queue into a group, if it fits there.
func (q *writerQueue) claim(fits func(*run) bool) (next *run, empty bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.waiters) == 0 || q.waiters[0].member == nil || !fits(q.waiters[0].member) {
		return nil, len(q.waiters) == 0
	}
	return q.popLocked().member, false
}

// requeue puts a claimed call back at the front, unless its ctx has ended meanwhile.
func (q *writerQueue) requeue(ctx context.Context, w *waiter) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.phase.turnsAway(w.started) || ctx.Err() != nil {
		w.wake <- turnDismissed
	} else {
		q.waiters = slices.Insert(q.waiters, 0, w)
	}
}

// dismiss sends some of the waiting calls away.
func (q *writerQueue) dismiss(which func(*waiter) bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.waiters = slices.DeleteFunc(q.waiters, func(w *waiter) bool {
		dismissed := which(w)
		if dismissed {
			w.wake <- turnDismissed
		}
		return dismissed
	})
}

// concurrentReads bounds the statements of one object that run beside its writer.
const concurrentReads = 8

// readSlots has a slot for each of an object's concurrent reads.
type readSlots struct {
	engine  *Engine
	taken   chan struct{}
	waiting atomic.Int64
}

// take waits for a slot, and returns where it goes back to. The bound on
// waiting calls spares one that has started.
func (s *readSlots) take(ctx context.Context, started bool) (*readSlots, error) {
	select {
	case s.taken <- struct{}{}:
		return s, nil
	default:
	}
	defer s.waiting.Add(-1)
	if s.waiting.Add(1) > int64(s.engine.limits.QueuedCalls) && !started {
		return nil, s.engine.queueFull()
	}
	select {
	case s.taken <- struct{}{}:
		return s, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
