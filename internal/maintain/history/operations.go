package history

import (
	"cmp"
	"context"
	"time"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/archive"
)

// Operations lists the newest that the retained history has, even of a deleted object. It does not wake the object.
func (s *Service) Operations(ctx context.Context, name string, limit int) (found client.Operations, err error) {
	err = s.lookAt(ctx, name, s.Archive.Manifest, func(ctx context.Context, t timeline) (err error) {
		found, err = t.operations(ctx, limit)
		return err
	})
	return found, err
}

func (t timeline) operations(ctx context.Context, limit int) (client.Operations, error) {
	found := client.Operations{Name: t.manifest.Name, Deleted: t.manifest.Deleted, Operations: []client.Operation{}}
	from, to, err := t.span(ctx)
	if err != nil {
		return found, err
	}
	if !to.Before(from) {
		found.Restorable = &client.TimeRange{From: from, To: to}
	}
	for step, err := range t.archive.Steps(ctx, t.manifest, t.floor, t.cutoff) {
		if err != nil {
			return found, t.explain(ctx, err)
		}
		if found.More = len(found.Operations) == limit; found.More {
			break
		}
		found.Operations = append(found.Operations, describeStep(step))
	}
	return found, nil
}

func describeStep(step archive.Step) client.Operation {
	o := client.Operation{Kind: cmp.Or(string(step.Cause), client.OperationReplace), Time: step.Time.UTC(), RestoredTo: step.RestoredTo, Parent: step.Parent}
	if step.Undoable {
		o.UndoAt = justBefore(step.Time)
	}
	return o
}

// justBefore is the last instant before an operation took effect.
func justBefore(published time.Time) time.Time { return published.Add(-time.Microsecond).UTC() }
