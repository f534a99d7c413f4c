package history

import (
	"context"
	"errors"
	"time"

	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/storage/wal"
)

var errOvertaken = errors.New("another restore, import or deletion came first")

// Restore takes an object, even a deleted one, back to its last commit at or
// before a time. It keeps its idempotency keys, and its whole history.
func (s *Service) Restore(ctx context.Context, name string, at time.Time) error {
	if at.IsZero() {
		return call.Fail(call.CodeBadRequest, "a restore needs a time")
	}
	return attend(ctx, "restore", name, func(ctx context.Context, name string) error {
		return retry(errOvertaken, func() error {
			return s.withMoment(ctx, name, at, func(m moment, op *archive.Operation) error { return s.restore(ctx, m, op) })
		})
	})
}

func (s *Service) restore(ctx context.Context, m moment, op *archive.Operation) error {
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
	if err := m.writeTo(ctx, s.Archive, past); err != nil {
		return err
	}
	keys := keyCarrier{s.Archive, m.manifest, present, past}
	if err := keys.start(ctx); err != nil {
		return err
	}
	// Most of what was written meanwhile is fetched before calls have to wait.
	newest, err := s.Archive.Manifest(ctx, m.manifest.Name)
	if err == nil {
		err = keys.follow(ctx, newest)
	}
	if err != nil {
		return err
	}
	return s.publishDraft(ctx, op, newest, past, true, func(sealed *archive.Manifest) error { return keys.follow(ctx, sealed) })
}

// keyCarrier adds the idempotency keys of the present database to those of a
// restored one, so that a retry of a write that was undone does not run again.
type keyCarrier struct {
	archive *archive.Archive
	// manifest is the one that present holds.
	manifest      *archive.Manifest
	present, past *draft
}

func (k *keyCarrier) start(ctx context.Context) error {
	m := k.manifest
	if m.Deleted {
		return nil
	}
	if err := wal.Restore(ctx, k.present, k.archive.Source(m.Name, m.Lineage, m.Image), nil); err != nil {
		return err
	}
	return copyAnswers(ctx, k.past, k.present)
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
	return copyAnswers(ctx, k.past, k.present)
}
