package history

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/storage/wal"
)

// Export writes an object as it was at a time, or as it is if that is zero, to
// a plain SQLite file with no idempotency keys. The file takes path's place
// only once it is whole. Writers are not held up.
func (s *Service) Export(ctx context.Context, name string, at time.Time, path string) error {
	return attend(ctx, "export", name, func(name string) error {
		d, err := s.snapshot(ctx, name, at, filepath.Dir(path))
		if err != nil {
			return err
		}
		defer d.remove()
		return os.Rename(d.file.Name(), path)
	})
}

// ExportFromBucket is Export with no cluster, and writes nothing to the bucket.
// It lacks what an object that is not sealed has yet to ship.
func ExportFromBucket(ctx context.Context, a *archive.Archive, name string, at time.Time, path string) error {
	return attend(ctx, "export", name, func(name string) error {
		return retry(archive.ErrExpired, func() error { return exportUnpinned(ctx, a, name, at, path) })
	})
}

func exportUnpinned(ctx context.Context, a *archive.Archive, name string, at time.Time, path string) error {
	m, err := a.Manifest(ctx, name)
	if err != nil {
		return err
	}
	t, err := readTimeline(ctx, a, m, time.Time{})
	// This is the way out of a damaged bucket, and it can do without the floor.
	if err != nil && !errors.Is(err, wal.ErrDamaged) {
		return err
	}
	found, err := t.moment(ctx, at)
	if err != nil {
		return err
	}
	d, err := found.plainFile(ctx, a, filepath.Dir(path))
	if err != nil {
		return t.explain(ctx, err)
	}
	defer d.remove()
	if err := d.file.Sync(); err != nil {
		return err
	}
	return os.Rename(d.file.Name(), path)
}

func (s *Service) snapshot(ctx context.Context, name string, at time.Time, dir string) (d *draft, err error) {
	err = s.withMoment(ctx, name, at, func(m moment, _ *archive.Operation) (err error) {
		d, err = m.plainFile(ctx, s.Archive, dir)
		return err
	})
	return d, err
}

// plainFile returns the database in a new draft, with nothing but what its tables hold.
func (m moment) plainFile(ctx context.Context, a *archive.Archive, dir string) (*draft, error) {
	spare, err := newDraft(dir)
	if err != nil {
		return nil, err
	}
	defer spare.remove()
	d, err := newDraft(dir)
	if err != nil {
		return nil, err
	}
	if err = m.writeTo(ctx, a, d); err == nil {
		err = scrub(ctx, d, spare)
	}
	if err != nil {
		d.remove()
		return nil, err
	}
	return d, nil
}
