// Package cpu keeps a core free for short work, and divides the others evenly between
// objects. Work that can pause takes turns in the [Lanes]. A [Thread] that cannot is
// confined to the same cores by the operating system.
package cpu

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"time"
)

// credit is how far an object that has rested may run ahead of the busy ones.
const credit = 100 * time.Millisecond

// slowCores is all of the process's but one.
var slowCores = max(1, runtime.GOMAXPROCS(0)-1)

// Lanes lets a few pieces of long work run at once. The object that has had the least goes next.
type Lanes struct {
	mu   sync.Mutex
	free int
	// served is the use of the object whose turn began last.
	served  time.Duration
	waiting []*Account
}

// NewLanes returns one lane fewer than there are cores.
func NewLanes() *Lanes { return &Lanes{free: slowCores, served: credit} }

// Account is one object's place in the lanes, whose lock guards it. The zero Account is ready.
type Account struct {
	used  time.Duration
	queue []chan struct{}
}

// Enter waits for a lane, and reports false if ctx ended first. With first, the
// work goes ahead of the object's own other work.
func (l *Lanes) Enter(ctx context.Context, a *Account, first bool) bool {
	l.mu.Lock()
	if a.used = max(a.used, l.served-credit); l.free > 0 {
		l.free--
		l.served = max(l.served, a.used)
		l.mu.Unlock()
		return true
	}
	if len(a.queue) == 0 {
		l.waiting = append(l.waiting, a)
	}
	turn, place := make(chan struct{}), len(a.queue)
	if first {
		place = 0
	}
	a.queue = slices.Insert(a.queue, place, turn)
	l.mu.Unlock()

	select {
	case <-turn:
		return true
	case <-ctx.Done():
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if place = slices.Index(a.queue, turn); place >= 0 {
		l.dequeue(a, place)
	} else {
		l.pass()
	}
	return false
}

// Leave ends a turn that took so long.
func (l *Lanes) Leave(a *Account, took time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	a.used += took
	l.pass()
}

func (l *Lanes) pass() {
	if len(l.waiting) == 0 {
		l.free++
		return
	}
	next := slices.MinFunc(l.waiting, func(a, b *Account) int { return int(a.used - b.used) })
	l.served = max(l.served, next.used)
	close(next.queue[0])
	l.dequeue(next, 0)
}

func (l *Lanes) dequeue(a *Account, place int) {
	if a.queue = slices.Delete(a.queue, place, place+1); len(a.queue) == 0 {
		i := slices.Index(l.waiting, a)
		l.waiting = slices.Delete(l.waiting, i, i+1)
	}
}
