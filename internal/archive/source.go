package archive

import (
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/coveydb/covey/internal/archive/blob"
	"github.com/coveydb/covey/internal/background"
	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/storage/wal"
)

// Source returns the copy of an object that an image in the bucket holds.
func (a *Archive) Source(name string, lineage protocol.Lineage, image Image) wal.Source {
	return &source{a, name, lineage, image}
}

// Increment returns what was written to an object between two of its manifests,
// as a source with no base. Nothing may have replaced it in between.
func (a *Archive) Increment(ctx context.Context, earlier, later *Manifest) (wal.Source, error) {
	from, record := earlier.Lineage.Length, later.Record()
	segments := record.Image.Segments
	for record.Lineage.Base().Length > from && len(record.Earlier) > 0 {
		var err error
		if record, err = a.ReadHistory(ctx, record.Earlier[0]); err != nil {
			return nil, err
		}
		segments = slices.Concat(record.Image.Segments, segments)
	}
	lineage := protocol.Lineage{Starts: []protocol.Start{{At: earlier.Position()}}, Length: later.Lineage.Length}
	return a.Source(later.Name, lineage, Image{Segments: segments}), nil
}

type source struct {
	archive *Archive
	name    string
	lineage protocol.Lineage
	image   Image
}

func (s *source) Lineage() protocol.Lineage { return s.lineage }

func (s *source) Base() wal.Base { return s.image.Base() }

func (s *source) ReadChunk(ctx context.Context, i int) ([]byte, error) {
	chunk := s.image.Chunks[i]
	return s.archive.getBlob(ctx, chunk.Key(s.name), chunk.Hash)
}

func (s *source) WriteWAL(ctx context.Context, w io.Writer, from, to uint64) error {
	if from < s.lineage.Base().Length || to > s.lineage.Length {
		return fmt.Errorf("the bucket does not hold WAL bytes %d to %d of %s", from, to, s.name)
	}
	wanted := slices.DeleteFunc(slices.Clone(s.image.Segments), func(g Segment) bool {
		return max(g.From, from) >= min(g.To, to)
	})
	for len(wanted) > 0 {
		batch := firstBatch(wanted)
		wanted = wanted[len(batch):]
		contents := make([][]byte, len(batch))
		group, ctx := background.NewGroup(ctx)
		for i, segment := range batch {
			group.Go(func() (err error) {
				contents[i], err = s.readSegment(ctx, segment)
				return err
			})
		}
		if err := group.Wait(); err != nil {
			return err
		}
		for i, g := range batch {
			if _, err := w.Write(contents[i][max(from, g.From)-g.From : min(to, g.To)-g.From]); err != nil {
				return err
			}
		}
	}
	return nil
}

// firstBatch returns the segments to fetch at once. Small ones go in one round trip, however many a rotation allows.
func firstBatch(segments []Segment) []Segment {
	const maxSegments, maxBytes = 128, 4 * blob.MaxBytes
	n := 1
	for n < min(len(segments), maxSegments) && segments[n].To-segments[0].From <= maxBytes {
		n++
	}
	return segments[:n]
}

func (s *source) readSegment(ctx context.Context, segment Segment) (raw []byte, err error) {
	key := segment.Key(s.name)
	if segment.Inline == nil {
		raw, err = s.archive.getBlob(ctx, key, wal.Hash(segment.Hash))
	} else if raw, err = decodeBlob(segment.Inline, wal.Hash(segment.Hash)); err != nil {
		return nil, &KeyError{Key: ManifestKey(s.name), Err: err}
	}
	if err == nil && uint64(len(raw)) != segment.To-segment.From {
		return nil, &KeyError{Key: key, Err: fmt.Errorf("%w: it has %d bytes, not %d", wal.ErrDamaged, len(raw), segment.To-segment.From)}
	}
	return raw, err
}
