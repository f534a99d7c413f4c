package object

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/clock"
)

// drainCompactTime is how long a drain waits for rotations, of the minute that a stopping node gives it.
const drainCompactTime = 30 * time.Second

// Drain hands every object over, and stops the node from claiming more. An
// object that cannot be sealed is still safe: its next owner holds a vote.
func (t *Table) Drain(ctx context.Context) error {
	t.StopClaiming()
	telling, cancel := t.Clock.WithTimeout(ctx, placementTimeout)
	// Other nodes find out anyway when this one declines their calls.
	t.Failures.Note("announce the drain", "", t.Placement.SetDraining(telling, true))
	cancel()

	compacting, cancel := t.Clock.WithTimeout(ctx, drainCompactTime)
	defer cancel()
	var unsealed atomic.Int64
	seal := func(o *Object) {
		if o.Seal(ctx) != nil {
			unsealed.Add(1)
		}
	}
	// Those that rotate first go on serving meanwhile, and hold up no others.
	var rotating []*Residency
	clock.Each(t.Clock, maxSeals, slices.DeleteFunc(t.all(), func(o *Object) (waits bool) {
		o.handle(func() {
			if waits = o.residency != nil && o.residency.compact(); waits {
				rotating = append(rotating, o.residency)
			}
		})
		return waits
	}), seal)
	clock.Each(t.Clock, maxSeals, rotating, func(r *Residency) {
		r.awaitRotation(compacting)
		seal(r.o)
	})
	tidying, cancel := t.Clock.WithTimeout(ctx, placementTimeout)
	defer cancel()
	t.packer.AwaitTidy(tidying)
	if count := unsealed.Load(); count > 0 {
		return call.Fail(call.CodeUnavailable, "%d objects could not be sealed; their next owners will hold a vote", count)
	}
	return nil
}
