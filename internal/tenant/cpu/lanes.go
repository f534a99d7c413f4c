// Package cpu keeps a core free for short work, and divides the others evenly between
// objects. Work that can pause takes turns in the [Lanes]. A [Thread] that cannot is
// confined to the same cores by the operating system.
package cpu

import (
	"cmp"
	"context"
	"maps"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// credit is how far an object that has rested may run ahead of the busy ones.
	credit = 100 * time.Millisecond
	// The lanes are busy for busyTime after a long turn. That goes by the thread's
	// clock, since on a crowded machine short work takes long too.
	longTurn, busyTime = 5 * time.Millisecond, time.Second
	// Past maxResting, objects that do not wait are forgotten, and so count as rested.
	maxResting = 4096
)

// slowCores is all of the process's but one.
var slowCores = max(1, runtime.GOMAXPROCS(0)-1)

// Lanes lets a few pieces of long work run at once. The object that has had the least goes next.
type Lanes struct {
	lastLong atomic.Int64

	mu   sync.Mutex
	free int
	// served is the most that an object had used when its turn began.
	served   time.Duration
	accounts map[string]*account
	waiting  []*account
}

type account struct {
	used  time.Duration
	queue []chan struct{}
}

// NewLanes returns one lane fewer than there are cores.
func NewLanes() *Lanes { return LanesOf(slowCores) }

// LanesOf returns so many lanes, for turns at something other than the cores.
func LanesOf(count int) *Lanes {
	return &Lanes{free: count, served: credit, accounts: map[string]*account{}}
}

// Enter waits for a lane, and reports false if ctx ended first. With first, the
// work goes ahead of the object's own other work.
func (l *Lanes) Enter(ctx context.Context, object string, first bool) bool {
	l.mu.Lock()
	a := l.account(object)
	if l.free > 0 {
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

// Leave ends a turn that took so long, and used so much of its thread's time.
func (l *Lanes) Leave(object string, took, used time.Duration) {
	if used >= longTurn {
		l.lastLong.Store(time.Now().UnixNano())
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.account(object).used += took
	l.pass()
}

// Busy reports whether there has been long work lately.
func (l *Lanes) Busy() bool {
	return Stuck() > 0 || time.Now().UnixNano()-l.lastLong.Load() < int64(busyTime)
}

// Do runs work that neither pauses nor waits, in a lane. It does not run it if ctx ends first.
func (l *Lanes) Do(ctx context.Context, object string, work func()) error {
	if !l.Enter(ctx, object, true) {
		return ctx.Err()
	}
	var thread Thread
	began := time.Now()
	thread.Bind()
	thread.EnterLane()
	defer thread.Unbind()
	before := thread.Used()
	defer func() { l.Leave(object, time.Since(began), thread.Used()-before) }()
	work()
	return nil
}

func (l *Lanes) account(object string) *account {
	a := l.accounts[object]
	if a == nil {
		if len(l.accounts) > maxResting+len(l.waiting) {
			maps.DeleteFunc(l.accounts, func(_ string, a *account) bool { return len(a.queue) == 0 })
		}
		a = new(account)
		l.accounts[object] = a
	}
	a.used = max(a.used, l.served-credit)
	return a
}

func (l *Lanes) pass() {
	if len(l.waiting) == 0 {
		l.free++
		return
	}
	next := slices.MinFunc(l.waiting, func(a, b *account) int { return cmp.Compare(a.used, b.used) })
	l.served = max(l.served, next.used)
	close(next.queue[0])
	l.dequeue(next, 0)
}

func (l *Lanes) dequeue(a *account, place int) {
	if a.queue = slices.Delete(a.queue, place, place+1); len(a.queue) == 0 {
		i := slices.Index(l.waiting, a)
		l.waiting = slices.Delete(l.waiting, i, i+1)
	}
}
