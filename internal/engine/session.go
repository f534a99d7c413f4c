package engine

import (
	"crypto/rand"
	"encoding/binary"
	"time"

	"github.com/coveydb/covey/internal/call"
)

// session keeps a stream's open transaction or TEMP objects between requests.
// The DB's lock guards it.
type session struct {
	holding
	id       uint64
	sequence uint64
	// inUse is set while a request, or whoever ends the session, has the holding.
	inUse bool
	timer *time.Timer
}

func namesSession(stream *call.Stream) bool { return stream.GetNode() != "" || stream.GetLost() }

func (db *DB) holdsLocked(stream *call.Stream) bool {
	return stream.GetNode() == db.engine.node && db.sessions[stream.GetSession()] != nil
}

func (db *DB) streamsFullLocked() bool {
	return len(db.sessions)+db.cursors >= db.engine.limits.Streams
}

func (e *Engine) whyExpired(stream *call.Stream) *call.Failure {
	if why, ok := e.expiries.Peek(stream.GetSession()); ok {
		return call.Fail(why.GetCode(), "%s", why.GetMessage())
	}
	return call.Fail(call.CodeStreamExpired, "the stream has expired: its open transaction was rolled back, and its TEMP objects are gone")
}

// resume takes up the stream's session, or says why there is none.
func (r *run) resume() *call.Failure {
	db, stream := r.db, r.request.GetStream()
	var s *session
	// A retry waits here for the request that it repeats, and then finds its key.
	db.await(r.ctx, func() bool {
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
	r.session, r.resumed = s, true
	r.holding, s.holding = s.holding, holding{}
	return nil
}

func (s *session) takeLocked() *session {
	s.inUse = true
	s.timer.Stop()
	return s
}

// openSession names what the request will leave behind.
func (r *run) openSession() error {
	db := r.db
	db.mu.Lock()
	defer db.mu.Unlock()
	if db.streamsFullLocked() {
		return db.engine.tooManyStreams()
	}
	var id [8]byte
	rand.Read(id[:])
	r.session = &session{id: binary.LittleEndian.Uint64(id[:]), inUse: true}
	if db.sessions == nil {
		db.sessions = map[uint64]*session{}
	}
	db.sessions[r.session.id] = r.session
	db.engine.sessions.Add(1)
	return nil
}

// suspend leaves what the request holds in its session.
func (r *run) suspend() {
	db, s := r.db, r.session
	r.leaveReading()
	if !r.writing && !r.pinned() {
		r.dropView() // the next request must see what is acknowledged by then
	}
	db.mu.Lock()
	s.holding, r.holding = r.holding, holding{}
	if db.phase.turnsAway(s.txn.open) {
		db.mu.Unlock()
		db.endSession(s, nil)
		return
	}
	defer db.mu.Unlock()
	s.sequence++
	s.inUse = false
	sequence := s.sequence
	patience, why := s.patience(db.engine)
	s.timer = time.AfterFunc(patience, func() { db.expire(s, sequence, why) })
}

// patience returns how long a stream may stay silent, and what it is told after that.
func (h *holding) patience(e *Engine) (time.Duration, func() *call.Failure) {
	code, what, idle, setting := call.CodeTransactionTimeout, "the transaction was rolled back", e.limits.StreamIdle, "LIMIT_STREAM_IDLE_SECS"
	switch {
	case h.writing:
		idle, setting = e.limits.TransactionIdle, "LIMIT_TRANSACTION_IDLE_SECS"
		if left := e.limits.TransactionTime - time.Since(h.writingSince); left < idle {
			return left, e.transactionTooLong
		}
	case !h.txn.open:
		code, what = call.CodeStreamExpired, "the stream has expired"
	}
	return idle, func() *call.Failure { return e.refusal(code, "%s: it was idle for %v (%s)", what, idle, setting) }
}

// expire ends a session, unless a later request has taken it up.
func (db *DB) expire(s *session, sequence uint64, why func() *call.Failure) {
	db.mu.Lock()
	idle := !s.inUse && s.sequence == sequence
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
		db.engine.expiries.Add(s.id, why)
	}
	s.release(db)
	db.mu.Lock()
	defer db.mu.Unlock()
	delete(db.sessions, s.id)
	db.engine.sessions.Add(-1)
	db.notifyLocked()
}
