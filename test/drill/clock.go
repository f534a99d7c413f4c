package main

import (
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"
)

// envClock names the file that a node's time package maps. See testdata/time_offset.go.
const envClock = "COVEY_DRILL_CLOCK"

// wallClock is how far one node's wall clock is from the machine's.
type wallClock struct{ shared []byte }

func openWallClock(path string) (*wallClock, error) {
	file, err := os.Create(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if err := file.Truncate(8); err != nil {
		return nil, err
	}
	shared, err := syscall.Mmap(int(file.Fd()), 0, 8, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_SHARED)
	return &wallClock{shared}, err
}

func (c *wallClock) set(offset time.Duration) {
	(*atomic.Int64)(unsafe.Pointer(&c.shared[0])).Store(int64(offset))
}

func (c *wallClock) close() { _ = syscall.Munmap(c.shared) }

// jump is a stretch of true time during which some node's clock was off.
type jump struct {
	// to is zero while it lasts.
	from, to time.Time
	offset   time.Duration
}

func (j jump) overlaps(from, to time.Time) bool {
	return !j.from.After(to) && (j.to.IsZero() || !j.to.Before(from))
}

// jumps tells the checks how wrong a node's times may be. With none, they allow for nothing.
type jumps struct {
	mu  sync.Mutex
	all []*jump
}

// make sets a clock, and returns a function that puts it right.
func (js *jumps) make(c *wallClock, offset time.Duration) (undo func()) {
	js.mu.Lock()
	defer js.mu.Unlock()
	j := &jump{from: time.Now(), offset: offset}
	js.all = append(js.all, j)
	c.set(offset)
	return func() {
		js.mu.Lock()
		defer js.mu.Unlock()
		c.set(0)
		j.to = time.Now()
	}
}

// spread is how far any clock was ahead between two times, and how far any was behind.
func (js *jumps) spread(from, to time.Time) (ahead, behind time.Duration) {
	js.mu.Lock()
	defer js.mu.Unlock()
	for _, j := range js.all {
		if j.overlaps(from, to) {
			ahead, behind = max(ahead, j.offset), max(behind, -j.offset)
		}
	}
	return ahead, behind
}

// horizon is the latest time that a clock has shown while it was ahead.
func (js *jumps) horizon() (latest time.Time) {
	js.mu.Lock()
	defer js.mu.Unlock()
	for _, j := range js.all {
		end := j.to
		if end.IsZero() {
			end = time.Now()
		}
		if shown := end.Add(j.offset); j.offset > 0 && shown.After(latest) {
			latest = shown
		}
	}
	return latest
}

// trueSince reports whether every commit since a time has its true time. None is
// earlier than the one before, so a clock that was ahead counts until the others have caught up.
func (js *jumps) trueSince(t time.Time) bool {
	ahead, behind := js.spread(t, time.Now())
	return ahead == 0 && behind == 0 && js.horizon().Before(t)
}

// ageing is how much older than it is anything may have seemed so far.
func (js *jumps) ageing() time.Duration {
	ahead, behind := js.spread(time.Time{}, time.Now())
	return ahead + behind
}

// earliness is how long before its time a credit may seem to be made: the payer's
// clock may have been ahead until it was due, and the payee's behind when it came.
func (js *jumps) earliness(ordered, due time.Time) time.Duration {
	ahead, _ := js.spread(ordered, due)
	js.mu.Lock()
	defer js.mu.Unlock()
	var behind time.Duration
	for _, j := range js.all {
		if j.overlaps(ordered, due.Add(-j.offset)) {
			behind = max(behind, -j.offset)
		}
	}
	return ahead + behind
}
