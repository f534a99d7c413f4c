package expiry

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/coveydb/covey/internal/archive/bucket"
)

const (
	// maxTimers bounds those that wait for their first look, and again those that wait for another. The rest are listed again.
	maxTimers = 10_000
	minPause  = time.Second
	maxPause  = 5 * time.Minute
)

type timer struct {
	marker
	due time.Time
	// pause is zero until the first look, and doubles with each that settles nothing.
	pause     time.Duration
	protected bool
}

func (t *timer) postpone(now time.Time) {
	t.pause = min(max(2*t.pause, minPause), maxPause)
	t.due = now.Add(t.pause)
}

// timers are the markers that one node watches. Only Run's goroutine uses them.
type timers struct {
	set map[marker]*timer
	// horizon, unless nil, is where the next listing goes on. The markers beyond it need no timer until then.
	horizon *horizon
	// overflow has the markers that a look has not settled, and that have no timer.
	overflow bucket.Overflow
	// earliest is at or before every timer's due time, and saves looking through them.
	earliest time.Time
}

type horizon struct {
	key string
	// time is at or before that of every marker beyond key.
	time time.Time
}

func (ts *timers) add(m marker, delay time.Duration) {
	if ts.set[m] == nil {
		ts.set[m] = &timer{marker: m, due: m.expires().Add(delay)}
		ts.earliest = time.Time{}
	}
}

// due returns up to limit timers. Those that have had no look come first, so that failing ones cannot starve them.
func (ts *timers) due(now time.Time, limit int, isProtected func(name string) bool) (due []*timer) {
	if now.Before(ts.earliest) {
		return nil
	}
	ts.earliest = now.Add(maxPause)
	for _, t := range ts.set {
		if !t.due.After(now) && t.protected && isProtected(t.name) {
			t.due = now.Add(minPause)
		}
		if !t.due.After(now) {
			due = append(due, t)
		}
		if t.due.Before(ts.earliest) {
			ts.earliest = t.due
		}
	}
	slices.SortFunc(due, func(a, b *timer) int { return cmp.Or(cmp.Compare(a.pause, b.pause), a.due.Compare(b.due)) })
	return due[:min(len(due), limit)]
}

// needsPage reports whether markers beyond the horizon may be due, and there is room for them.
func (ts *timers) needsPage(now time.Time) bool {
	return ts.horizon != nil && !ts.horizon.time.After(now) && ts.backlog(now) < pageSize
}

// needsOverflow is needsPage for the overflow, which gives way to all other markers.
func (ts *timers) needsOverflow(now time.Time) bool {
	at, pending := ts.overflow.Due()
	return pending && !at.After(now) && ts.backlog(now) < roundSize
}

// backlog counts the markers that have expired, and have had no look.
func (ts *timers) backlog(now time.Time) (count int) {
	for _, t := range ts.set {
		if t.pause == 0 && !t.expires().After(now) {
			count++
		}
	}
	return count
}

// shed leaves timers to a later listing, if there are too many: the latest that have had no look, and the oldest that have.
func (ts *timers) shed() {
	if len(ts.set) <= maxTimers {
		return
	}
	var waiting, looked []marker
	for m, t := range ts.set {
		if t.pause == 0 {
			waiting = append(waiting, m)
		} else {
			looked = append(looked, m)
		}
	}
	if len(looked) > maxTimers {
		slices.SortFunc(looked, byKey)
		for _, m := range looked[:len(looked)-maxTimers/2] {
			delete(ts.set, m)
			ts.overflow.Add(m.key())
		}
	}
	if len(waiting) <= maxTimers {
		return
	}
	slices.SortFunc(waiting, byKey)
	for _, m := range waiting[maxTimers/2:] {
		delete(ts.set, m)
	}
	if last := waiting[maxTimers/2-1]; ts.horizon == nil || last.key() < ts.horizon.key {
		ts.horizon = &horizon{last.key(), last.expires()}
	}
}

func byKey(a, b marker) int {
	return cmp.Or(cmp.Compare(a.micros, b.micros), strings.Compare(a.name, b.name))
}
