package sim

import (
	"cmp"
	"context"
	"time"

	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/storage/wal"
)

// A simulated base has one hash, and stands for many chunks: a read of a page fetches
// it, and may still leave it missing.

func (c *diskCopy) FetchWith(fetch wal.ChunkFetcher) { c.fetch = fetch }

func (c *diskCopy) StageLazily(ctx context.Context, src wal.Source, upTo protocol.Position) (wal.Snapshot, error) {
	return c.stage(ctx, src, upTo, func(staged *content) error {
		staged.base = c.db.bases[src.Base().Chunks[0]]
		if staged.base != "" {
			staged.lazy = new(lazyChunk)
		}
		return nil
	})
}

// fetchBase waits until all of some content's base is there.
func (c *diskCopy) fetchBase(_ context.Context, held content) error {
	err := c.fetchPart(held)
	if err == nil && held.missing() {
		c.p.reach(chunkFetched)
		held.lazy.fetched = true
	}
	return err
}

// fetchPart waits for one of a base's chunks.
func (c *diskCopy) fetchPart(held content) error {
	if !held.missing() {
		return nil
	}
	base, err := c.fetch(held.hash())
	if err != nil {
		c.p.reach(chunkUnfetched)
		return err
	}
	if string(base) != held.base {
		c.p.w.fail(WrongData, "%s fetched %q for the base %q of %s", c.p.id, base, held.base, c.db.name)
	}
	return c.read(context.Background())
}

func (c *diskCopy) Missing() []wal.Hash {
	if !c.state.missing() {
		return nil
	}
	return []wal.Hash{c.state.hash()}
}

// Fill is slow in some runs, as that of a large base is.
func (c *diskCopy) Fill(ctx context.Context) error {
	for end := c.p.w.now + c.p.w.scenario.fillTime; c.p.w.now < end && c.state.missing(); {
		if err := cmp.Or(c.fetchPart(c.state.content), c.p.sleep(ctx, time.Second)); err != nil {
			return err
		}
	}
	return c.fetchBase(ctx, c.state.content)
}

func (c *diskCopy) Rebase(at protocol.Position, base wal.Base) bool {
	s := &c.state
	if s.lazy == nil || !s.Fold(at) {
		return false
	}
	c.p.logf("takes the bucket's base of %s at %v", c.db.name, at)
	c.p.reach(rebased)
	if s.content = s.folded(at.Length); s.hash() != base.Chunks[0] {
		c.p.w.fail(WrongData, "the base of %s at %v on %s differs from the bucket's", c.db.name, at, c.p.id)
	}
	s.lazy = new(lazyChunk)
	c.store()
	return true
}

// outrunLazyBase has a node wake a cold object, and at once restart without the bucket. The next owner's
// rotations drop the chunks that it misses, and once it is healed it must be a sound member again (Q3).
func (w *world) outrunLazyBase() {
	if !w.chance(0.2) {
		return
	}
	db, waker := oneOf(w, w.databases...), oneOf(w, w.nodes...)
	w.sealAll()
	for _, p := range w.running() {
		evictCopy(p, db)
	}
	w.settle()
	woken := db.bucket.manifest.Epoch
	takeLease(waker.process, db)
	for end := w.now + time.Second; w.now < end && waker.madeDurable[db.index].Lineage.Head().Epoch <= woken; {
		w.runFor(time.Millisecond)
	}
	waker.crash()
	waker.start()
	waker.process.logf("cannot reach the bucket")
	waker.bucketCutUntil = forever
	for range 12 {
		db.send(oneOf(w, w.nodes...).process, true)
		w.runFor(w.within(100 * time.Millisecond))
	}
	w.healAll()
	db.requireAnswer(waker.process, false)
	db.requireAnswer(oneOf(w, w.nodes...).process, true)
	w.settle()
	db.requireFullSet()
}
