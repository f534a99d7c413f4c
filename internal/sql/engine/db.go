package engine

import (
	"context"
	"maps"
	"sync"
	"sync/atomic"

	"github.com/coveydb/covey/internal/call"
)

// phase is how far a DB is on its way to being closed. It changes under the DB's lock.
type phase struct{ draining, closed atomic.Bool }

// turnsAway reports whether work must end. A drain spares what has started.
func (p *phase) turnsAway(started bool) bool { return p.closed.Load() || p.draining.Load() && !started }

// DB is one object during one residency, or one stretch as a replica.
type DB struct {
	engine  *Engine
	name    string
	opening uint64
	host    Host
	owner   WritableHost // nil on a replica

	writers                writerQueue
	readers                readSlots
	memoryBytes, tempBytes atomic.Int64
	pace                   pace
	idle                   []*conn // guarded by the pool
	keysStored             uint64  // guarded by the writer

	// calls counts working ones, and those that only wait for their ticket.
	calls atomic.Int64

	mu    sync.Mutex
	phase phase
	// working holds the calls that may have a connection, a view or the writer.
	working  map[*admission]struct{}
	sessions map[uint64]*session
	cursors  int
	usage    call.Usage
	// changed wakes those who wait for a call or a session to end.
	changed sync.Cond
}

// Call runs a request, as call.Caller describes. Its error is Rerouted only
// if nothing was committed or emitted, and the request can run anew elsewhere.
func (db *DB) Call(ctx context.Context, request *call.Request, emit call.Emit) (*call.Response, error) {
	if err := validate(request, emit != nil); err != nil {
		return nil, err
	}
	r := newRun(ctx, db, request, emit)
	defer r.admission.ctx.cancel()
	if err := db.admit(r); err != nil {
		return nil, err
	}
	defer func() {
		if db.calls.Add(-1) == 0 {
			db.wake()
		}
	}()
	r.work()
	return r.answer(ctx)
}

func (db *DB) admit(r *run) error {
	db.mu.Lock()
	defer db.mu.Unlock()
	switch stream := r.request.GetStream(); {
	case db.holdsLocked(stream):
	case stream.NamesSession() && !r.key.given():
		return db.engine.whyExpired(stream)
	case db.phase.turnsAway(false):
		return db.closing()
	case db.owner == nil && stream.NamesSession():
		return NoSession{}
	case db.owner == nil && !r.plan.onlyReads:
		return NeedsWriter{}
	case r.plan.holdsState && db.streamsFullLocked():
		return db.engine.tooManyStreams()
	}
	if db.working == nil {
		db.working = map[*admission]struct{}{}
	}
	db.working[&r.admission] = struct{}{}
	db.calls.Add(1)
	return nil
}

// Holds reports whether the stream's session lives here.
func (db *DB) Holds(stream *call.Stream) bool {
	db.mu.Lock()
	defer db.mu.Unlock()
	return db.holdsLocked(stream)
}

// Busy reports whether a call is running or a session is open.
func (db *DB) Busy() bool {
	db.mu.Lock()
	defer db.mu.Unlock()
	return db.busyLocked()
}

func (db *DB) busyLocked() bool { return db.calls.Load() > 0 || len(db.sessions) > 0 }

// UnderWay returns a test of whether any call or transaction that is under way now has yet to end.
func (db *DB) UnderWay() (still func() bool) {
	db.mu.Lock()
	defer db.mu.Unlock()
	calls, sessions := maps.Clone(db.working), maps.Clone(db.sessions)
	return func() bool {
		db.mu.Lock()
		defer db.mu.Unlock()
		maps.DeleteFunc(calls, func(a *admission, _ struct{}) bool { _, working := db.working[a]; return !working })
		maps.DeleteFunc(sessions, func(id uint64, s *session) bool { return db.sessions[id] != s || !s.inUse && !s.txn.open })
		return len(calls)+len(sessions) > 0
	}
}

// Drain sends new calls, and queued writers that have not started, elsewhere.
// Running calls and open transactions go on until ctx ends, and are then rolled
// back. When it returns, the DB is closed.
func (db *DB) Drain(ctx context.Context) {
	db.turnAway(&db.phase.draining)
	db.await(ctx, func() bool { return !db.busyLocked() })
	db.Close()
}

// Close interrupts and rolls back everything, and returns once every view is
// released. Calls that only wait for a ticket go on waiting. Close waits for
// calls into the Host, so the Host must not call it from within one.
func (db *DB) Close() {
	db.turnAway(&db.phase.closed)
	db.await(context.Background(), func() bool { return len(db.working)+len(db.sessions) == 0 })
	db.engine.pool.closeIdle(db)
	db.engine.forget(db)
}

// turnAway sets a flag of the phase, and ends the calls and idle sessions that must then end.
func (db *DB) turnAway(flag *atomic.Bool) {
	var ending []*session
	db.mu.Lock()
	flag.Store(true)
	// The queue goes first, so that no cancelled call passes the writer on.
	db.writers.dismiss(func(w *waiter) bool { return db.phase.turnsAway(w.started) })
	if db.phase.closed.Load() {
		for a := range db.working {
			a.ctx.cancel()
		}
	}
	for _, s := range db.sessions {
		if !s.inUse && db.phase.turnsAway(s.txn.open) {
			ending = append(ending, s.takeLocked())
		}
	}
	db.mu.Unlock()
	for _, s := range ending {
		db.endSession(s, nil)
	}
}

// await waits until done, which it calls with the lock held.
func (db *DB) await(ctx context.Context, done func() bool) {
	db.mu.Lock()
	defer db.mu.Unlock()
	for !done() && ctx.Err() == nil {
		stop := context.AfterFunc(ctx, db.wake)
		db.changed.Wait()
		stop()
	}
}

// wake takes the lock, so that it cannot fall between a waiter's look and its wait.
func (db *DB) wake() {
	db.mu.Lock()
	defer db.mu.Unlock()
	db.changed.Broadcast()
}
