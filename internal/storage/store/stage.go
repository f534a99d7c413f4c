package store

import (
	"context"
	"fmt"
	"io"

	"github.com/coveydb/covey/internal/background"
	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/storage/wal"
)

const (
	parallelChunks = 4
	// maxCarriedBytes is the most staged WAL that goes through the journal, not a file.
	maxCarriedBytes = 256 << 10
)

// Stage builds, beside the copy and without touching it, one that ends at upTo,
// which src must hold (G4). It reads from src only what the copy lacks (G2).
func (c *Copy) Stage(ctx context.Context, src wal.Source, upTo protocol.Position) (*Snapshot, error) {
	return c.stage(ctx, src, upTo, func(own *base, suspect bool) (*base, error) { return c.fetchBase(ctx, src, own, suspect) })
}

// stage calls build for src's base if the copy's own will not do. suspect is set if the copy is damaged.
func (c *Copy) stage(ctx context.Context, src wal.Source, upTo protocol.Position, build func(own *base, suspect bool) (*base, error)) (*Snapshot, error) {
	if c.store.closed.Load() {
		return nil, ErrClosed
	}
	wanted := src.Lineage()
	if !wanted.Valid() || !wanted.Holds(upTo) {
		return nil, fmt.Errorf("%w: the source runs from %v to %v, and %v is wanted", ErrNotHeld, wanted.Base(), wanted.Head(), upTo)
	}
	wanted = wanted.Until(upTo)

	c.mu.Lock()
	member, commitMicros, own := c.member, c.commitMicros, c.hold(c.content.hold())
	c.mu.Unlock()
	defer own.release()

	if grafted, keep, ok := member.Lineage.Graft(wanted); ok && !member.Damaged {
		staged := c.snapshot(newContent(own.content.base, own.content.before(keep)), grafted, commitMicros)
		return staged.fetchWAL(ctx, src, keep)
	}
	b, err := build(own.content.base, member.Damaged)
	if err != nil {
		return nil, err
	}
	defer b.release()
	return c.snapshot(newContent(b, nil), wanted, commitMicros).fetchWAL(ctx, src, wanted.Base().Length)
}

// fetchBase builds src's base. It shares the chunks that own has, after reading them if own is suspect.
func (c *Copy) fetchBase(ctx context.Context, src wal.Source, own *base, suspect bool) (*base, error) {
	wanted := src.Base()
	if err := wanted.Check(); err != nil {
		return nil, err
	}
	have := make(map[wal.Hash]int, len(own.Chunks))
	for i, hash := range own.Chunks {
		have[hash] = i
	}
	return c.buildBase(ctx, wanted.Pages, parallelChunks, func(ctx context.Context, b *base, i int) error {
		if j, ok := have[wanted.Chunks[i]]; ok && own.ChunkBytes(j) == wanted.ChunkBytes(i) && own.sound(j, suspect) {
			b.share(i, own.chunks[j])
			return nil
		}
		data, err := wanted.FetchChunk(ctx, src, i)
		if err != nil {
			return err
		}
		c.store.counts.chunksFetched.Add(1)
		return c.writeChunk(b, i, wanted.Chunks[i], data)
	})
}

// sound is false of a missing chunk, since the bucket may no longer have it.
func (b *base) sound(i int, read bool) bool {
	if b.chunks[i].missing() {
		return false
	}
	if read {
		if _, err := b.chunks[i].readAll(b.ChunkBytes(i)); err != nil {
			return false
		}
	}
	return !b.chunks[i].damaged.Load()
}

// buildBase returns a durable base, each of whose chunks fill has set.
func (c *Copy) buildBase(ctx context.Context, pages uint32, parallel int, fill func(ctx context.Context, b *base, i int) error) (*base, error) {
	b := newBase(pages)
	group, ctx := background.NewGroup(ctx)
	group.SetLimit(parallel)
	for i := range b.chunks {
		group.Go(func() error {
			if err := c.store.chunkSlots.Acquire(ctx, 1); err != nil {
				return err
			}
			defer c.store.chunkSlots.Release(1)
			return fill(ctx, b, i)
		})
	}
	err := group.Wait()
	if err == nil && pages > 0 {
		err = c.store.fs.SyncDir(c.store.path(chunkDir))
	}
	if err != nil {
		b.release()
		return nil, err
	}
	return b, nil
}

