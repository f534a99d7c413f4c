package engine

import (
	"context"
	"errors"
	"time"
)

const (
	// A statement that has run for a time slice goes on in a slow lane. There
	// is one lane fewer than cores, so that short statements find a core free.
	timeSlice = 10 * time.Millisecond
	// The holder of a lane may be stuck in a read or a function that does not yield.
	maxLaneWait = 250 * time.Millisecond
)

var errTimeUp = errors.New("time is up")

// watch is the context that SQLite polls, every thousand instructions and
// before each row. Being polled, it needs no timer.
type watch struct {
	context.Context
	conn *conn

	armed    bool
	started  time.Time
	allowed  time.Duration
	sliceEnd time.Duration
	inLane   bool
}

// over runs SQLite until ctx ends, or the allowed time is up.
func (w *watch) over(ctx context.Context, allowed time.Duration, do func() error) error {
	*w = watch{Context: ctx, conn: w.conn, armed: true, started: time.Now(), allowed: allowed, sliceEnd: timeSlice}
	w.conn.file.stalled = 0
	defer w.disarm()
	return w.conn.run(do)
}

// disarm lets the engine's own statements, such as ROLLBACK, run whatever became of the caller.
func (w *watch) disarm() {
	w.leaveLane()
	w.Context, w.armed = context.Background(), false
}

// Err returns why the statement must stop.
func (w *watch) Err() error {
	w.conn.countMemory()
	if !w.armed {
		return nil
	}
	if err := w.Context.Err(); err != nil {
		return err
	}
	elapsed := time.Since(w.started)
	if elapsed-w.conn.file.stalled > w.allowed {
		return errTimeUp
	}
	if elapsed > w.sliceEnd {
		w.awaitLane()
	}
	return nil
}

func (w *watch) awaitLane() {
	w.leaveLane()
	select {
	case w.conn.db.engine.slowLanes <- struct{}{}:
		w.inLane = true
	case <-time.After(maxLaneWait):
	case <-w.Done():
	}
	w.sliceEnd = time.Since(w.started) + timeSlice
}

func (w *watch) leaveLane() {
	if w.inLane {
		<-w.conn.db.engine.slowLanes
		w.inLane = false
	}
}
