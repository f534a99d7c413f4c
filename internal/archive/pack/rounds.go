package pack

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coveydb/covey/internal/clock"
)

// roundTimeout ends a round that has hung, so that the next can begin.
const roundTimeout = 10 * time.Minute

// rounds lets callers share work. Each is served by a round that begins after it
// has arrived, because one that is under way may have looked too early for it.
type rounds[Wish, Result any] struct {
	clock clock.Clock
	work  func(context.Context, []Wish) (Result, error)

	mu      sync.Mutex
	running bool
	next    *round[Wish, Result]
}

type round[Wish, Result any] struct {
	ctx    context.Context
	wishes []Wish
	done   chan struct{}
	result Result
	err    error
}

func (rs *rounds[Wish, Result]) join(ctx context.Context, wish Wish) (result Result, err error) {
	rs.mu.Lock()
	if rs.next == nil {
		rs.next = &round[Wish, Result]{ctx: context.WithoutCancel(ctx), done: make(chan struct{})}
	}
	r := rs.next
	if r.wishes = append(r.wishes, wish); !rs.running {
		rs.running = true
		rs.clock.Go(rs.run)
	}
	rs.mu.Unlock()
	if err := rs.clock.Wait(ctx, r.done); err != nil {
		return result, err
	}
	return r.result, r.err
}

func (rs *rounds[Wish, Result]) run() {
	for r := rs.take(); r != nil; r = rs.take() {
		ctx, cancel := rs.clock.WithTimeout(r.ctx, roundTimeout)
		r.result, r.err = rs.work(ctx, r.wishes)
		cancel()
		close(r.done)
	}
}

func (rs *rounds[Wish, Result]) take() (r *round[Wish, Result]) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	r, rs.next, rs.running = rs.next, nil, rs.next != nil
	return r
}

// memoLifetime is how long what one round has fetched is kept for the next.
const memoLifetime = time.Minute

// memo is what a round leaves for the next. Only the running round uses it.
type memo[T any] struct {
	value  atomic.Pointer[T]
	expiry clock.Timer
	// expired, if it is set, is called once the value has gone.
	expired func()
}

func (m *memo[T]) get() T { return *cmp.Or(m.value.Load(), new(T)) }

func (m *memo[T]) set(c clock.Clock, value T) {
	if m.value.Store(&value); m.expiry == nil {
		m.expiry = c.AfterFunc(memoLifetime, func() {
			if m.value.Store(nil); m.expired != nil {
				m.expired()
			}
		})
	} else {
		m.expiry.Reset(memoLifetime)
	}
}
