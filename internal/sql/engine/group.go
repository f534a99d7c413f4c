package engine

import (
	"context"
	"errors"
	"maps"
	"runtime"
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

// sharing is all that a call knows of the group whose holding it has borrowed.
type sharing uint8

const (
	sharesNothing sharing = iota
	sharesAsLeader
	sharesWithSavepoint
	sharesWithoutSavepoint
)

// follows reports whether other calls have run before this one in its transaction.
func (s sharing) follows() bool { return s > sharesAsLeader }

// group runs queued calls in one SQLite transaction, on the goroutine of the
// first, its leader. Nothing has left before it commits, so when a call does not
// fit, the group rolls back and runs those before it again.
type group struct {
	holder   holder
	outcome  outcome
	settings map[string]string // the same for every member
	members  []*run
	// closed is set once no more calls may join.
	closed  bool
	yielded bool
}

// runInGroup reports false if the call holds the writer, and is to run alone.
func runInGroup(r *run) bool {
	r.waiter.member = r
	t, err := r.db.writers.await(r.ctx, &r.waiter, false)
	if t == turnServed || err == nil && r.waiter.member != nil && r.db.calls.Load() > 1 && lead(r) {
		return true
	}
	if r.restart(); err != nil {
		_ = r.outcome.abort(err)
		return true
	}
	// Should it queue again, it has run in part, and a group would run that twice.
	r.holder.writer, r.waiter.member = &r.db.writers, nil
	return false
}

// lead runs a group. If it reports false, the leader still holds the writer and has not run.
func lead(leader *run) (served bool) {
	g := &group{settings: leader.request.GetStream().GetPragmas(), members: []*run{leader}}
	g.holder = holder{db: leader.db, ctx: leader.ctx, user: leader.admission.id, outcome: &g.outcome, holding: holding{writer: &leader.db.writers}}
	defer func() {
		if cause := recover(); cause != nil {
			g.holder.panicked(cause)
			served = true
		}
		if served {
			g.finish()
		} else {
			g.holder.writer = nil
			g.holder.release()
		}
	}()
	if g.holder.takeWriter() != nil {
		return true
	}
	for misfit := g.attempt(); misfit >= 0; misfit = g.attempt() {
		g.holder.undo()
		g.holder.endTransaction(true)
		if g.dismiss(misfit); misfit == 0 {
			return false
		}
	}
	return true
}

// attempt runs the members and commits. It returns the one that must go alone, or -1.
func (g *group) attempt() int {
	if g.holder.connect(g.settings, true) != nil {
		return 0 // alone, the leader meets the cause itself
	}
	started := time.Now()
	for i := 0; i < len(g.members) || g.recruit(started); i++ {
		if !g.runMember(g.members[i]) {
			return i
		}
	}
	if len(g.members) > 1 {
		// A commit may wait for a page, and the leader's leaving must not fail the others.
		g.holder.ctx = context.WithoutCancel(g.holder.ctx)
	}
	if g.holder.commit() != nil && g.outcome.fatal == nil {
		return len(g.members) / 2 // any of them may be the cause
	}
	return -1
}

func (g *group) recruit(started time.Time) bool {
	if g.closed || len(g.members) == maxGroupCalls || time.Since(started) > groupTime {
		return false
	}
	fits := func(m *run) bool { return maps.Equal(m.request.GetStream().GetPragmas(), g.settings) }
	next, empty := g.holder.writer.claim(fits)
	if empty && !g.yielded {
		// Other calls are about, and some may be one step from the queue. With
		// nothing else to run, this costs no time.
		g.yielded = true
		runtime.Gosched()
		next, _ = g.holder.writer.claim(fits)
	}
	if next != nil {
		g.members = append(g.members, next)
	}
	return next != nil
}

// runMember lends a member the connection and the view. It reports false if the member must go alone.
func (g *group) runMember(m *run) bool {
	c, sharing := g.holder.conn, g.sharingOf(m)
	if c.recorder != nil {
		c.recorder.EndTransaction()
	}
	if sharing == sharesWithSavepoint && c.exec("SAVEPOINT member") != nil {
		return false
	}
	m.restart()
	m.holder.sharing, m.holder.holding = sharing, holding{conn: c, view: g.holder.view, writing: true, writingSince: time.Now()}
	defer func() { m.holder.sharing, m.holder.holding = sharesNothing, holding{} }()
	m.perform()
	if m.outcome.aborted() || m.txn.strained || c.broken {
		return false
	}
	return sharing != sharesWithSavepoint || c.exec("RELEASE member") == nil
}

// sharingOf spares most members a savepoint, which costs a copy of each page that
// they write. A rollback undoes the leader alone, and a lone statement that turns
// out to need undoing is run again outside the group. FTS5 needs one to write what
// it has buffered, which would otherwise count among the next member's changes.
func (g *group) sharingOf(m *run) sharing {
	switch {
	case m == g.members[0]:
		return sharesAsLeader
	case m.plan.begins || g.holder.conn.mayUseFullText:
		return sharesWithSavepoint
	}
	return sharesWithoutSavepoint
}

// dismiss sends a member, and those after it, back to the queue.
func (g *group) dismiss(misfit int) {
	g.members[misfit].waiter.member = nil
	kept := max(misfit, 1)
	for _, m := range slices.Backward(g.members[kept:]) {
		g.holder.writer.requeue(m.ctx, &m.waiter)
	}
	g.members, g.closed = g.members[:kept], true
}

// finish gives up the writer, and wakes every member with the group's outcome.
func (g *group) finish() {
	g.outcome.observe()
	g.holder.release()
	if len(g.members) > 1 {
		g.holder.db.engine.grouped.Add(uint64(len(g.members)))
	}
	for i, m := range g.members {
		if m.outcome.adopt(&g.outcome); i > 0 {
			m.waiter.wake <- turnServed
		}
	}
}
