package bulk

import (
	"context"
	"os"
	"path/filepath"
	"time"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/maintain/history"
)

const (
	parallelDeletions = 8
	// parallelCopies is for work on whole databases, each of which needs room on the disk.
	parallelCopies = 4
)

// Deletion has remove delete each object. A purge also takes in deleted ones that still have a history.
func Deletion(a *archive.Archive, purge bool, remove func(ctx context.Context, name string) error) Task {
	return Task{
		parallel: parallelDeletions, withDeleted: purge,
		examine: func(ctx context.Context, name string) (finding, error) {
			switch m, err := a.Manifest(ctx, name); {
			case err != nil:
				return wanted, call.Fail(call.CodeUnavailable, "the manifest of %s cannot be read: %v", name, err)
			case history.Deletable(m, purge):
				return wanted, nil
			}
			return absent, nil
		},
		do: func(ctx context.Context, name string) (client.Outcome, error) {
			outcome := client.Outcome{State: client.StateDone}
			if !purge {
				outcome.UndoAt = time.Now().UTC()
			}
			err := remove(ctx, name)
			if call.HasCode(err, call.CodeNotFound) {
				return skipped(client.ReasonAbsent), nil
			}
			return outcome, err
		},
	}
}

// Restore has restore take back each object that was there at a time, deleted since or not, unless that is done already.
func Restore(h *history.Service, at time.Time, restore func(ctx context.Context, name string) (history.Restored, error)) Task {
	return Task{
		parallel: parallelCopies, withDeleted: true,
		examine: func(ctx context.Context, name string) (finding, error) {
			standing, err := h.StandingAt(ctx, name, at)
			if standing.Restored {
				return restored, nil
			}
			return presence(standing), err
		},
		do: func(ctx context.Context, name string) (client.Outcome, error) {
			return restoreOutcome(restore(ctx, name))
		},
	}
}

func restoreOutcome(done history.Restored, err error) (client.Outcome, error) {
	if done.Repeated {
		return skipped(client.ReasonRestored), nil
	}
	return client.Outcome{State: client.StateDone, UndoAt: done.UndoAt, WasDeleted: done.WasDeleted, Warning: done.Warning}, err
}

// Undeletion has undelete bring back each object that has been deleted since a time. It touches none that is there.
func Undeletion(h *history.Service, since time.Time, undelete func(context.Context, *archive.Manifest) (history.Restored, error)) Task {
	return Task{
		parallel: parallelCopies, withDeleted: true,
		examine: func(ctx context.Context, name string) (finding, error) {
			_, found, err := deletedSince(ctx, h, name, since)
			return found, err
		},
		do: func(ctx context.Context, name string) (client.Outcome, error) {
			for {
				deleted, found, err := deletedSince(ctx, h, name, since)
				if err != nil || found != wanted {
					return found.skipped(), err
				}
				if done, err := undelete(ctx, deleted); !done.Repeated {
					return restoreOutcome(done, err)
				}
			}
		},
	}
}

// deletedSince finds out whether a name's newest manifest shows a deletion that is to be undone.
func deletedSince(ctx context.Context, h *history.Service, name string, since time.Time) (*archive.Manifest, finding, error) {
	m, err := h.Archive.Manifest(ctx, name)
	switch {
	case err != nil:
		return nil, wanted, call.Fail(call.CodeUnavailable, "the manifest of %s cannot be read: %v", name, err)
	case m.Exists() && m.LastDeletion != 0 && m.Created().After(since) && m.Card.RestoredTo.IsZero():
		return m, reused, nil
	case !m.Deleted || len(m.Earlier) == 0 || m.Image.Since.Before(since):
		return m, absent, nil
	case m.Created().After(since):
		// A resumed delete also takes an object that a call has made in place of the one that the first run took.
		if standing, err := h.StandingAt(ctx, name, since); err != nil || standing.Existed {
			return m, reused, err
		}
	}
	return m, wanted, nil
}

// Export has export write to a file each object that was there at a time, or is there if that is zero, and adds that to a tar.
func Export(h *history.Service, at time.Time, files *Tar, export func(ctx context.Context, name, path string) error) Task {
	return Task{
		parallel: parallelCopies, withDeleted: !at.IsZero(),
		examine: func(ctx context.Context, name string) (finding, error) {
			standing, err := h.StandingAt(ctx, name, at)
			return presence(standing), err
		},
		do: func(ctx context.Context, name string) (client.Outcome, error) {
			dir, err := os.MkdirTemp(h.TempDir, "export-")
			if err != nil {
				return client.Outcome{}, err
			}
			defer os.RemoveAll(dir)
			path := filepath.Join(dir, "database")
			if err = export(ctx, name, path); err == nil {
				err = files.add(name, path)
			}
			return client.Outcome{State: client.StateDone}, err
		},
	}
}

func presence(s history.Standing) finding {
	switch {
	case s.Existed:
		return wanted
	case s.Exists:
		return newer
	}
	return absent
}
