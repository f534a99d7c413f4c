package store

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/storage/wal"
)

// Snapshot is a whole copy that never changes: the node's own as it once was,
// or one that is staged. It is a wal.Source, and checks what it reads.
type Snapshot struct {
	hold         hold
	lineage      protocol.Lineage
	commitMicros int64
	released     atomic.Bool
}

// Snapshot keeps the copy as it is now. It is nil if there is none, or it is damaged.
func (c *Copy) Snapshot() *Snapshot {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.member.Damaged || c.member.Lineage.Empty() {
		return nil
	}
	return c.snapshot(c.content.hold(), c.member.Lineage, c.commitMicros)
}

// Blank returns an empty database at start.
func (c *Copy) Blank(start protocol.Start) *Snapshot {
	return c.snapshot(emptyContent(), protocol.NewLineage(start), 0)
}

func (c *Copy) snapshot(held *content, lineage protocol.Lineage, commitMicros int64) *Snapshot {
	return &Snapshot{hold: c.hold(held), lineage: lineage, commitMicros: commitMicros}
}

// Begin returns another snapshot, cut at start.From and continued by start, in
// which no commit will be earlier than notBefore. A start that continues
// nothing renames a snapshot that has no WAL. Begin returns nil if start does not fit.
func (s *Snapshot) Begin(start protocol.Start, notBefore time.Time) *Snapshot {
	c, own, commitMicros := s.hold.copy, s.hold.content, max(s.commitMicros, notBefore.UnixMicro())
	switch {
	case !start.Valid():
	case start.Blank():
		return c.snapshot(emptyContent(), protocol.NewLineage(start), commitMicros)
	case s.lineage.Holds(start.From):
		return c.snapshot(newContent(own.base, own.before(start.At.Length)), s.lineage.Begin(start), commitMicros)
	case start.From.IsZero() && s.lineage.Length == s.lineage.Base().Length:
		return c.snapshot(newContent(own.base, nil), protocol.NewLineage(start), commitMicros)
	}
	return nil
}

// Release lets go of the snapshot's files. It does nothing to one that is nil or released.
func (s *Snapshot) Release() {
	if s != nil && !s.released.Swap(true) {
		s.hold.release()
	}
}

// View returns the database at the snapshot's head. It outlives the snapshot.
func (s *Snapshot) View() (wal.View, error) {
	v := &view{hold: s.hold.copy.hold(s.hold.content.hold()), length: s.lineage.Length}
	if err := v.open(); err != nil {
		v.release()
		return nil, err
	}
	return v, nil
}

// Lineage says what the snapshot holds.
func (s *Snapshot) Lineage() protocol.Lineage { return s.lineage }

// Base names the snapshot's base. The caller must not change its hashes.
func (s *Snapshot) Base() wal.Base { return s.hold.content.base.Base }

// ReadChunk returns the i-th chunk of the base.
func (s *Snapshot) ReadChunk(ctx context.Context, i int) ([]byte, error) {
	if err := s.usable(ctx); err != nil {
		return nil, err
	}
	b := s.hold.content.base
	if i < 0 || i >= len(b.chunks) {
		return nil, fmt.Errorf("%w: chunk %d of a base of %d", ErrNotHeld, i, len(b.chunks))
	}
	return b.chunks[i].readAll(b.ChunkBytes(i))
}

// WriteWAL writes the WAL bytes [from, to) to w, at most 256 KiB at a time.
func (s *Snapshot) WriteWAL(ctx context.Context, w io.Writer, from, to uint64) error {
	if err := s.usable(ctx); err != nil {
		return err
	}
	if err := s.hold.copy.checkRange(s.lineage, from, to); err != nil {
		return err
	}
	buffered := bufio.NewWriterSize(pacedWriter{ctx, w}, int(min(to-from, maxWriteBytes)))
	if err := s.hold.writeWAL(buffered, from, to); err != nil {
		return err
	}
	return buffered.Flush()
}

func (s *Snapshot) usable(ctx context.Context) error {
	if s.released.Load() {
		return fmt.Errorf("%w: the snapshot was released", ErrNotHeld)
	}
	return ctx.Err()
}

func (h hold) writeWAL(w io.Writer, from, to uint64) error {
	for i, s := range h.content.spans {
		if start, end := max(s.from, from), h.content.spanEnd(i, to); start < end {
			if err := s.copyTo(w, start, end); err != nil {
				return err
			}
		}
	}
	return nil
}

const maxWriteBytes = 256 << 10

// pacedWriter writes in pieces that fit a message, and stops when ctx ends.
type pacedWriter struct {
	ctx context.Context
	w   io.Writer
}

func (p pacedWriter) Write(data []byte) (written int, err error) {
	for written < len(data) && err == nil {
		if err = p.ctx.Err(); err == nil {
			var n int
			n, err = p.w.Write(data[written:min(len(data), written+maxWriteBytes)])
			written += n
		}
	}
	return written, err
}
