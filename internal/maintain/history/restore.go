package history

import (
	"context"
	"errors"
	"time"

	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/sql/method"
	"github.com/coveydb/covey/internal/storage/wal"
)

var errOvertaken = errors.New("another change to the object came first")

// Restored describes a restore.
type Restored struct {
	// UndoAt is the last instant before it took effect.
	UndoAt time.Time
	// WasDeleted is set if it brought the object back.
	WasDeleted bool
	// Repeated is set if RestoreOnce or Undelete found nothing to do.
	Repeated bool
	// Warning is from Arrived.
	Warning string
}

// Restore takes an object, even a deleted one, back to its last commit at or
// before a time. It keeps its idempotency keys, and its whole history.
func (s *Service) Restore(ctx context.Context, name string, at time.Time) error {
	_, err := s.RestoreWithWarning(ctx, name, at)
	return err
}

// RestoreWithWarning is Restore, and also describes it.
func (s *Service) RestoreWithWarning(ctx context.Context, name string, at time.Time) (Restored, error) {
	return s.restoreTo(ctx, name, at, func(*archive.Manifest) bool { return false })
}

// RestoreOnce leaves an object alone whose last operation was a restore to that
// very time, so that a repeated order does not undo what was written since.
func (s *Service) RestoreOnce(ctx context.Context, name string, at time.Time) (Restored, error) {
	return s.restoreTo(ctx, name, at, func(m *archive.Manifest) bool { return m.Card.RestoredTo.Equal(at) })
}

// Undelete brings an object back as it was just before the deletion that a manifest shows. It leaves it alone if anything has followed that.
func (s *Service) Undelete(ctx context.Context, deleted *archive.Manifest) (Restored, error) {
	return s.restoreTo(ctx, deleted.Name, justBefore(deleted.Image.Since), func(m *archive.Manifest) bool {
		return !m.Deleted || m.Epoch != deleted.Epoch
	})
}

func (s *Service) restoreTo(ctx context.Context, name string, at time.Time, needless func(*archive.Manifest) bool) (done Restored, err error) {
	if at.IsZero() {
		return done, call.Fail(call.CodeBadRequest, "a restore needs a time")
	}
	err = attend(ctx, "restore", name, func(ctx context.Context, name string) error {
		return retry(errOvertaken, func() error {
			return s.withMoment(ctx, name, s.Cluster.Flush, at, func(m moment, op *archive.Operation) error {
				if needless(m.manifest) {
					done = Restored{Repeated: true}
					return nil
				}
				err := s.restore(ctx, m, op, needless)
				done = Restored{UndoAt: justBefore(op.PublishedAt()), WasDeleted: m.manifest.Deleted}
				return err
			})
		})
	})
	if err != nil {
		return Restored{}, err
	}
	if !done.Repeated {
		done.Warning = s.arrive(ctx, name, true)
	}
	return done, nil
}

func (s *Service) restore(ctx context.Context, m moment, op *archive.Operation, needless func(*archive.Manifest) bool) error {
	past, err := newDraft(s.TempDir)
	if err != nil {
		return err
	}
	defer past.remove()
	present, err := newDraft(s.TempDir)
	if err != nil {
		return err
	}
	defer present.remove()
	if _, err := m.writeTo(ctx, s.Archive, past); err != nil {
		return err
	}
	keys := keyCarrier{s.Archive, m.manifest, present, past, m.fateOfAbsentCalls()}
	if err := keys.start(ctx); err != nil {
		return err
	}
	// Most of what was written meanwhile is fetched before calls have to wait.
	newest, err := s.Archive.Manifest(ctx, m.manifest.Name)
	if err == nil {
		err = keys.follow(ctx, newest)
	}
	if err == nil {
		_, err = upload(ctx, op, newest, past)
	}
	if err != nil {
		return err
	}
	return s.publishDraft(ctx, op, newest.Name, past, archive.Replacement{Restore: true, RestoredTo: m.at}, func(sealed *archive.Manifest) error {
		// A call that has created the name anew is no operation, so only this look shows it.
		if needless(sealed) {
			return errOvertaken
		}
		if err := keys.follow(ctx, sealed); err != nil {
			return err
		}
		return s.wakeForCalls(ctx, newest.Name, past)
	})
}

// keyCarrier adds the idempotency keys of the present database to those of a
// restored one, so that a retry of a write that was undone does not run again. It does likewise for calls between objects.
type keyCarrier struct {
	archive *archive.Archive
	// manifest is the one that present holds.
	manifest      *archive.Manifest
	present, past *draft
	absent        method.Fate
}

func (k *keyCarrier) start(ctx context.Context) error {
	m := k.manifest
	if err := wal.Restore(ctx, k.present, k.archive.Source(m.Name, m.Lineage, m.Image), nil); err != nil {
		return err
	}
	return k.carry(ctx)
}

func (k *keyCarrier) carry(ctx context.Context) error {
	return copyAnswers(ctx, k.past, k.present, func() error { return carryCalls(ctx, k.manifest.Name, k.past, k.present, k.absent) })
}

func (k *keyCarrier) follow(ctx context.Context, m *archive.Manifest) error {
	if m.Operation != k.manifest.Operation {
		return errOvertaken
	}
	if m.Lineage.Length == k.manifest.Lineage.Length {
		return nil
	}
	written, err := k.archive.Increment(ctx, k.manifest, m)
	if err != nil {
		return err
	}
	if err := wal.Restore(ctx, k.present, written, nil); err != nil {
		return err
	}
	k.manifest = m
	return k.carry(ctx)
}
