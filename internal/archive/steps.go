package archive

import (
	"context"
	"iter"
	"time"

	"github.com/coveydb/covey/internal/protocol"
)

// Step is a point in the history at which an object came into being, was replaced whole, or was deleted.
type Step struct {
	Time time.Time
	// Cause is empty for a replacement at format level 1, which records none.
	Cause Cause
	// Undoable is set if the object existed just before, and that state is still kept.
	Undoable   bool
	RestoredTo time.Time
	Parent     string
}

// Steps yields, newest first, those that began an image which is not below the floor, and was still the object's
// state after the cutoff. Each costs one read, and a seek among the rotations that followed it. An error is the last.
func (a *Archive) Steps(ctx context.Context, m *Manifest, floor protocol.Generation, cutoff time.Time) iter.Seq2[Step, error] {
	return func(yield func(Step, error) bool) {
		for newer := m.Record(); ; {
			link, lowest := newer.LastReplaced, floor
			if link != nil {
				lowest = max(floor, link.Generation+1)
			}
			begun, err := a.seekFrom(ctx, newer, lowest, cutoff)
			kept := link != nil && link.Generation >= floor && link.Until.After(cutoff)
			if kept && err == nil {
				newer, err = a.ReadHistory(ctx, *link)
			}
			if err != nil {
				yield(Step{}, err)
				return
			}
			for _, step := range stepsTo(begun, kept && !newer.Deleted, kept && newer.Deleted, cutoff) {
				if !yield(step, nil) {
					return
				}
			}
			if !kept {
				return
			}
		}
	}
}

// stepsTo returns those that began a record, newest first. If it is not known what came before, both flags are false.
func stepsTo(r HistoryRecord, afterObject, afterDeletion bool, cutoff time.Time) []Step {
	first := len(r.Earlier) == 0
	// Nothing is left of what a purge deleted, and a rotation is no step.
	if first && r.Deleted || !first && r.Earlier[0].Operation == 0 {
		return nil
	}
	step := Step{Time: r.Image.Since, Cause: r.Image.Cause, Undoable: afterObject, RestoredTo: r.Image.RestoredTo, Parent: r.Image.Parent}
	switch {
	case r.Deleted:
		step.Cause = CauseDelete
	case step.Cause == CauseDelete || !first && r.Image.Since.After(r.Earlier[0].Until):
		// A call has created the name anew, which takes over the deletion's image and only moves its time.
		created := Step{Time: r.Image.Since, Cause: CauseCreate}
		if first || !r.Image.Since.After(cutoff) {
			return []Step{created}
		}
		return []Step{created, {Time: r.Earlier[0].Until, Cause: CauseDelete, Undoable: afterObject}}
	case step.Cause == "" && (first || afterDeletion):
		step.Cause = CauseCreate
	}
	return []Step{step}
}
