package engine

import (
	"errors"
	"maps"
	"math"
	"runtime"
	"runtime/debug"
	"slices"
	"time"
)

const (
	maxGroupCalls = 256
	// A group takes no more calls after this long, since none is answered before the last has run.
	groupTime = 5 * time.Millisecond
	// A statement that keeps the calls before it waiting this long goes alone.
	memberTime = 25 * time.Millisecond
)

// errAlone ends a call's attempt in a group: others could tell that it was there.
var errAlone = errors.New("the call needs a transaction of its own")

// group runs queued calls in one SQLite transaction, on the goroutine of the
// first. Nothing has left before it commits, so when a call does not fit, the
// group rolls back and runs those before it again.
type group struct {
	// carrier holds the writer, the connection and the transaction.
	carrier run
	members []*run
	// open is set while more calls may join.
	open    bool
	yielded bool
	// saved is set if the member that is running has a savepoint.
	saved bool
}

// mayGroup is true of a request that is one transaction of plain reads and writes.
func (r *run) mayGroup() bool {
	return r.plan.writes == 1 && !r.plan.unusual && !r.plan.holdsState(r.request) &&
		r.db.owner != nil && !r.resumed && r.cursor == nil && !r.rolledBack &&
		r.writeRefusal() == nil && r.settings[deferForeignKeys] == ""
}

// runInGroup reports false if the call holds the writer, and is to run alone.
func (r *run) runInGroup() bool {
	r.waiter.member = r
	switch t, err := r.db.writers.await(r.ctx, &r.waiter, false); {
	case err != nil:
		r.restart()
		_ = r.abort(err)
		return true
	case t == turnServed:
		return true
	}
	if r.waiter.member != nil && r.db.calls.Load() > 1 && lead(r) {
		return true
	}
	r.restart()
	r.locked = true
	return false
}

// lead runs a group. If it reports false, the leader still holds the writer and has not run.
func lead(leader *run) (served bool) {
	g := &group{members: []*run{leader}, open: true}
	c := &g.carrier
	c.db, c.ctx, c.locked, c.keepsWriter = leader.db, leader.ctx, true, true
	c.settings = leader.request.GetStream().GetPragmas()
	defer func() {
		if cause := recover(); cause != nil {
			c.fatal, c.answerable, served = c.db.panicked(cause, debug.Stack()), false, true
			if c.conn != nil {
				c.conn.broken = true
			}
		}
		if served {
			g.finish()
		} else {
			c.locked = false
			c.release(c.db)
		}
	}()
	if c.takeWriter() != nil {
		return true
	}
	for {
		misfit := g.attempt()
		if misfit < 0 {
			return true
		}
		c.rollback()
		g.dismiss(misfit)
		if misfit == 0 {
			return false
		}
	}
}

// attempt runs the members and commits. It returns the one that must go alone, or -1.
func (g *group) attempt() int {
	c := &g.carrier
	c.txn.open = true
	if c.connect() != nil {
		c.fatal = nil // alone, the leader meets the cause itself
		return 0
	}
	started := time.Now()
	for i := 0; i < len(g.members) || g.recruit(started); i++ {
		if !g.runMember(g.members[i]) {
			return i
		}
	}
	if c.commitConn() != nil && c.fatal == nil {
		return len(g.members) / 2 // any of them may be the cause
	}
	return -1
}

func (g *group) recruit(started time.Time) bool {
	if !g.open || len(g.members) == maxGroupCalls || time.Since(started) > groupTime {
		return false
	}
	db := g.carrier.db
	next, empty := db.writers.claim(g.fits)
	if empty && !g.yielded {
		// Other calls are about, and some may be one step from the queue. With
		// nothing else to run, this costs no time.
		g.yielded = true
		runtime.Gosched()
		next, _ = db.writers.claim(g.fits)
	}
	if next != nil {
		g.members = append(g.members, next)
	}
	return next != nil
}

// fits reports whether a call can share the leader's connection.
func (g *group) fits(m *run) bool {
	return maps.Equal(m.request.GetStream().GetPragmas(), g.members[0].request.GetStream().GetPragmas())
}

func (g *group) runMember(m *run) bool {
	c := &g.carrier
	g.saved = g.needsSavepoint(m)
	if g.saved && c.conn.exec("SAVEPOINT member") != nil {
		return false
	}
	m.restart()
	m.group, m.holding = g, holding{conn: c.conn, view: c.view, writing: true, writingSince: time.Now()}
	defer func() { m.group, m.holding = nil, holding{} }()
	m.perform()
	if m.fatal != nil && !m.answerable || m.strained || c.conn.broken {
		return false
	}
	return !g.saved || c.conn.exec("RELEASE member") == nil
}

// needsSavepoint spares most members one, which costs a copy of each page that
// they write. A rollback undoes the first member alone, and a lone statement
// that turns out to need undoing is run again outside the group. FTS5 needs one
// to write what it has buffered, which would otherwise count among the next
// member's changes.
func (g *group) needsSavepoint(m *run) bool {
	return m != g.members[0] && (m.plan.begins || g.carrier.conn.mayUseFullText)
}

// undoMember is a member's own rollback. It reports false if that cannot spare the others.
func (g *group) undoMember(m *run) bool {
	c := g.carrier.conn
	if m != g.members[0] {
		return g.saved && c.exec("ROLLBACK TO member") == nil
	}
	g.carrier.undo()
	return !c.broken && c.exec("BEGIN") == nil
}

// patience bounds one statement of a member.
func (g *group) patience(m *run) time.Duration {
	if m == g.members[0] {
		return math.MaxInt64
	}
	return memberTime
}

// dismiss sends a member, and those after it, back to the queue.
func (g *group) dismiss(misfit int) {
	g.members[misfit].waiter.member = nil
	kept := max(misfit, 1)
	for _, m := range slices.Backward(g.members[kept:]) {
		g.carrier.db.writers.requeue(m.ctx, &m.waiter)
	}
	g.members, g.open = g.members[:kept], false
}

// finish gives every member the group's ticket, or its failure.
func (g *group) finish() {
	c := &g.carrier
	if c.fatal == nil || c.answerable {
		c.observe()
	}
	c.release(c.db)
	if len(g.members) > 1 {
		c.db.engine.grouped.Add(uint64(len(g.members)))
	}
	for i, m := range g.members {
		m.ticket, m.ticketIsHead, m.sawHead, m.committed = c.ticket, true, false, c.committed
		if c.fatal != nil {
			m.fatal, m.answerable = c.fatal, c.answerable
		}
		if i > 0 {
			m.waiter.wake <- turnServed
		}
	}
}
