package store

import (
	"context"
	"errors"
	"io/fs"

	"github.com/coveydb/covey/internal/storage/disk"
	"github.com/coveydb/covey/internal/storage/wal"
)

// Scrub reads the files of a copy, and checks them. A copy that fails is marked damaged, and the
// error is then wal.ErrDamaged or ErrFenceLost. pace is told of each read, and may wait, or end the scrub.
func (s *Store) Scrub(ctx context.Context, name string, pace func(bytes int) error) (err error) {
	meter := func(bytes int) error {
		s.counts.scrubbed.Add(uint64(bytes))
		return pace(bytes)
	}
	if loading := s.peek(name, func(c *Copy) {
		c.scrubState()
		if err = c.scrubContent(ctx, meter); c.Member().Damaged {
			err = c.errDamaged()
		} else if errors.Is(err, wal.ErrDamaged) {
			err = nil // a fold has dropped that file meanwhile
		}
	}); loading != nil {
		return loading
	}
	return err
}

// scrubState has a damaged state file written again from memory, before a restart needs it.
func (c *Copy) scrubState() {
	_, err := stateFormat.Read(c.store.options.FS, c.store.path(stateDir, c.name))
	c.mu.Lock()
	lost := errors.Is(err, fs.ErrNotExist) && !c.dirty && !c.member.Lineage.Empty()
	damaged := errors.Is(err, disk.ErrCorrupt)
	if damaged || lost {
		c.markDirty()
	}
	c.mu.Unlock()
	if damaged {
		c.store.log.Error("a copy's state file is damaged, and is written again", "object", c.name)
		c.store.counts.damaged.Add(1)
	}
	if damaged || lost {
		_ = c.store.checkpoint() // one that fails leaves the copy to the next
	}
}

func (c *Copy) scrubContent(ctx context.Context, meter func(bytes int) error) error {
	snapshot := c.Snapshot()
	if snapshot == nil {
		return nil
	}
	defer snapshot.Release()
	for i, k := range snapshot.hold.content.base.chunks {
		// A missing chunk is not damage (Q3), and is not worth a fetch.
		if k.missing() {
			continue
		}
		chunk, err := snapshot.ReadChunk(ctx, i)
		if err == nil {
			err = meter(len(chunk))
		}
		if err != nil {
			return err
		}
	}
	return snapshot.WriteWAL(ctx, meteredDiscard(meter), snapshot.lineage.Base().Length, snapshot.lineage.Length)
}

type meteredDiscard func(bytes int) error

func (meter meteredDiscard) Write(p []byte) (int, error) { return len(p), meter(len(p)) }
