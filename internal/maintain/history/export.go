package history

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/archive/pack"
	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/storage/wal"
)

// Export writes an object as it was at a time, or as it is if that is zero, to
// a plain SQLite file with no idempotency keys. The file takes path's place
// only once it is whole. Writers are not held up.
func (s *Service) Export(ctx context.Context, name string, at time.Time, path string) error {
	_, err := s.ExportWithPosition(ctx, name, at, path)
	return err
}

// ExportWithPosition is Export, and also returns the position whose content the file has.
func (s *Service) ExportWithPosition(ctx context.Context, name string, at time.Time, path string) (position protocol.Position, err error) {
	err = attend(ctx, "export", name, func(ctx context.Context, name string) error {
		d, err := s.snapshot(ctx, name, at, filepath.Dir(path), anySQLite)
		if err != nil {
			return err
		}
		defer d.remove()
		position = d.position
		return os.Rename(d.file.Name(), path)
	})
	return position, err
}

// BucketExport is Export with no cluster, and writes nothing to the bucket.
type BucketExport struct {
	Archive *archive.Archive
	At      time.Time
	// AcceptDamage leaves out whatever follows damage in a pack (P3).
	AcceptDamage bool
}

// Shortfall says what a file may lack, if its object is not sealed.
type Shortfall struct {
	// After is the time of the bucket's last write, if the replicas may hold later ones that belong in the file.
	After time.Time
	// Damage is what was accepted, if any was.
	Damage error
}

// To writes the file.
func (e BucketExport) To(ctx context.Context, name, path string) (short Shortfall, err error) {
	err = attend(ctx, "export", name, func(ctx context.Context, name string) error {
		return retry(archive.ErrExpired, func() (err error) {
			short, err = e.try(ctx, name, path)
			return err
		})
	})
	return short, err
}

// read returns the manifest, and its tail if the export reaches beyond it.
func (e BucketExport) read(ctx context.Context, name string) (*archive.Manifest, *pack.Tail, error) {
	m, err := e.Archive.Manifest(ctx, name)
	if err != nil || m.Settled() || !e.At.IsZero() && !e.At.After(m.Image.LastCommit()) {
		return m, nil, err
	}
	m, tail, err := e.Archive.Newest(ctx, name)
	if err == nil && tail.Damage != nil && !e.AcceptDamage && (e.At.IsZero() || e.At.After(tail.Last().Time)) {
		err = fmt.Errorf("%w; it may hold later writes: mend it, or leave them out with --accept-damage", tail.Damage)
	}
	return m, tail, err
}

func (e BucketExport) try(ctx context.Context, name, path string) (short Shortfall, err error) {
	m, tail, err := e.read(ctx, name)
	if err != nil {
		return short, err
	}
	t, err := readTimeline(ctx, e.Archive, m, time.Time{})
	// This is the way out of a damaged bucket, and it can do without the floor.
	if err != nil && !errors.Is(err, wal.ErrDamaged) {
		return short, err
	}
	found, err := t.moment(ctx, e.At)
	if err != nil {
		return short, err
	}
	if tail != nil && found.record.Until.IsZero() && !m.Sealed {
		found.tail = tail
		if last := latest(m.Image.LastCommit(), tail.Last().Time); e.At.IsZero() || e.At.After(last) {
			short = Shortfall{last, tail.Damage}
		}
	}
	d, err := found.plainFile(ctx, e.Archive, filepath.Dir(path), anySQLite)
	if err != nil {
		return short, t.explain(ctx, err)
	}
	defer d.remove()
	if err := d.file.Sync(); err != nil {
		return short, err
	}
	return short, os.Rename(d.file.Name(), path)
}

func (s *Service) snapshot(ctx context.Context, name string, at time.Time, dir string, to destination) (d *draft, err error) {
	err = s.withMoment(ctx, name, s.covering(at), at, func(m moment, _ *archive.Operation) (err error) {
		d, err = m.plainFile(ctx, s.Archive, dir, to)
		return err
	})
	return d, err
}

// plainFile returns the database in a new draft, with nothing but what its tables hold.
func (m moment) plainFile(ctx context.Context, a *archive.Archive, dir string, to destination) (*draft, error) {
	spare, err := newDraft(dir)
	if err != nil {
		return nil, err
	}
	defer spare.remove()
	d, err := newDraft(dir)
	if err != nil {
		return nil, err
	}
	d.meter, spare.meter = m.allowance.newMeter(), m.allowance.newMeter()
	position, err := m.writeTo(ctx, a, d)
	if err == nil {
		err = scrub(ctx, d, spare, to)
	}
	if d.position = position; err != nil {
		d.remove()
		return nil, err
	}
	return d, nil
}
