package engine

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/tenant/cpu"
)

const (
	patrolInterval = 10 * time.Millisecond
	// A statement that has used this much processor time between two polls is stuck.
	stuckTime = 4 * time.Millisecond
	// Past maxStuck on a node, one that has been stuck for stuckGrace is ended, and past twice that any.
	maxStuck   = 32
	stuckGrace = time.Second
	// Once many are stuck, each keeps its lane this long, so that more wait than start.
	stuckLaneTime = 250 * time.Millisecond
	// neighbourTime is how long after another object's statement this one has neighbours.
	neighbourTime = time.Second
	// calmPatrols without long work end the extra processors.
	calmPatrols = 100
)

// watchdog looks in on the statements that are running, for as long as there are any.
// One that is stuck cannot pause or end by itself, so it is confined to the
// lanes' cores, and halted when it must stop.
type watchdog struct {
	engine   *Engine
	maxStuck int
	// last is the DB that began a statement last, and changed is when that was another one.
	last    atomic.Uint64
	changed atomic.Int64

	mu         sync.Mutex
	watches    []*watch
	patrolling bool
	// calm belongs to the patrol.
	calm int
}

// sighting is what the watchdog has seen of a statement since it last polled.
type sighting struct {
	seen      time.Time
	seenPolls uint64
	seenUsed  time.Duration
}

// noteStart reports whether other objects have been running statements too.
func (d *watchdog) noteStart(db *DB, now time.Time) (neighbours bool) {
	if last := d.last.Load(); last != db.opening {
		if d.last.Store(db.opening); last != 0 {
			d.changed.Store(now.UnixNano())
		}
	}
	return now.UnixNano()-d.changed.Load() < int64(neighbourTime)
}

func (d *watchdog) add(w *watch) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.watches = append(d.watches, w); !d.patrolling {
		d.patrolling = true
		time.AfterFunc(patrolInterval, d.patrol)
	}
}

// remove searches a short list: it has only the statements that are on a thread.
func (d *watchdog) remove(w *watch) {
	d.mu.Lock()
	defer d.mu.Unlock()
	i := slices.Index(d.watches, w)
	d.watches = slices.Delete(d.watches, i, i+1)
}

func (d *watchdog) patrol() {
	d.mu.Lock()
	watches := slices.Clone(d.watches)
	d.mu.Unlock()

	var stuck []stuckStatement
	for _, w := range watches {
		if since, isStuck := w.inspect(); isStuck {
			stuck = append(stuck, stuckStatement{w, since})
		}
	}
	d.thin(stuck)
	busy := d.engine.lanes.Busy()
	if d.calm++; busy {
		d.calm = 0
	}
	extra := cpu.Balance(busy, d.calm >= calmPatrols)

	d.mu.Lock()
	defer d.mu.Unlock()
	if d.patrolling = len(d.watches) > 0 || extra > 0 && d.calm < calmPatrols; d.patrolling {
		time.AfterFunc(patrolInterval, d.patrol)
	}
}

type stuckStatement struct {
	*watch
	since time.Time
}

// thin ends the oldest stuck statement of the object that has the most, while there are too many.
func (d *watchdog) thin(stuck []stuckStatement) {
	for len(stuck) > d.maxStuck {
		counts := map[*DB]int{}
		for _, s := range stuck {
			counts[s.conn.db]++
		}
		worst := slices.MaxFunc(stuck, func(a, b stuckStatement) int {
			if more := counts[a.conn.db] - counts[b.conn.db]; more != 0 {
				return more
			}
			return b.since.Compare(a.since)
		})
		if len(stuck) <= 2*d.maxStuck && time.Since(worst.since) < stuckGrace {
			return
		}
		worst.refuse(worst.since, d.engine.overLimit("the statement was ended: the node runs at most %d at once that are inside one long function call, such as instr or LIKE on megabytes", d.maxStuck))
		stuck = slices.DeleteFunc(stuck, func(s stuckStatement) bool { return s == worst })
	}
}

// refuse ends the statement that was seen at a time, if that is still the one.
func (w *watch) refuse(seen time.Time, why *call.Failure) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.running && w.seen.Equal(seen) {
		w.refusal.Store(why)
		w.haltLocked()
	}
}

// inspect is one look at a statement. It reports whether that is stuck and goes on, and since when.
func (w *watch) inspect() (since time.Time, stuck bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.running {
		return since, false
	}
	// By the thread's own clock, since a statement that is only kept waiting for a core has not polled either.
	now, polls, used := time.Now(), w.polls.Load(), w.thread.Used()
	if w.seen.IsZero() || polls != w.seenPolls {
		w.sighting = sighting{now, polls, used}
		return since, false
	}
	stuck = used-w.seenUsed >= stuckTime
	// A wait for a page is excused only once it is over.
	if why := w.verdict(now.Sub(w.started)); stuck && why != nil && (!w.outside || !errors.Is(why, errTimeUp)) {
		w.haltLocked()
		return since, false
	}
	if stuck {
		w.setStuckLocked(true)
	}
	// One that waits for a page has no use for its lane either.
	if stuck && cpu.Stuck() <= maxStuck/2 || !stuck && w.outside || now.Sub(w.seen) > stuckLaneTime {
		w.leaveLaneLocked(used)
	}
	return w.seen, stuck
}

func (w *watch) haltLocked() {
	w.thread.Free() // it needs a core to meet its fault
	if w.haltDue = true; !w.outside {
		w.vm.Halt()
	}
}

func (w *watch) setStuckLocked(stuck bool) {
	switch was := w.isStuck.Swap(stuck); {
	case stuck && !was:
		w.conn.db.pace.noteSlow()
		w.thread.Confine()
		cpu.AddStuck(1)
	case was && !stuck:
		cpu.AddStuck(-1)
	}
}
