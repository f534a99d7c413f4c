package archive

import (
	"context"
	"slices"

	"github.com/coveydb/covey/internal/storage/wal"
)

const maxSizeReadBytes = 16 << 20

// Size is the database's size in bytes as of a manifest. If the card lacks it, it is read from
// the last commit. Where that is too much to read, or cannot be read, it is an estimate.
func (a *Archive) Size(ctx context.Context, m *Manifest) uint64 {
	segments := m.Image.Segments
	switch {
	case len(segments) == 0:
		return m.Image.BaseBytes()
	case m.Card.Pages != 0:
		return uint64(m.Card.Pages) * wal.PageSize
	}
	last := segments[len(segments)-1]
	estimate := m.Image.BaseBytes() + last.To - segments[0].From
	// Of the segments that were shipped together, only the first is sure to begin with a transaction.
	from := segments[slices.IndexFunc(segments, func(s Segment) bool { return s.Last.Equal(last.Last) })].From
	if last.To-from > maxSizeReadBytes {
		return estimate
	}
	stream := wal.Stream(ctx, a.Source(m.Name, m.Lineage, m.Image), from, last.To)
	defer stream.Close()
	for reader := wal.NewReader(stream, from); ; {
		tx, err := reader.Next(nil)
		if err != nil {
			return estimate
		}
		if tx.End == last.To {
			return uint64(tx.Pages) * wal.PageSize
		}
	}
}
