package engine

import (
	"context"
	"sync"
	"time"

	"github.com/coveydb/covey/internal/call"
)

// session keeps a stream's open transaction or TEMP objects between requests.
// The DB's lock guards it.
type session struct {
	holding  holding
	txn      transaction
	id       uint64
	sequence uint64
	// inUse is set while a request, or whoever ends the session, has the holding.
	inUse bool
	timer *time.Timer
	doing doing
}

// admission is a working call as its DB sees it: a way to stop it, and what it counts as.
type admission struct {
	db  *DB
	ctx callContext
	// session is the one that the call has in use.
	session *session
	// counted is set while the call's cursor counts as a stream.
	counted bool
	// id is random, or that of the session that the request names. It never changes.
	id uint64

	mu    sync.Mutex
	doing doing
}

func (a *admission) show(d doing) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.doing = d
}

func (a *admission) shown() doing {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.doing
}

func (db *DB) holdsLocked(stream *call.Stream) bool {
	return stream.GetNode() == db.engine.node && db.sessions[stream.GetSession()] != nil
}

func (db *DB) streamsFullLocked() bool {
	return len(db.sessions)+db.cursors >= db.engine.limits.Streams
}

func (e *Engine) whyExpired(stream *call.Stream) *call.Failure {
	if why := e.expiries.why(stream.GetSession()); why != nil {
		return call.Fail(why.GetCode(), "%s", why.GetMessage())
	}
	return call.Fail(call.CodeStreamExpired, "the stream has expired: its open transaction was rolled back, and its TEMP objects are gone")
}

// resume takes up the stream's session and moves out what that kept, or says why there is none.
func (a *admission) resume(ctx context.Context, stream *call.Stream, h *holding, txn *transaction) *call.Failure {
	db := a.db
	var s *session
	// A retry waits here for the request that it repeats, and then finds its key.
	db.await(ctx, func() bool {
		if !db.holdsLocked(stream) {
			return true
		}
		found := db.sessions[stream.GetSession()]
		if !found.inUse && found.sequence == stream.GetSequence() {
			s = found.takeLocked()
		}
		return s != nil || !found.inUse
	})
	switch {
	case s == nil && db.Holds(stream):
		return call.Fail(call.CodeStreamExpired, "the stream has moved on: this request repeats or skips another")
	case s == nil:
		return db.engine.whyExpired(stream)
	case stream.GetLost():
		// Its caller is about to be told that nothing was committed.
		db.endSession(s, nil)
		return db.engine.whyExpired(stream)
	}
	a.session = s
	*h, *txn, s.holding = s.holding, s.txn, holding{}
	return nil
}

func (s *session) takeLocked() *session {
	s.inUse = true
	s.timer.Stop()
	return s
}

// openSession names what the request will leave behind, unless it has a session already.
func (a *admission) openSession() error {
	if a.session != nil {
		return nil
	}
	db := a.db
	db.mu.Lock()
	defer db.mu.Unlock()
	if db.streamsFullLocked() {
		return db.engine.tooManyStreams()
	}
	a.session = &session{id: a.id, inUse: true}
	if db.sessions == nil {
		db.sessions = map[uint64]*session{}
	}
	db.sessions[a.session.id] = a.session
	db.engine.sessions.Add(1)
	return nil
}

// countCursor counts a cursor as a stream from when it first waits for its reader.
func (a *admission) countCursor(started bool) error {
	if a.counted || a.session != nil {
		return nil
	}
	db := a.db
	db.mu.Lock()
	defer db.mu.Unlock()
	if db.streamsFullLocked() && !started {
		return db.engine.tooManyStreams()
	}
	a.counted = true
	db.cursors++
	return nil
}

// suspend leaves a holding and its transaction in the session, for the next request.
func (a *admission) suspend(h holding, txn transaction) {
	db, s := a.db, a.session
	db.mu.Lock()
	defer db.mu.Unlock()
	if s.holding, s.txn = h, txn; db.phase.turnsAway(txn.open) || a.ctx.failure() != nil {
		return // still in use, so leave ends it
	}
	s.sequence++
	s.doing = doing{StateIdle, shownSQL(a.shown().sql), time.Now(), txn.begun, h.writing, call.Usage{}}
	s.inUse, a.session = false, nil
	sequence := s.sequence
	patience, why := h.patience(db.engine, txn.open)
	s.timer = time.AfterFunc(patience, func() { db.expire(s.id, sequence, why) })
}

// leave ends the call's work, and the session that it still has in use. It may be called twice.
func (a *admission) leave(cost call.Usage) {
	db := a.db
	if a.session != nil {
		db.endSession(a.session, nil)
		a.session = nil
	}
	db.mu.Lock()
	defer db.mu.Unlock()
	if a.counted {
		a.counted = false
		db.cursors--
	}
	db.usage = db.usage.Plus(cost)
	delete(db.working, a)
	db.changed.Broadcast()
}

// patience returns how long a stream may stay silent, and what it is told after that.
func (h *holding) patience(e *Engine, inTransaction bool) (time.Duration, func() *call.Failure) {
	code, what, idle, setting := call.CodeTransactionTimeout, "the transaction was rolled back", e.limits.StreamIdle, "LIMIT_STREAM_IDLE_SECS"
	switch {
	case h.writing:
		idle, setting = e.limits.TransactionIdle, "LIMIT_TRANSACTION_IDLE_SECS"
		if left := e.limits.TransactionTime - time.Since(h.writingSince); left < idle {
			return left, e.transactionTooLong
		}
	case !inTransaction:
		code, what = call.CodeStreamExpired, "the stream has expired"
	}
	return idle, func() *call.Failure { return e.refusal(code, "%s: it was idle for %v (%s)", what, idle, setting) }
}

// expire ends a session, unless a later request has taken it up.
func (db *DB) expire(id, sequence uint64, why func() *call.Failure) {
	db.mu.Lock()
	s := db.sessions[id]
	idle := s != nil && !s.inUse && s.sequence == sequence
	if idle {
		s.takeLocked()
	}
	db.mu.Unlock()
	if idle {
		db.endSession(s, why())
	}
}

// endSession rolls back a session that the caller has in use.
func (db *DB) endSession(s *session, why *call.Failure) {
	if why != nil {
		db.engine.expiries.add(s.id, why, time.Now())
	}
	s.holding.release()
	db.mu.Lock()
	defer db.mu.Unlock()
	delete(db.sessions, s.id)
	db.engine.sessions.Add(-1)
	db.changed.Broadcast()
}
