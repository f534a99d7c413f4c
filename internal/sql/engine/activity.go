package engine

import (
	"strings"
	"time"

	"github.com/coveydb/covey/internal/call"
)

// maxShownSQLBytes bounds the text that an operator is shown of one statement.
const maxShownSQLBytes = 2 * kibibyte

// State says what a call or a stream is doing.
type State string

// The states.
const (
	StateRunning State = "running"
	// StateWaiting is a call between statements: it waits for the writer, a read slot or its reader.
	StateWaiting State = "waiting"
	// StateIdle is a stream between requests, with an open transaction or TEMP objects.
	StateIdle State = "idle"
)

// Activity is a call that is under way, or a stream that holds something between calls.
type Activity struct {
	// ID is for Cancel. All of one transaction's requests after the first have the same.
	ID     uint64
	Object string
	State  State
	// SQL is the start of the statement that is running, is next, or was the last. It has no arguments.
	SQL string
	// Age is the time in this state, and TransactionAge that since the transaction began, or zero.
	Age, TransactionAge time.Duration
	HoldsWriter         bool
	OnReplica           bool
}

// doing is what a call or a session shows of itself.
type doing struct {
	state        State
	sql          string
	since, begun time.Time
	holdsWriter  bool
	// used is what the call's earlier statements have cost.
	used call.Usage
}

func (d doing) activity(db *DB, id uint64) Activity {
	a := Activity{ID: id, Object: db.name, State: d.state, SQL: shownSQL(d.sql), Age: time.Since(d.since), HoldsWriter: d.holdsWriter, OnReplica: db.owner == nil}
	if !d.begun.IsZero() {
		a.TransactionAge = time.Since(d.begun)
	}
	return a
}

func shownSQL(text string) string {
	return strings.Clone(strings.ToValidUTF8(text[:min(len(text), maxShownSQLBytes)], "\ufffd"))
}

func firstSQL(request *call.Request) string {
	if len(request.GetOps()) == 0 {
		return ""
	}
	op := request.GetOps()[0]
	if steps := op.GetSteps(); len(steps) > 0 {
		return asString(steps[0].GetStatement().GetSql())
	}
	return asString(op.GetStatement().GetSql())
}

// Activities lists what is under way on one object, or on all if the name is empty.
func (e *Engine) Activities(object string) (all []Activity) {
	for _, db := range e.open() {
		if object == "" || db.name == object {
			all = db.appendActivities(all)
		}
	}
	return all
}

func (db *DB) appendActivities(all []Activity) []Activity {
	db.mu.Lock()
	defer db.mu.Unlock()
	for a := range db.working {
		all = append(all, a.shown().activity(db, a.id))
	}
	for _, s := range db.sessions {
		if !s.inUse {
			all = append(all, s.doing.activity(db, s.id))
		}
	}
	return all
}

// Cancel ends an activity, and rolls back its transaction. It reports whether it found one.
func (e *Engine) Cancel(id uint64) bool {
	why := call.Fail(call.CodeCancelled, "an operator ended the call, by a cancel or a block, and rolled back any open transaction")
	for _, db := range e.open() {
		if db.end(id, why) {
			return true
		}
	}
	return false
}

// end ends the call or the session that has an id.
func (db *DB) end(id uint64, why *call.Failure) (found bool) {
	db.mu.Lock()
	for a := range db.working {
		if a.id == id {
			found = true
			a.ctx.fail(why)
		}
	}
	s := db.sessions[id]
	idle := s != nil && !s.inUse
	if idle {
		s.takeLocked()
	}
	db.mu.Unlock()
	if idle && why.GetCode() == call.CodeUnavailable {
		why = streamLost(why.GetMessage()) // sending its next request again would not help
	}
	if idle {
		db.endSession(s, why)
	}
	return found || idle
}

// Load is what one DB has done since it was opened, and is doing.
type Load struct {
	Object string
	// Opening differs for each DB of a node, so that two readings can be compared.
	Opening uint64
	// Usage includes the pages and the time so far of calls that are under way.
	Usage       call.Usage
	Calls       int
	Sessions    int
	MemoryBytes int64
}

// Loads describes every open DB. An object may have several, as replica and as owner.
func (e *Engine) Loads() (all []Load) {
	for _, db := range e.open() {
		all = append(all, db.load())
	}
	return all
}

func (db *DB) load() Load {
	db.mu.Lock()
	defer db.mu.Unlock()
	load := Load{Object: db.name, Opening: db.opening, Usage: db.usage, Calls: int(db.calls.Load()), Sessions: len(db.sessions), MemoryBytes: db.memoryBytes.Load()}
	for a := range db.working {
		d := a.shown()
		if load.Usage = load.Usage.Plus(d.used); d.state == StateRunning {
			load.Usage.Run += time.Since(d.since)
		}
	}
	return load
}
