package engine

import (
	"context"
	"errors"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/sql/sqlitevm"
	"github.com/coveydb/covey/internal/tenant/cpu"
)

const (
	// A statement that has run for a time slice goes on in a lane, a slice at a time.
	timeSlice = 10 * time.Millisecond
	forever   = time.Duration(math.MaxInt64)
)

var errTimeUp = errors.New("time is up")

// watch times a connection's statement, and stops it. It is the context that SQLite polls,
// every thousand instructions and before each row. A statement that has ceased to poll,
// inside one long function call, is stuck, and the watchdog's to deal with.
type watch struct {
	context.Context
	conn *conn
	vm   *sqlitevm.VM

	// These are the statement's own.
	armed    bool
	sliceEnd time.Duration
	// waited is the time in which the statement did not run.
	waited time.Duration
	// slow is set once it belongs in the lanes.
	slow bool
	// used is its processor time. Reading that costs a system call, so it is measured only on suspicion.
	used      time.Duration
	measuring bool

	polls atomic.Uint64
	// refusal ends the statement, whatever its context says.
	refusal atomic.Pointer[call.Failure]
	isStuck atomic.Bool

	// mu is shared with the watchdog. The statement reads what only it writes without it.
	mu      sync.Mutex
	started time.Time
	allowed time.Duration
	// held is how long it may keep the writer. No wait is excused from that.
	held time.Duration
	// excused is the time that does not count towards allowed.
	excused time.Duration
	// running is set while the statement has its thread, and outside while Go code uses SQLite's memory.
	running, outside bool
	haltDue          bool
	thread           cpu.Thread
	// usedBefore is the thread's clock when measuring last began.
	usedBefore time.Duration
	// laneSince is zero outside a lane.
	laneSince time.Time
	sighting
}

// over runs SQLite until ctx ends, or either time is up. It returns the time for which it ran.
func (w *watch) over(ctx context.Context, allowed, held time.Duration, do func() error) (ran time.Duration, err error) {
	db := w.conn.db
	w.mu.Lock()
	w.Context, w.started, w.allowed, w.held, w.excused = ctx, time.Now(), allowed, held, 0
	w.mu.Unlock()
	w.armed, w.sliceEnd, w.waited, w.used = true, timeSlice, 0, 0
	w.refusal.Store(nil)
	neighbours := db.engine.watchdog.noteStart(db, w.started)
	if w.slow = neighbours && db.pace.heavy() || db.mayBeHeavy(); w.slow {
		w.awaitLane(true)
	}
	w.measuring = w.slow || db.pace.suspect()
	w.resume()
	defer func() {
		w.disarm()
		ran = time.Since(w.started) - w.waited
		db.pace.note(ran, w.used)
	}()
	return 0, w.conn.run(do)
}

// disarm lets the engine's own statements, such as ROLLBACK, run whatever became of the caller.
func (w *watch) disarm() {
	w.suspend()
	w.mu.Lock()
	defer w.mu.Unlock()
	w.Context, w.armed = context.Background(), false
}

// Err returns why the statement must stop.
func (w *watch) Err() error {
	if !w.armed {
		return nil
	}
	w.polls.Add(1)
	elapsed := time.Since(w.started)
	if err := w.verdict(elapsed); err != nil || elapsed <= w.sliceEnd && !w.isStuck.Load() {
		return err
	}
	if !w.slow && !w.isStuck.Load() && !w.usedSlice() {
		w.sliceEnd = elapsed + timeSlice/4
		return nil
	}
	w.slow = true
	w.conn.db.pace.noteSlow()
	w.suspend()
	w.measuring = true
	w.awaitLane(false)
	w.resume()
	return w.Context.Err()
}

// usedSlice tells a slow statement from one that was kept waiting for a core.
func (w *watch) usedSlice() bool {
	now := w.thread.Used()
	if !w.measuring {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.measuring, w.usedBefore = true, now
	}
	return w.used+now-w.usedBefore >= timeSlice/2
}

func (w *watch) verdict(elapsed time.Duration) error {
	if why := w.refusal.Load(); why != nil {
		return why
	}
	if err := w.Context.Err(); err != nil || elapsed <= w.timeLimit() {
		return err
	}
	return errTimeUp
}

func (w *watch) timeLimit() time.Duration { return min(w.allowed+w.excused, w.held) }

// mayGoOn reports whether a user's statement runs, and need not stop.
func (w *watch) mayGoOn() bool { return w.armed && w.verdict(time.Since(w.started)) == nil }

// awaitLane gives up when the statement must stop.
func (w *watch) awaitLane(starting bool) {
	db, began := w.conn.db, time.Now()
	ctx, cancel := context.WithDeadline(w.Context, w.started.Add(w.timeLimit()))
	defer cancel()
	entered := db.engine.lanes.Enter(ctx, db.name, starting)
	now := time.Now()
	w.waited += now.Sub(began)
	if w.sliceEnd = now.Sub(w.started) + timeSlice; entered {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.laneSince = now
	}
}

func (w *watch) resume() {
	w.mu.Lock()
	if w.thread.Bind(); w.measuring {
		w.usedBefore = w.thread.Used()
	}
	if w.running, w.sighting = true, (sighting{}); !w.laneSince.IsZero() {
		w.thread.EnterLane()
	}
	w.mu.Unlock()
	w.conn.db.engine.watchdog.add(w)
}

// suspend gives up the lane and the thread, ahead of a wait or the end.
func (w *watch) suspend() {
	if !w.running {
		return
	}
	w.conn.db.engine.watchdog.remove(w)
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.running, w.haltDue = false, false; w.measuring {
		now := w.thread.Used()
		w.used += now - w.usedBefore
		w.leaveLaneLocked(now)
	}
	w.setStuckLocked(false)
	w.thread.Unbind()
	w.vm.Unhalt()
}

// leaveLaneLocked is given the thread's clock. A statement in a lane is always measured.
func (w *watch) leaveLaneLocked(threadTime time.Duration) {
	if db := w.conn.db; !w.laneSince.IsZero() {
		db.engine.lanes.Leave(db.name, time.Since(w.laneSince), threadTime-w.usedBefore)
		w.laneSince = time.Time{}
	}
}

// wait runs something that blocks, in the middle of a statement. If excused, the time is not the statement's.
func (w *watch) wait(excused bool, block func()) {
	if !w.running {
		block()
		return
	}
	began := time.Now()
	w.suspend()
	block()
	took := time.Since(began)
	if w.waited, w.sliceEnd = w.waited+took, w.sliceEnd+took; excused {
		w.mu.Lock()
		w.excused += took
		w.mu.Unlock()
	}
	if w.slow {
		w.awaitLane(false)
	}
	w.resume()
}

// stepOut keeps a halt away from Go code that is given SQLite's memory, until stepIn.
// A fault there could leave a lock held, or pass for a failing disk.
func (w *watch) stepOut() {
	if !w.running {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.outside = true
	w.vm.Unhalt()
}

// stepIn is told how long the statement has had to wait for pages, which uses none of its time.
func (w *watch) stepIn(stalled time.Duration) {
	if !w.running {
		return
	}
	w.waited += stalled
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.outside, w.excused = false, w.excused+stalled; w.haltDue {
		w.vm.Halt()
	}
}
