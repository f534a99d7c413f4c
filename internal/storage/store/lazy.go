package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/coveydb/covey/internal/background"
	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/storage/disk"
	"github.com/coveydb/covey/internal/storage/wal"
)

// A lazy chunk is named by a copy before its file is there (Q2). The file arrives
// whole, by a rename, and no record says so: if it is not there, it is fetched, and
// that is no damage (Q3).

const (
	// lazyVersion is that of a directory, and of a state file, that may have lazy
	// chunks. A node that would take one for damage refuses it.
	lazyVersion = 2
	// parallelFills is how many chunks of one copy Fill fetches at once.
	parallelFills = 8
)

// FetchWith says where the copy's missing chunks come from. fetch may wait, and call the copy's methods.
func (c *Copy) FetchWith(fetch wal.ChunkFetcher) { c.fetch.Store(&fetch) }

// StageLazily is Stage that reads no chunk. The bucket's manifest must name src's base.
func (c *Copy) StageLazily(ctx context.Context, src wal.Source, upTo protocol.Position) (*Snapshot, error) {
	return c.stage(ctx, src, upTo, func(own *base, suspect bool) (*base, error) {
		wanted := src.Base()
		if err := wanted.Check(); err != nil {
			return nil, err
		}
		if wanted.Pages > 0 {
			if err := c.store.admitLazyChunks(); err != nil {
				return nil, err
			}
		}
		if suspect {
			own = new(base)
		}
		return c.lazyBase(wanted, own), nil
	})
}

// admitLazyChunks raises the directory's version, durably, before the journal has a lazy chunk.
func (s *Store) admitLazyChunks() error {
	_, err, _ := s.admitting.Do("", func() (_ any, err error) {
		if s.lazy.Load() {
			return nil, nil
		}
		format := identityFormat
		format.Version = lazyVersion
		if err = disk.Replace(s.fs, s.path(identityFile), format.Wrap(s.key.Seed())); err == nil {
			err = s.fs.SyncDir(s.root)
		}
		s.lazy.Store(err == nil)
		return nil, err
	})
	return err
}

// lazyBase returns the wanted base, made of own's chunks and lazy ones. It touches no file.
func (c *Copy) lazyBase(wanted wal.Base, own *base) *base {
	b, have := newBase(wanted.Pages), make(map[wal.Hash]*chunk, len(own.chunks))
	for _, k := range own.chunks {
		if !k.damaged.Load() {
			have[k.hash] = k
		}
	}
	for i, hash := range wanted.Chunks {
		if k := have[hash]; k != nil {
			b.share(i, k)
		} else {
			have[hash] = c.newChunk(newLazyID(), hash)
			b.set(i, have[hash])
		}
	}
	return b
}

// Rebase is Fold for a copy that has lazy chunks, with the base that the bucket's
// manifest names at that position. It never waits, and reports whether it could (Q3).
func (c *Copy) Rebase(at protocol.Position, wanted wal.Base) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.store.closed.Load() || !c.content.base.hasLazyChunks() || wanted.Check() != nil || !c.member.Fold(at) {
		return false
	}
	b := c.lazyBase(wanted, c.content.base)
	defer b.release()
	c.replace(newContent(b, c.content.since(at.Length, c.member.Lineage.Length)), nil)
	return true
}

func (b *base) hasLazyChunks() bool {
	return slices.ContainsFunc(b.chunks, func(k *chunk) bool { return k.id.lazy() })
}

func (c *Copy) holdContent() hold {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.hold(c.content.hold())
}

// Missing returns the hashes of the base's chunks that have not been fetched.
func (c *Copy) Missing() (hashes []wal.Hash) {
	h := c.holdContent()
	defer h.release()
	for _, k := range h.content.base.chunks {
		if k.missing() {
			hashes = append(hashes, k.hash)
		}
	}
	return hashes
}

// Fill fetches the base's missing chunks. It stops at the first failure.
func (c *Copy) Fill(ctx context.Context) error {
	h := c.holdContent()
	defer h.release()
	chunks := h.content.base.chunks
	if n := len(chunks); n > 0 {
		// The schema is at the start, and the newest rows are at the end.
		chunks = slices.Concat(chunks[n-1:], chunks[:n-1])
	}
	group, filling := background.NewGroup(ctx)
	group.SetLimit(parallelFills)
	for _, k := range chunks {
		if filling.Err() != nil || !k.missing() {
			continue
		}
		group.Go(func() error {
			if err := c.store.fillSlots.Acquire(filling, 1); err != nil {
				return err
			}
			defer c.store.fillSlots.Release(1)
			return k.fetchIfMissing()
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return ctx.Err()
}

// missing leaves any other trouble with the file for a read to report.
func (k *chunk) missing() bool {
	if !k.id.lazy() || k.present.Load() {
		return false
	}
	file, err := k.copy.store.fs.Open(k.path, os.O_RDONLY)
	if err == nil {
		file.Close()
		k.present.Store(true)
	}
	return errors.Is(err, fs.ErrNotExist)
}

// fetchIfMissing never blames the copy: what fails is the bucket.
func (k *chunk) fetchIfMissing() error {
	if !k.id.lazy() || k.present.Load() {
		return nil
	}
	_, err, _ := k.fetching.Do("", func() (any, error) {
		if !k.missing() {
			return nil, nil
		}
		return nil, k.fetch()
	})
	return err
}

// awaitFile is fetchIfMissing that ctx can end. The fetch goes on, for whoever else waits for it.
func (k *chunk) awaitFile(ctx context.Context) error {
	if !k.missing() {
		return nil
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	// The fetch may outlive the caller's hold, and a file that nothing holds would never be removed.
	k.hold()
	k.copy.refs.Add(1)
	fetched := make(chan struct{})
	fetcher, _ := background.NewGroup(context.Background())
	fetcher.Go(func() error {
		defer close(fetched)
		defer k.copy.Release()
		defer k.release()
		return k.fetchIfMissing()
	})
	select {
	case <-fetched:
		return fetcher.Wait()
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (k *chunk) fetch() error {
	c := k.copy
	fetch := c.fetch.Load()
	if fetch == nil {
		return fmt.Errorf("%w: a chunk of %s has not been fetched", ErrNotHeld, c.name)
	}
	data, err := (*fetch)(k.hash)
	if err != nil {
		return err
	}
	// As a chunk of its own, the draft is swept away if the node dies before the rename.
	draft := c.newChunk(newFileID(), k.hash)
	defer draft.release()
	if err = draft.write(data); err == nil {
		err = c.store.fs.Rename(draft.path, k.path)
	}
	if err != nil {
		return fmt.Errorf("%w: %w", wal.ErrNoRoom, err)
	}
	k.present.Store(true)
	c.store.counts.chunksFetched.Add(1)
	c.store.counts.chunksLazy.Add(1)
	return nil
}
