package engine

import (
	"context"
	"errors"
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
	// The statements of an object start in a lane if they take this long on average, and it has neighbours.
	heavyStatement = time.Millisecond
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

	polls atomic.Uint64
	// refusal ends the statement, whatever its context says.
	refusal atomic.Pointer[call.Failure]
	isStuck atomic.Bool

	// mu is shared with the watchdog. The statement reads what only it writes without it.
	mu      sync.Mutex
	started time.Time
	allowed time.Duration
	// excused is the time that does not count towards allowed.
	excused time.Duration
	// running is set while the statement has its thread, and outside while Go code uses SQLite's memory.
	running, outside bool
	haltDue          bool
	laneSince        time.Time
	thread           cpu.Thread
	sighting
}

// over runs SQLite until ctx ends, or the allowed time is up. It returns the time for which it ran.
func (w *watch) over(ctx context.Context, allowed time.Duration, do func() error) (ran time.Duration, err error) {
	db := w.conn.db
	w.mu.Lock()
	w.Context, w.started, w.allowed, w.excused = ctx, time.Now(), allowed, 0
	w.mu.Unlock()
	w.armed, w.sliceEnd, w.waited = true, timeSlice, 0
	w.refusal.Store(nil)
	if neighbours := db.engine.watchdog.noteStart(db, w.started); neighbours && db.heavy() {
		w.awaitLane(true)
	}
	w.resume()
	defer func() {
		w.disarm()
		ran = time.Since(w.started) - w.waited
		db.notePace(ran)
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
	if w.polls.Add(1); w.isStuck.Load() {
		w.sliceEnd = 0
	}
	elapsed := time.Since(w.started)
	if err := w.verdict(elapsed); err != nil || elapsed <= w.sliceEnd {
		return err
	}
	w.conn.db.notePace(timeSlice)
	w.suspend()
	w.awaitLane(false)
	w.resume()
	return w.Context.Err()
}

func (w *watch) verdict(elapsed time.Duration) error {
	if why := w.refusal.Load(); why != nil {
		return why
	}
	if err := w.Context.Err(); err != nil || elapsed-w.excused <= w.allowed {
		return err
	}
	return errTimeUp
}

// awaitLane gives up when the statement must stop.
func (w *watch) awaitLane(starting bool) {
	db, began := w.conn.db, time.Now()
	ctx, cancel := context.WithDeadline(w.Context, w.started.Add(w.allowed+w.excused))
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
	w.thread.Bind()
	if w.running, w.sighting = true, (sighting{}); !w.laneSince.IsZero() && cpu.Stuck() > 0 {
		w.thread.Confine() // else it would take the core that the stuck ones leave free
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
	w.running, w.haltDue = false, false
	w.leaveLaneLocked()
	w.setStuckLocked(false)
	w.thread.Unbind()
	w.vm.Unhalt()
}

func (w *watch) leaveLaneLocked() {
	if db := w.conn.db; !w.laneSince.IsZero() {
		db.engine.lanes.Leave(db.name, time.Since(w.laneSince))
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
	wasSlow := began.Sub(w.started)-w.waited > timeSlice
	w.suspend()
	block()
	took := time.Since(began)
	if w.waited, w.sliceEnd = w.waited+took, w.sliceEnd+took; wasSlow {
		w.sliceEnd = 0
	}
	if excused {
		w.mu.Lock()
		w.excused += took
		w.mu.Unlock()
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

// notePace keeps a moving average of the time that the object's statements take. An update that is lost does no harm.
func (db *DB) notePace(ran time.Duration) {
	pace := db.pace.Load()
	if next := pace + (int64(min(ran, timeSlice))-pace)/8; max(pace, next) > int64(heavyStatement/16) {
		db.pace.Store(next)
	}
}

func (db *DB) heavy() bool { return db.pace.Load() > int64(heavyStatement) }
