package archive

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/coveydb/covey/internal/archive/blob"
	"github.com/coveydb/covey/internal/background"
	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/storage/wal"
)

// ChunkReader returns the i-th chunk of a base. It is called from several goroutines.
type ChunkReader func(ctx context.Context, i int) ([]byte, error)

// putChunks uploads the chunks of base that are not among known, under the
// names that mint gives them, and returns all of them.
func (a *Archive) putChunks(ctx context.Context, name string, base wal.Base, read ChunkReader, known Chunks, mint func(wal.Hash) Chunk) (Chunks, error) {
	byHash := make(map[wal.Hash]Chunk, len(known))
	for _, c := range known {
		byHash[c.Hash] = c
	}
	chunks := make(Chunks, len(base.Chunks))
	group, ctx := background.NewGroup(ctx)
	group.SetLimit(parallelRequests)
	for i, hash := range base.Chunks {
		chunk, ok := byHash[hash]
		if !ok {
			chunk = mint(hash)
			byHash[hash] = chunk
			group.Go(func() error { return a.putChunk(ctx, name, chunk, read, i) })
		}
		chunks[i] = chunk
	}
	return chunks, group.Wait()
}

func (a *Archive) putChunk(ctx context.Context, name string, chunk Chunk, read ChunkReader, i int) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	raw, err := read(ctx, i)
	if err != nil {
		return err
	}
	// Once a manifest names it, the replicas may drop the only sound copies.
	if sha256.Sum256(raw) != chunk.Hash {
		return fmt.Errorf("%w: chunk %d changed before it was uploaded", wal.ErrDamaged, i)
	}
	return a.bucket.Put(ctx, chunk.Key(name), blob.Encode(raw))
}

// addWAL names in next the WAL that current lacks: inline while that stays small (Q1), and else under keys.
func (w *Writer) addWAL(ctx context.Context, current, next *Manifest, src wal.Source) error {
	stored, from, to := current.Image.Stored(), current.storedLength(), next.Lineage.Length
	if to == current.Lineage.Length && (next.Fence != current.Fence || to-from <= inlineBytes) {
		return nil
	}
	if src == nil && to > current.Lineage.Length {
		return errors.New("there is no copy to ship from")
	}
	// The copy may have folded what is inline.
	src = wal.Join(w.archive.Source(w.name, current.Lineage, current.Image), src)

	var added []Segment
	var err error
	if to-from <= w.archive.inlineLimit(current, next) {
		added, err = w.inlineSegments(ctx, src, stretches(current, next, from))
	} else {
		added, err = w.storeSegments(ctx, current, next, src)
	}
	next.Image.Segments = slices.Concat(current.Image.Segments[:stored], added)
	return err
}

// stretch is the WAL bytes [from, to).
type stretch struct{ from, to uint64 }

// stretches cuts the WAL from an offset to next's end at each generation, so that a base always falls between segments.
func stretches(current, next *Manifest, from uint64) (all []stretch) {
	var ends []uint64
	for _, start := range slices.Concat(current.Lineage.Starts, next.Lineage.Starts) {
		ends = append(ends, start.At.Length)
	}
	for _, end := range append(ends, next.Lineage.Length) {
		if end > from {
			all, from = append(all, stretch{from, end}), end
		}
	}
	return all
}

// storeSegments uploads the WAL from current's last stored segment to next's end.
func (w *Writer) storeSegments(ctx context.Context, current, next *Manifest, src wal.Source) ([]Segment, error) {
	// An earlier try's segments hold the same bytes, if it was for the same epoch.
	from := current.storedLength()
	w.spare = slices.DeleteFunc(w.spare, func(s Segment) bool { return s.From < from })
	if n := len(w.spare); n > 0 {
		if first := w.spare[0]; first.Epoch == next.Fence && first.From == from && w.spare[n-1].To <= next.Lineage.Length {
			from = w.spare[n-1].To
		} else {
			w.spare = nil
		}
	}
	missing := stretches(current, next, from)
	uploaded := make([][]Segment, len(missing))
	group, ctx := background.NewGroup(ctx)
	group.SetLimit(parallelRequests)
	for i, s := range missing {
		group.Go(func() error {
			segments, err := w.putSegments(ctx, next.Fence, src, s.from, s.to)
			if err == nil {
				uploaded[i] = segments
			}
			return err
		})
	}
	err := group.Wait()
	for i := 0; i < len(uploaded) && uploaded[i] != nil; i++ {
		w.spare = append(w.spare, uploaded[i]...)
	}
	return w.spare, err
}

// putSegments uploads whole transactions, checking them as they pass.
func (w *Writer) putSegments(ctx context.Context, epoch protocol.Epoch, src wal.Source, from, to uint64) ([]Segment, error) {
	var segments []Segment
	cutter := &cutter{limit: int(min(to-from, blob.MaxBytes)), put: func(raw []byte) error {
		hash := sha256.Sum256(raw)
		segment := Segment{Upload: newUpload(epoch), From: from, To: from + uint64(len(raw)), Hash: hash[:]}
		segments, from = append(segments, segment), segment.To
		return w.archive.bucket.Put(ctx, segment.Key(w.name), blob.Encode(raw))
	}}
	stream := wal.Stream(ctx, src, from, to)
	defer stream.Close()
	last, err := w.lastCommitTime(io.TeeReader(stream, cutter), from)
	if err == nil {
		err = cutter.flush()
	}
	for i := range segments {
		segments[i].Last = last
	}
	return segments, err
}

// lastCommitTime reads whole transactions, and notes the size that they leave.
func (w *Writer) lastCommitTime(r io.Reader, offset uint64) (time.Time, error) {
	var last time.Time
	var pages uint32
	for transactions := wal.NewReader(r, offset); ; {
		t, err := transactions.Next(nil)
		if errors.Is(err, io.EOF) {
			w.notePages(offset, pages)
			return last, nil
		}
		if err != nil {
			return last, err
		}
		last, offset, pages = t.Time.UTC(), t.End, t.Pages
	}
}

// cutter cuts a stream into pieces of at most limit bytes.
type cutter struct {
	limit int
	put   func([]byte) error
	piece []byte
	// err is kept because a buffered reader may hide an error that comes with data.
	err error
}

func (c *cutter) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0 && c.err == nil; {
		n := min(len(rest), c.limit-len(c.piece))
		c.piece, rest = append(c.piece, rest[:n]...), rest[n:]
		if len(c.piece) == c.limit {
			c.err = c.flush()
		}
	}
	return len(p), c.err
}

func (c *cutter) flush() error {
	if c.err != nil || len(c.piece) == 0 {
		return c.err
	}
	piece := c.piece
	c.piece = piece[:0]
	return c.put(piece)
}
