package object

import (
	"context"
	"slices"
	"time"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/clock"
	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/sql/engine"
)

// ticket is a wait for a release, or for a round of confirmation.
type ticket struct {
	clock clock.Clock
	// awaits is a WAL length or a round.
	awaits uint64
	// commits is set if the waiter's own transaction is at stake.
	commits bool
	issued  time.Duration
	done    chan struct{}
	err     error
}

func (t *ticket) Wait(ctx context.Context) error {
	if err := t.clock.Wait(ctx, t.done); err != nil {
		return err
	}
	return t.err
}

// finished is a ticket whose wait is over.
type finished struct{ err error }

func (s finished) Wait(context.Context) error { return s.err }

var (
	granted  engine.Ticket = finished{}
	notOwner engine.Ticket = finished{engine.NotOwner{}}
)

// both waits for two tickets.
type both [2]engine.Ticket

func (b both) Wait(ctx context.Context) error {
	if err := b[0].Wait(ctx); err != nil {
		return err
	}
	return b[1].Wait(ctx)
}

// queue holds tickets in the order of what they await, which is also their age.
type queue []*ticket

// finishWhile finishes tickets from the front with the outcome that each is given.
func (q *queue) finishWhile(due func(*ticket) bool, outcome func(*ticket) error) {
	n := 0
	for ; n < len(*q) && due((*q)[n]); n++ {
		t := (*q)[n]
		t.err = outcome(t)
		close(t.done)
	}
	*q = slices.Delete(*q, 0, n)
}

// tickets are the waits of one residency.
type tickets struct {
	o                *Object
	releases, rounds queue
}

// await returns a ticket in one of the two queues. Those who commit nothing share theirs.
func (ts *tickets) await(q *queue, awaits uint64, commits bool) *ticket {
	if n := len(*q); n > 0 && !commits {
		if last := (*q)[n-1]; last.awaits == awaits && !last.commits {
			return last
		}
	}
	t := &ticket{clock: ts.o.Clock, awaits: awaits, commits: commits, issued: ts.o.Clock.Now(), done: make(chan struct{})}
	*q = append(*q, t)
	return t
}

// release lets out every ticket that a quorum, or the bucket, now holds (F4).
func (ts *tickets) release(length uint64, byBucket bool) {
	metrics, now := &ts.o.Metrics, ts.o.Clock.Now()
	by := metrics.QuorumReleases
	if byBucket {
		by = metrics.BucketReleases
	}
	ts.releases.finishWhile(func(t *ticket) bool { return t.awaits <= length }, func(t *ticket) error {
		if t.commits {
			by.Inc()
			metrics.ReleaseSeconds.Observe((now - t.issued).Seconds())
		}
		return nil
	})
}

func (ts *tickets) confirm(round protocol.Round) {
	ts.rounds.finishWhile(func(t *ticket) bool { return t.awaits <= uint64(round) }, func(*ticket) error { return nil })
}

func (ts *tickets) nextExpiry() (at time.Duration, waiting bool) {
	gate := ts.o.Settings.AckGate
	for _, q := range [...]queue{ts.releases, ts.rounds} {
		if len(q) > 0 && (!waiting || q[0].issued+gate < at) {
			at, waiting = q[0].issued+gate, true
		}
	}
	return at, waiting
}

// expire fails the tickets that have waited for OBJECT_ACK_GATE_MS (F4).
func (ts *tickets) expire() {
	now, gate := ts.o.Clock.Now(), ts.o.Settings.AckGate
	for _, q := range []*queue{&ts.releases, &ts.rounds} {
		q.finishWhile(func(t *ticket) bool { return now >= t.issued+gate }, func(t *ticket) error {
			const cause = "neither a quorum nor the bucket answered for %s within OBJECT_ACK_GATE_MS (%s)"
			if t.commits {
				return call.Fail(call.CodeOutcomeUnknown, cause+"; the write may or may not have been kept", ts.o.name, gate)
			}
			return call.Fail(call.CodeUnavailable, cause, ts.o.name, gate)
		})
	}
}

// abandon fails every ticket as the residency ends: a commit's outcome is
// unknown, and a read can be run elsewhere (F7).
func (ts *tickets) abandon(reason string) {
	for _, q := range []*queue{&ts.releases, &ts.rounds} {
		q.finishWhile(func(*ticket) bool { return true }, func(t *ticket) error {
			if t.commits {
				return call.Fail(call.CodeOutcomeUnknown, "the owner of %s stopped before the write was confirmed, because %s; it may or may not have been kept", ts.o.name, reason)
			}
			return engine.NotOwner{}
		})
	}
}
