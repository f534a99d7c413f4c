package history

import (
	"context"
	"errors"
	"time"

	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/storage/wal"
)

// clockSlack lets a client whose clock is a little ahead ask for "now".
const clockSlack = 2 * time.Second

// timeline is the part of an object's history that can be reached.
type timeline struct {
	archive  *archive.Archive
	manifest *archive.Manifest
	floor    protocol.Generation
	// cutoff hides what is past the retention, but has not been collected yet.
	cutoff time.Time
}

func readTimeline(ctx context.Context, a *archive.Archive, m *archive.Manifest, cutoff time.Time) (timeline, error) {
	floor, err := a.Floor(ctx, m.Name)
	if err == nil && floor > m.Lineage.Base().Generation {
		err = archive.ErrExpired
	}
	return timeline{a, m, floor, cutoff}, err
}

// explain tells a key that was collected meanwhile from one that is missing.
func (t timeline) explain(ctx context.Context, err error) error {
	if errors.Is(err, bucket.ErrNotFound) {
		if floor, _ := t.archive.Floor(ctx, t.manifest.Name); floor > t.floor {
			return archive.ErrExpired
		}
	}
	return err
}

func (t timeline) span(ctx context.Context) (from, to time.Time, err error) {
	m := t.manifest
	oldest, err := t.archive.Seek(ctx, m, t.floor, t.cutoff)
	switch {
	case err != nil:
		return from, to, t.explain(ctx, err)
	case oldest.Until.IsZero() && !m.Exists():
		return from, to, notFound(m.Name)
	case oldest.Deleted:
		from = oldest.Until
	default:
		from = oldest.Image.Since
	}
	if to = latest(time.Now(), m.Image.LastCommit()); m.Deleted {
		to = justBefore(m.Image.Since)
	}
	return latest(from, t.cutoff).UTC(), to.UTC(), nil
}

// moment is an object's state at one time.
type moment struct {
	// manifest is the newest, not that of the time.
	manifest *archive.Manifest
	record   archive.HistoryRecord
	// at is zero for the newest state.
	at time.Time
	// tail continues the record's WAL, unless it is nil.
	tail wal.Log
	// allowance, unless nil, is charged for the files that are made of it.
	allowance *allowance
}

func (t timeline) moment(ctx context.Context, at time.Time) (moment, error) {
	m := t.manifest
	if at.IsZero() {
		if !m.Exists() {
			return moment{}, notFound(m.Name)
		}
		return moment{manifest: m, record: archive.HistoryRecord{Lineage: m.Lineage, Image: m.Image}}, nil
	}
	from, to, err := t.span(ctx)
	if err != nil {
		return moment{}, err
	}
	if at.Before(from) || at.After(to.Add(clockSlack)) {
		return moment{}, call.Fail(call.CodeBadRequest, "%s is outside the history of %s, which runs from %s to %s", stamp(at), m.Name, stamp(from), stamp(to))
	}
	record, err := t.archive.Seek(ctx, m, t.floor, at)
	if err != nil {
		return moment{}, t.explain(ctx, err)
	}
	if record.Deleted || record.Image.Since.After(at) {
		return moment{}, call.Fail(call.CodeBadRequest, "%s had been deleted at %s; its history runs from %s to %s", m.Name, stamp(at), stamp(from), stamp(to))
	}
	return moment{manifest: m, record: record, at: at}, nil
}

// source may go on past the moment.
func (m moment) source(a *archive.Archive) wal.Source {
	return wal.Join(a.Source(m.manifest.Name, m.record.Lineage, m.record.Image), m.tail)
}

// writeTo fills an empty file with the database, and returns its position.
func (m moment) writeTo(ctx context.Context, a *archive.Archive, file wal.File) (protocol.Position, error) {
	source := m.source(a)
	if m.at.IsZero() {
		return source.Lineage().Head(), wal.Restore(ctx, file, source, nil)
	}
	length := source.Lineage().Base().Length
	err := wal.Restore(ctx, file, source, func(end uint64, committed time.Time) bool {
		kept := !committed.After(m.at)
		if kept {
			length = end
		}
		return kept
	})
	return source.Lineage().At(length), err
}

// manifestReader returns a manifest of an object.
type manifestReader func(ctx context.Context, name string) (*archive.Manifest, error)

// covering reads one that has every commit up to a time, or for the zero time up to now.
// Only if the bucket may lack one does it need the owner, which there may be no quorum for.
func (s *Service) covering(at time.Time) manifestReader {
	return func(ctx context.Context, name string) (*archive.Manifest, error) {
		if !at.IsZero() {
			if m, err := s.Archive.Manifest(ctx, name); err != nil || at.Before(m.Image.LastCommit()) {
				return m, err
			}
		}
		return s.Cluster.Flush(ctx, name)
	}
}

// withMoment finds a moment, and keeps it from being collected while use runs.
func (s *Service) withMoment(ctx context.Context, name string, manifest manifestReader, at time.Time, use func(moment, *archive.Operation) error) error {
	return s.withTimeline(ctx, name, manifest, func(t timeline) error {
		found, err := t.moment(ctx, at)
		if err != nil {
			return err
		}
		op, err := s.Archive.Begin(ctx, name, found.record.Generation(), s.PinLifetime)
		if err != nil {
			return err
		}
		defer op.End(ctx)
		return op.Explain(ctx, use(found, op))
	})
}

// Range returns the times that a restore can reach. For a deleted object they
// end at its deletion. It does not wake the object.
func (s *Service) Range(ctx context.Context, name string) (from, to time.Time, err error) {
	err = s.lookAt(ctx, name, s.Archive.Manifest, func(ctx context.Context, t timeline) (err error) {
		from, to, err = t.span(ctx)
		return err
	})
	return from, to, err
}

// withTimeline pins nothing, so look runs again if it fails with archive.ErrExpired.
func (s *Service) withTimeline(ctx context.Context, name string, manifest manifestReader, look func(timeline) error) error {
	// Taken once, so that a time does not slip out of the retention during a flush.
	cutoff := s.cutoff()
	return retry(archive.ErrExpired, func() error {
		m, err := manifest(ctx, name)
		if err != nil {
			return err
		}
		t, err := readTimeline(ctx, s.Archive, m, cutoff)
		if err != nil {
			return err
		}
		return look(t)
	})
}

// lookAt is withTimeline as an operation of its own.
func (s *Service) lookAt(ctx context.Context, name string, manifest manifestReader, look func(context.Context, timeline) error) error {
	return attend(ctx, "look at the history", name, func(ctx context.Context, name string) error {
		return s.withTimeline(ctx, name, manifest, func(t timeline) error { return look(ctx, t) })
	})
}

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339Nano) }

func latest(a, b time.Time) time.Time {
	if a.Before(b) {
		return b
	}
	return a
}
