package owner

import (
	"context"
	"slices"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/engine"
	"github.com/coveydb/covey/internal/protocol"
)

// ticket is a wait for a release or for a round of confirmation.
type ticket struct {
	// awaits is a WAL length or a round.
	awaits uint64
	// commits is set if the waiter's own transaction is at stake.
	commits bool
	issued  protocol.Time
	done    chan struct{}
	err     error
}

func (t *ticket) Wait(ctx context.Context) error {
	select {
	case <-t.done:
		return t.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (t *ticket) finish(err error) {
	t.err = err
	close(t.done)
}

// settled is a ticket whose wait is over.
type settled struct{ err error }

func (s settled) Wait(context.Context) error { return s.err }

var (
	granted   engine.Ticket = settled{}
	elsewhere engine.Ticket = settled{engine.NotOwner{}}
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

func (q *queue) add(awaits uint64, commits bool, now protocol.Time) *ticket {
	if n := len(*q); n > 0 && !commits {
		if last := (*q)[n-1]; last.awaits == awaits && !last.commits {
			return last
		}
	}
	t := &ticket{awaits: awaits, commits: commits, issued: now, done: make(chan struct{})}
	*q = append(*q, t)
	return t
}

// finishWhile finishes tickets from the front with the outcome that each is given.
func (q *queue) finishWhile(due func(*ticket) bool, outcome func(*ticket) error) {
	n := 0
	for ; n < len(*q) && due((*q)[n]); n++ {
		(*q)[n].finish(outcome((*q)[n]))
	}
	*q = slices.Delete(*q, 0, n)
}

// tickets are the waits of one residency.
type tickets struct {
	releases, rounds queue
	gate             protocol.Time
}

func (ts *tickets) confirm(round protocol.Round) {
	ts.rounds.finishWhile(func(t *ticket) bool { return t.awaits <= uint64(round) }, func(*ticket) error { return nil })
}

func (ts *tickets) nextExpiry() (at protocol.Time, waiting bool) {
	for _, q := range [...]queue{ts.releases, ts.rounds} {
		if len(q) > 0 && (!waiting || q[0].issued+ts.gate < at) {
			at, waiting = q[0].issued+ts.gate, true
		}
	}
	return at, waiting
}

// abandon is F7: a commit's outcome is unknown, and a read can be run elsewhere.
func (ts *tickets) abandon(object, reason string) {
	for _, q := range []*queue{&ts.releases, &ts.rounds} {
		q.finishWhile(func(*ticket) bool { return true }, func(t *ticket) error {
			if t.commits {
				return call.Fail(call.CodeOutcomeUnknown, "the owner of %s stopped before the write was confirmed, because %s; it may or may not have been kept", object, reason)
			}
			return engine.NotOwner{}
		})
	}
}

func (r *Resident) released(watermark protocol.Position) {
	metrics, now := &r.role.Metrics, r.role.Now()
	by := metrics.QuorumReleases
	if !r.machine.Manifest().Position().Before(watermark) {
		by = metrics.BucketReleases
	}
	r.tickets.releases.finishWhile(func(t *ticket) bool { return t.awaits <= watermark.Length }, func(t *ticket) error {
		if t.commits {
			by.Inc()
			metrics.ReleaseSeconds.Observe((now - t.issued).Seconds())
		}
		return nil
	})
}

// expireTickets is the gate of F4.
func (r *Resident) expireTickets() {
	now, gate := r.role.Now(), r.tickets.gate
	for _, q := range []*queue{&r.tickets.releases, &r.tickets.rounds} {
		q.finishWhile(func(t *ticket) bool { return now >= t.issued+gate }, func(t *ticket) error {
			const cause = "neither a quorum nor the bucket answered for %s within OBJECT_ACK_GATE_MS (%s)"
			if t.commits {
				return call.Fail(call.CodeOutcomeUnknown, cause+"; the write may or may not have been kept", r.name, gate)
			}
			return call.Fail(call.CodeUnavailable, cause, r.name, gate)
		})
	}
}
