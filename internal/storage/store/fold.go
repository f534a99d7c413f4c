package store

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/storage/wal"
)

// Fold builds the base at the start of a generation, writing only the chunks
// that changed, and drops the WAL before it (G2). It does nothing unless
// Member.CanFold. If want is given and is not the base's digest, the copy is damaged.
func (c *Copy) Fold(ctx context.Context, at protocol.Position, want *wal.Hash) error {
	if c.store.closed.Load() {
		return ErrClosed
	}
	c.folding.Lock()
	defer c.folding.Unlock()
	c.mu.Lock()
	foldable, v := c.member.CanFold(at), &view{hold: c.hold(c.content.hold()), length: at.Length}
	c.mu.Unlock()
	defer v.release()
	if !foldable {
		return nil
	}

	b, err := v.fold(ctx)
	if err != nil {
		return fmt.Errorf("fold %s at %v: %w", c.name, at, err)
	}
	defer b.release()
	if want != nil && b.Digest() != *want {
		return v.condemn(fmt.Errorf("%w: the base of %s at %v differs from its owner's", wal.ErrDamaged, c.name, at))
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	// Even if another copy was installed meanwhile, one position is one state.
	if !c.member.CanFold(at) {
		return nil
	}
	folded := newContent(b, c.content.since(at.Length, c.member.Lineage.Length))
	if folded.damaged() {
		// It would bring back a chunk that a repair has just replaced.
		folded.release()
		return c.errDamaged()
	}
	c.member.Fold(at)
	c.replace(folded, nil)
	return nil
}

// condemn marks the copy damaged when no one file can be blamed.
func (v *view) condemn(cause error) error {
	for _, s := range v.content.spans {
		s.damaged.Store(true)
	}
	c := v.copy
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.content.base == v.content.base {
		c.markDamaged(cause)
	}
	return cause
}

// fold returns the view as a base. It takes one chunk at a time, to leave the processors to callers.
func (v *view) fold(ctx context.Context) (*base, error) {
	if err := v.open(); err != nil {
		return nil, err
	}
	if len(v.spans) == 0 {
		v.content.base.refs.Add(1)
		return v.content.base, nil
	}
	return v.copy.buildBase(ctx, v.pages, 1, v.foldChunk)
}

func (v *view) foldChunk(_ context.Context, b *base, i int) error {
	old, size, first := v.content.base, b.ChunkBytes(i), uint32(i*wal.ChunkPages+1)
	var data []byte
	if i < len(old.chunks) {
		if old.ChunkBytes(i) == size && !v.touches(first, size/wal.PageSize) {
			b.share(i, old.chunks[i])
			return nil
		}
		var err error
		if data, err = old.chunks[i].readAll(min(size, old.ChunkBytes(i))); err != nil {
			return err
		}
	}
	data = slices.Grow(data, size-len(data))[:size]
	for j := range size / wal.PageSize {
		n := first + uint32(j)
		if _, err := v.advance(context.Background(), n, data[j*wal.PageSize:][:wal.PageSize], v.baseVersion(n)); err != nil {
			return err
		}
	}
	hash := wal.Hash(sha256.Sum256(data))
	if i < len(old.chunks) && old.Chunks[i] == hash {
		b.share(i, old.chunks[i])
		return nil
	}
	v.copy.store.counts.chunksFolded.Add(1)
	return v.copy.writeChunk(b, i, hash, data)
}

// touches reports whether any of count pages from first has a frame.
func (v *view) touches(first uint32, count int) bool {
	for j := range uint32(count) {
		for range v.history(first + j) {
			return true
		}
	}
	return false
}
