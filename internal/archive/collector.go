package archive

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/format"
	"github.com/coveydb/covey/internal/storage/wal"
)

const (
	// maxSlot bounds how long expired history waits for others to share its note.
	maxSlot = time.Hour
	// spillChanges leaves room for more names while those are being written out.
	spillChanges = maxChanges / 2
)

// Collector chooses which objects one node examines, so that the cost follows what changed and
// not what is stored. An object that may ever have garbage is among a running node's changes,
// or in a note, or a marker calls for a full listing; it enters the next before it leaves the last.
// None of this decides what is deleted, so a mistake here only leaves garbage for longer.
//
// Tend may run beside Collect. Close runs alone.
type Collector struct {
	archive *Archive
	runs    Runs
	slot    time.Duration

	// marker is this run's key, once the bucket has it.
	marker string
	// confessed counts the dropped names that a marker has answered for.
	confessed uint64
}

// Collector returns the node's one collector, which is to Collect at each interval.
func (a *Archive) Collector(runs Runs, interval time.Duration) *Collector {
	return &Collector{archive: a, runs: runs, slot: min(interval, maxSlot)}
}

// takesNotes is false while the cluster may have nodes that write none.
func (c *Collector) takesNotes() bool { return c.archive.level.Level() >= format.Packed }

// Collect examines the objects that this node has changed. The responsible node
// also examines those that are due, or all if some may be unaccounted for.
func (c *Collector) Collect(ctx context.Context, cutoff time.Time, responsible bool) (Collected, error) {
	if !c.takesNotes() {
		if !responsible {
			return Collected{}, nil
		}
		return c.archive.Collect(ctx, cutoff)
	}
	r := &round{Collector: c, sweep: &sweep{archive: c.archive, cutoff: cutoff}}
	var err error
	if responsible {
		err = r.examineForCluster(ctx)
	}
	// Last, so that what this files for the next run is not taken up by this one.
	changedErr := c.archive.changes.handTo(func(names []string) error { return r.examine(ctx, names) })
	return r.sweep.result(errors.Join(err, changedErr))
}

// Tend keeps this run's marker in the bucket, and its changes within their bound. It seldom makes a request.
func (c *Collector) Tend(ctx context.Context) error {
	if !c.takesNotes() {
		return nil
	}
	if err := c.mark(ctx); err != nil {
		return err
	}
	if held, _ := c.archive.changes.count(); held >= spillChanges {
		if err := c.spill(ctx); err != nil {
			return err
		}
	}
	return c.confess(ctx)
}

// Close writes the changes out, and then withdraws the marker.
func (c *Collector) Close(ctx context.Context) error {
	if !c.takesNotes() {
		return nil
	}
	if err := errors.Join(c.spill(ctx), c.confess(ctx)); err != nil || c.marker == "" {
		return err
	}
	return c.archive.bucket.Delete(ctx, c.marker)
}

func (c *Collector) mark(ctx context.Context) error {
	old, own := c.marker, runMarker+c.runs.Own()
	if old == own {
		return nil
	}
	if err := c.archive.putMarker(ctx, own); err != nil {
		return err
	}
	if c.marker = own; old == "" {
		return nil
	}
	return c.archive.bucket.Delete(ctx, old)
}

func (c *Collector) spill(ctx context.Context) error {
	return c.archive.changes.handTo(func(names []string) error { return c.archive.putNotes(ctx, nextRun, names) })
}

// confess calls for a full listing if names were dropped.
func (c *Collector) confess(ctx context.Context) error {
	_, dropped := c.archive.changes.count()
	if dropped == c.confessed {
		return nil
	}
	err := c.archive.putMarker(ctx, newLostMarker())
	if err == nil {
		c.confessed = dropped
	}
	return err
}

// round is one Collect. An object that fails is filed for the next, and does not fail a step of this one.
type round struct {
	*Collector
	sweep *sweep
}

func (r *round) examineForCluster(ctx context.Context) error {
	found, err := r.archive.listMarkers(ctx)
	if err != nil {
		return err
	}
	due, err := r.archive.dueNotes(ctx, r.sweep.cutoff)
	if err != nil {
		return err
	}
	ended, err := found.ended(ctx, r.runs)
	if err != nil {
		// The markers will still be there when the placement store is back.
		r.sweep.report(err)
	}
	damaged, err := r.examineNotes(ctx, due)
	causes := slices.Concat(ended, found.lost, damaged)
	if err != nil || len(causes) == 0 && found.listedLately() {
		return err
	}
	listed := listedMarker + stamp(time.Now())
	if err := r.filing(ctx, func() error { return r.sweep.examineUnder(ctx, dataPrefix) }); err != nil {
		return err
	}
	if err := r.archive.putMarker(ctx, listed); err != nil {
		return err
	}
	earlier := slices.DeleteFunc(found.listed, func(key string) bool { return key == listed })
	return r.delete(ctx, append(causes, earlier...))
}

// examineNotes deletes each note once its objects are filed anew, and returns those that are damaged.
func (r *round) examineNotes(ctx context.Context, keys []string) (damaged []string, err error) {
	for len(keys) > 0 && err == nil {
		var read []string
		names := map[string]bool{}
		for ; len(keys) > 0 && len(names) < maxHeldNames && ctx.Err() == nil; keys = keys[1:] {
			switch some, err := r.archive.readNote(ctx, keys[0]); {
			case err == nil:
				read = append(read, keys[0])
				for _, name := range some {
					names[name] = true
				}
			case errors.Is(err, bucket.ErrNotFound):
				// Another node took itself to be responsible too.
			case errors.Is(err, wal.ErrDamaged):
				damaged = append(damaged, keys[0])
				r.sweep.report(err)
			default:
				r.sweep.report(err)
			}
		}
		if err = r.examine(ctx, slices.Sorted(maps.Keys(names))); err == nil {
			err = r.delete(ctx, read)
		}
	}
	return damaged, err
}

func (r *round) examine(ctx context.Context, names []string) error {
	return r.filing(ctx, func() error { return r.sweep.examineEach(ctx, names) })
}

// filing runs an examination, and files notes for the objects that will need another.
func (r *round) filing(ctx context.Context, examine func() error) error {
	g := r.archive.newAgenda(r.slot)
	r.sweep.revisit = func(name string, until time.Time) { g.add(ctx, name, until) }
	if err := examine(); err != nil {
		return err
	}
	return g.file(ctx)
}

func (r *round) delete(ctx context.Context, keys []string) error {
	if len(keys) == 0 {
		return nil
	}
	return r.archive.bucket.Delete(ctx, keys...)
}
