package object

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/clock"
)

const (
	// drainCompactTime is how long a drain waits for rotations, of the minute that a stopping node gives it.
	drainCompactTime = 30 * time.Second
	// lateGrace is for an object that has gone on serving until the drain's own grace was over.
	lateGrace = time.Second
	// quickCallTime is how long a seal keeps its slot while it waits for calls.
	quickCallTime = 10 * time.Millisecond
)

// drain is one run of Table.Drain. Its methods wait.
type drain struct {
	*Table
	// graceEnds is when the calls that were running at the start are ended, on all objects alike.
	graceEnds time.Duration
	slots     clock.Slots
	// started has a channel for each task, which closes at its end.
	started  []chan struct{}
	unsealed atomic.Int64
}

// Drain hands every object over, and stops the node from claiming more. An
// object that cannot be sealed is still safe: its next owner holds a vote.
func (t *Table) Drain(ctx context.Context) error {
	t.StopClaiming()
	d := &drain{Table: t, graceEnds: t.Clock.Now() + t.fullGrace(), slots: clock.NewSlots(maxSeals)}
	grace, cancel := t.Clock.WithTimeout(ctx, t.fullGrace())
	defer cancel()
	d.endReads(grace)
	telling, cancel := t.Clock.WithTimeout(ctx, placementTimeout)
	// Other nodes find out anyway when this one declines their calls.
	t.Failures.Note("announce the drain", "", t.Placement.SetDraining(telling, true))
	cancel()

	compacting, cancel := t.Clock.WithTimeout(ctx, drainCompactTime)
	defer cancel()
	// Those that rotate first go on serving meanwhile, and hold up no others.
	var rotating []*Residency
	for _, o := range slices.DeleteFunc(t.all(), func(o *Object) (waits bool) {
		o.handle(func() {
			if waits = o.residency != nil && o.residency.compact(); waits {
				rotating = append(rotating, o.residency)
			}
		})
		return waits
	}) {
		d.inTurn(func(makeWay func()) { d.seal(ctx, o, makeWay) })
	}
	for _, r := range rotating {
		d.inTurn(func(makeWay func()) {
			r.awaitRotation(compacting)
			d.seal(ctx, r.o, makeWay)
		})
	}
	for _, done := range d.started {
		_ = t.Clock.Wait(context.Background(), done)
	}
	tidying, cancel := t.Clock.WithTimeout(ctx, placementTimeout)
	defer cancel()
	t.Accountant.PostAll(tidying)
	t.packer.AwaitTidy(tidying)
	if count := d.unsealed.Load(); count > 0 {
		return call.Fail(call.CodeUnavailable, "%d objects could not be sealed; their next owners will hold a vote", count)
	}
	return nil
}

func (d *drain) start(work func()) {
	done := make(chan struct{})
	d.started = append(d.started, done)
	d.Clock.Go(func() {
		defer close(done)
		work()
	})
}

// inTurn starts work once a slot is free, which it has until it ends or makes way.
func (d *drain) inTurn(work func(makeWay func())) {
	_ = d.Clock.Wait(context.Background(), d.slots)
	d.start(func() {
		free := sync.OnceFunc(d.slots.Free)
		defer free()
		work(free)
	})
}

// seal makes way if it has slow calls or open transactions to wait for, so that all objects wait together.
func (d *drain) seal(ctx context.Context, o *Object, makeWay func()) {
	if at, _ := o.Peek(); at.Residency != nil {
		defer d.Clock.AfterFunc(quickCallTime, func() {
			if at.Residency.sql.Busy() {
				makeWay()
			}
		}).Stop()
	}
	if o.seal(ctx, max(d.graceEnds-d.Clock.Now(), min(lateGrace, d.fullGrace()))) != nil {
		d.unsealed.Add(1)
	}
}

// endReads starts to end what the node serves as a replica. It takes no new reads by now.
func (d *drain) endReads(grace context.Context) {
	for _, o := range d.all() {
		var readers []*reader
		o.handle(func() { readers = slices.Clone(o.readers) })
		for _, rd := range readers {
			d.start(func() {
				defer o.contain(nil)
				rd.sql.Drain(grace)
				o.handle(rd.book)
			})
		}
	}
}
