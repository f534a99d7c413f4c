package follow

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/storage/wal"
)

// batchBytes of small segments are fetched at once.
const batchBytes = 2 << 20

// readBucket shows all that the manifest has beyond the trail. A takeover leaves no earlier epoch's WAL outside it (T6).
func (t *Trail) readBucket(ctx context.Context) (present bool, _ error) {
	ctx = bucket.For(ctx, bucket.Following)
	m, err := t.follower.manifest(ctx, t.object)
	if err != nil {
		return false, unread{err}
	}
	switch head := MarkOf(m.Position()); {
	case m.Lineage.Empty(), m.Deleted && (t.at == Mark{} || t.at.Epoch >= m.LastDeletion):
		return false, call.NoObject(t.object)
	case t.at.Epoch > m.Epoch, m.Sealed && head.Before(t.at):
		return false, t.noSuchPosition()
	case t.at.Before(head):
		if err := t.readHistory(ctx, m); err != nil {
			return false, err
		}
	}
	if !m.Sealed {
		t.owner = m.Writer
	}
	return m.Sealed, nil
}

func (t *Trail) readHistory(ctx context.Context, m *archive.Manifest) error {
	a, record := t.follower.node.Archive(), m.Record()
	// What a name held before its deletion may be another tenant's.
	from := t.at
	if from.Epoch < m.LastDeletion {
		from = Mark{Epoch: m.LastDeletion}
	}
	if from.Before(MarkOf(m.Lineage.Base())) && len(m.Earlier) > 0 {
		floor, err := a.Floor(ctx, t.object)
		if err == nil {
			record, err = a.SeekPosition(ctx, m, floor, from.Epoch, from.Length)
		}
		if err != nil {
			return unread{err}
		}
	}
	for {
		err := t.readRecord(ctx, m, record)
		if err != nil || record.Until.IsZero() {
			return err
		}
		if record, err = a.Seek(ctx, m, record.Generation()+1, time.Time{}); err != nil {
			return unread{err}
		}
	}
}

func (t *Trail) readRecord(ctx context.Context, m *archive.Manifest, record archive.HistoryRecord) error {
	starts, segments := record.Lineage.Starts, t.segmentsOf(ctx, record)
	for i, start := range starts {
		end := Mark{start.At.Epoch, record.Lineage.Length}
		if i+1 < len(starts) {
			end.Length = starts[i+1].At.Length
		}
		if !t.at.Before(end) {
			continue
		}
		if t.at.Before(MarkOf(start.At)) {
			if err := t.enter(m, record.Image, start); err != nil {
				return err
			}
		}
		if err := t.read(ctx, end.Length, nil, segments); err != nil {
			return err
		}
	}
	return nil
}

// enter moves the trail to the start of a generation, and shows a reset if no commits lead there.
func (t *Trail) enter(m *archive.Manifest, image archive.Image, start protocol.Start) error {
	from, to := t.at, MarkOf(start.At)
	reset := Reset{At: to, Time: image.Since, Cause: image.Cause}
	var lastLoss archive.Loss
	if m.Loss != nil {
		lastLoss = *m.Loss
	}
	resets := true
	switch replaced := start.From.IsZero(); {
	case from == Mark{}:
		resets = replaced && image.Pages > 0
	case from.Epoch < m.LastDeletion:
		reset.Cause = archive.CauseDelete
	case replaced:
	case from.Epoch == start.From.Epoch && from.Length > to.Length, from.Epoch < to.Epoch && to.Epoch == lastLoss.Epoch:
		reset.Time, reset.Cause = lastLoss.Time, CauseLoss
	case from == MarkOf(start.From):
		resets = false
	case from.Length == to.Length && from.Epoch >= max(m.LastReplacement, lastLoss.Epoch):
		// The history between them has expired, but had nothing in it.
		resets = false
	default:
		return call.Fail(call.CodeGone, "the history of %s no longer reaches back to position %v, but only to %v (OBJECT_RETENTION_HOURS): start again from an export", t.object, from, to)
	}
	if t.at, t.moved = to, true; resets {
		return t.visitor.Reset(reset)
	}
	return nil
}

func (t *Trail) segmentsOf(ctx context.Context, record archive.HistoryRecord) source {
	log := t.follower.node.Archive().Source(t.object, record.Lineage, record.Image)
	return func(from uint64) (uint64, func() ([]byte, error)) {
		first := slices.IndexFunc(record.Image.Segments, func(s archive.Segment) bool { return s.To > from })
		if first < 0 {
			return 0, func() ([]byte, error) { return nil, fmt.Errorf("%w: no segment has offset %d", wal.ErrDamaged, from) }
		}
		rest := record.Image.Segments[first:]
		to := rest[0].To
		for _, s := range rest[1:] {
			// Each generation is read by itself.
			if s.To-rest[0].From > batchBytes || record.Lineage.At(s.From).Generation != record.Lineage.At(from).Generation {
				break
			}
			to = s.To
		}
		return to - rest[0].From, func() ([]byte, error) {
			data := bytes.NewBuffer(make([]byte, 0, to-from))
			err := log.WriteWAL(ctx, data, from, to)
			return data.Bytes(), err
		}
	}
}
