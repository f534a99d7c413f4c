// Package clock is time, and the tasks that wait in it. Code that starts tasks
// and waits only through a Clock runs unchanged in the simulator.
package clock

import (
	"context"
	"time"
)

// Clock is Real, or the simulator's.
type Clock interface {
	// Now is the time since some fixed moment, and is never zero.
	Now() time.Duration
	// Go starts a task.
	Go(task func())
	// AfterFunc starts a task after a delay.
	AfterFunc(delay time.Duration, task func()) Timer
	// Wait receives from event, or returns ctx's error.
	Wait(ctx context.Context, event <-chan struct{}) error
	// WaitFor is Wait for at most a while. It reports whether the event came.
	WaitFor(ctx context.Context, timeout time.Duration, event <-chan struct{}) bool
	// WithTimeout is context.WithTimeout, but for which error the context ends with.
	WithTimeout(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc)
}

// Timer is what AfterFunc returns. Its methods are those of time.Timer.
type Timer interface {
	Stop() bool
	Reset(delay time.Duration) bool
}

// Real is the machine's clock, on which a task is a goroutine.
var Real Clock = machine{time.Now().Add(-time.Nanosecond)}

type machine struct{ began time.Time }

func (m machine) Now() time.Duration { return time.Since(m.began) }

func (machine) Go(task func()) { go task() }

func (machine) AfterFunc(delay time.Duration, task func()) Timer { return time.AfterFunc(delay, task) }

func (machine) Wait(ctx context.Context, event <-chan struct{}) error {
	select {
	case <-event:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (machine) WithTimeout(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, timeout)
}

func (machine) WaitFor(ctx context.Context, timeout time.Duration, event <-chan struct{}) bool {
	select {
	case <-event:
		return true
	case <-time.After(timeout):
	case <-ctx.Done():
	}
	return false
}

// Sleep waits for a while, and reports whether ctx is still running.
func Sleep(ctx context.Context, c Clock, d time.Duration) bool {
	c.WaitFor(ctx, d, nil)
	return ctx.Err() == nil
}

// Slots bounds the tasks that do something at once. Clock.Wait takes a slot.
type Slots chan struct{}

// NewSlots returns n free slots.
func NewSlots(n int) Slots {
	s := make(Slots, n)
	for range n {
		s.Free()
	}
	return s
}

// Free gives a slot back.
func (s Slots) Free() { s <- struct{}{} }

// Each runs a task for each item, at most limit at once, and waits for them all.
func Each[T any](c Clock, limit int, items []T, task func(T)) {
	slots := NewSlots(min(limit, len(items)))
	for _, item := range items {
		_ = c.Wait(context.Background(), slots)
		c.Go(func() {
			defer slots.Free()
			task(item)
		})
	}
	for range cap(slots) {
		_ = c.Wait(context.Background(), slots)
	}
}