// fetchWAL completes a snapshot under construction, whose own WAL ends at from.
// After an error the snapshot is released.
func (s *Snapshot) fetchWAL(ctx context.Context, src wal.Source, from uint64) (*Snapshot, error) {
	if from == s.lineage.Length {
		return s, nil
	}
	c := s.hold.copy
	fetched := &spool{copy: c, start: from, maxBytes: maxCarriedBytes}
	defer fetched.close()
	stream := wal.Stream(ctx, src, from, s.lineage.Length)
	defer stream.Close()
	err := s.checkWAL(wal.NewReader(io.TeeReader(stream, fetched), from), from)
	if err == nil {
		err = fetched.finish()
	}
	if err != nil {
		s.Release()
		return nil, fmt.Errorf("stage the WAL of %s: %w", c.name, err)
	}
	if fetched.extent == nil {
		fetched.extent = c.newExtent(newFileID(), from)
		fetched.extent.append(fetched.data)
	}
	old := s.hold.content
	s.hold.content = old.continued(fetched.extent, from)
	old.release()
	return s, nil
}

// checkWAL reads to the snapshot's end, and checks that each generation starts at a commit.
func (s *Snapshot) checkWAL(r *wal.Reader, at uint64) error {
	starts := s.lineage.Starts
	for at < s.lineage.Length {
		tx, err := r.Next(nil)
		if err != nil {
			return err
		}
		for len(starts) > 0 && starts[0].At.Length <= at {
			starts = starts[1:]
		}
		if len(starts) > 0 && starts[0].At.Length < tx.End {
			return fmt.Errorf("%w: generation %v starts inside a transaction", wal.ErrDamaged, starts[0].At)
		}
		at, s.commitMicros = tx.End, max(s.commitMicros, tx.Time.UnixMicro())
	}
	return nil
}

// Install makes a snapshot of this Copy the current one, if Member.Install
// agrees (G4). The caller still releases staged.
func (c *Copy) Install(l protocol.Lay, staged *Snapshot) (protocol.Reply, error) {
	if staged == nil || staged.hold.copy != c || staged.released.Load() {
		return protocol.Reply{}, fmt.Errorf("the snapshot to install is not a live one of %s", c.name)
	}
	for {
		if err := c.store.journal.AwaitRoom(); err != nil {
			return protocol.Reply{}, err
		}
		if reply, done, err := c.tryInstall(l, staged); done {
			return reply, err
		}
		if err := c.store.flush(staged.hold.content.spans); err != nil {
			return protocol.Reply{}, err
		}
	}
}

// tryInstall is not done if too much of staged is in memory alone. Besides what
// was fetched, that is any WAL which the copy has dropped since the stage shared it.
func (c *Copy) tryInstall(l protocol.Lay, staged *Snapshot) (reply protocol.Reply, done bool, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	next, held := c.member, staged.hold.content
	change, reply := next.Install(l, staged.lineage)
	if !change.Install {
		c.member = next
		c.logFence(change)
		return reply, true, nil
	}
	if held.damaged() {
		return protocol.Reply{}, true, c.errDamaged()
	}
	carried, carriedBytes := make([][]byte, len(held.spans)), 0
	for i, s := range held.spans {
		durable, tail := s.state()
		if to := held.spanEnd(i, staged.lineage.Length); durable < to && !c.content.covers(s.extent, s.from, to, c.member.Lineage.Length) {
			carried[i] = tail[:to-durable]
			carriedBytes += len(carried[i])
		}
	}
	if carriedBytes > maxCarriedBytes {
		return protocol.Reply{}, false, nil
	}
	if c.member.Damaged {
		c.store.log.Info("a damaged copy has been replaced", "object", c.name)
	}
	c.member, c.commitMicros = next, max(c.commitMicros, staged.commitMicros)
	c.replace(held.hold(), carried)
	return reply, true, nil
}
