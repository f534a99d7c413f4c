package object

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/clock"
	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/storage/disk"
	"github.com/coveydb/covey/internal/storage/wal"
)

// Everything in this file waits. A copy that is staged from the bucket has only the
// names of its base's chunks, and fetches each when it is first read (Q2).

const (
	fillRetryInterval = time.Second
	peerChunkTimeout  = 2 * time.Second
	// maxChunkTries allows for a cached base, and for a rotation between the manifest and the chunk.
	maxChunkTries = 3
	fillBase      = "fetch the rest of a base"
)

var errChunkGone = errors.New("a rotation has replaced it")

// stageFromBucket builds a copy beside the node's own from a manifest, whose WAL tail continues unless it is nil.
func (o *Object) stageFromBucket(w *watch, m *archive.Manifest, tail wal.Log, upTo protocol.Position) (wal.Snapshot, error) {
	src := watchedSource{wal.Join(o.Archive.Source(o.name, m.Lineage, m.Image), tail), w, &o.lastStaged}
	if !o.packed() {
		return o.copy.Stage(w.ctx, src, upTo)
	}
	o.useChunksOf(m)
	staged, err := o.copy.StageLazily(w.ctx, src, upTo)
	if err == nil && m.Image.Pages > 0 {
		o.prefetch(staged, 1)
		o.prefetch(staged, m.Image.Pages)
	}
	return staged, err
}

// prefetch has a page arrive while the takeover's swap is under way. Every call needs the
// first, and an insert most likely the last. Whoever needs the page reports any failure.
func (o *Object) prefetch(staged wal.Snapshot, page uint32) {
	if view, err := o.copy.ViewOf(staged); err == nil {
		o.task(func() {
			defer view.Release()
			_ = view.ReadPage(page, make([]byte, wal.PageSize))
		})
	}
}

func (o *Object) useChunksOf(m *archive.Manifest) wal.Source {
	image := m.Image
	image.Segments = nil
	src := o.Archive.Source(o.name, m.Lineage, image)
	o.chunks.Store(&src)
	return src
}

// fetchChunk is the copy's wal.ChunkFetcher. Unless the bucket is damaged, it fails as UNAVAILABLE (Q3).
func (o *Object) fetchChunk(hash wal.Hash) ([]byte, error) {
	w := o.watchBucket(bucket.For(o.ctx, bucket.Opening))
	defer w.stop()
	defer w.request()()
	chunk, err := o.findChunk(w.ctx, hash)
	if errors.Is(err, wal.ErrDamaged) {
		if chunk := o.chunkFromPeers(hash); chunk != nil {
			o.Log.Error("a chunk in the bucket is damaged, and was taken from another node", "object", o.name, "error", err)
			return chunk, nil
		}
	}
	if err == nil || archive.Unreadable(err) {
		return chunk, err
	}
	return nil, unfetched{call.Fail(call.CodeUnavailable, "part of %s is not on this node yet, and the bucket did not supply it: %v", o.name, disk.Cause(w.explain(err)))}
}

// chunkFromPeers asks the nodes that are likeliest to have a copy, and returns nil if none has the chunk.
func (o *Object) chunkFromPeers(hash wal.Hash) []byte {
	others := o.Members.Others(o.name)
	for _, id := range others[:min(len(others), 2*o.Settings.Replicas)] {
		if chunk, err := o.chunkFromPeer(id, hash); err == nil {
			return chunk
		}
	}
	return nil
}

// chunkFromPeer has a deadline, since the peer may be waiting for this node's copy of the same chunk.
func (o *Object) chunkFromPeer(from protocol.NodeID, hash wal.Hash) ([]byte, error) {
	ctx, cancel := o.Clock.WithTimeout(o.ctx, peerChunkTimeout)
	defer cancel()
	src, err := o.Peers.Fetch(ctx, from, o.name)
	if err != nil {
		return nil, err
	}
	defer src.Release()
	base := src.Base()
	if i := slices.Index(base.Chunks, hash); i >= 0 {
		return base.FetchChunk(ctx, src, i)
	}
	return nil, errNoCopy
}

// unfetched is the failure of a read that needed a missing chunk.
type unfetched struct{ error }

func (u unfetched) Unwrap() error { return u.error }

// findChunk reads a chunk under a key that the manifest names.
func (o *Object) findChunk(ctx context.Context, hash wal.Hash) (chunk []byte, err error) {
	cached := o.chunks.Load()
	for try := range maxChunkTries {
		var src wal.Source
		var m *archive.Manifest
		if try == 0 && cached != nil {
			src = *cached
		} else if m, err = o.Archive.Manifest(ctx, o.name); err != nil {
			return nil, err
		} else {
			src = o.useChunksOf(m)
		}
		if i := slices.Index(src.Base().Chunks, hash); i >= 0 {
			if chunk, err = src.ReadChunk(ctx, i); !errors.Is(err, bucket.ErrNotFound) {
				return chunk, err
			}
		} else if m != nil {
			o.rebase(m)
			return nil, errChunkGone
		}
	}
	return nil, err
}

// rebase mends a copy that misses a chunk which m does not name. The copy has all
// WAL beyond m, so it takes m's base. If it has nothing beyond m, it may go instead (Q3).
func (o *Object) rebase(m *archive.Manifest) {
	missing := o.copy.Missing()
	if len(missing) == 0 {
		return
	}
	base, named := o.useChunksOf(m).Base(), map[wal.Hash]bool{}
	for _, hash := range base.Chunks {
		named[hash] = true
	}
	if slices.ContainsFunc(missing, func(hash wal.Hash) bool { return !named[hash] }) {
		o.handle(func() {
			if !o.copy.Rebase(m.Lineage.Base(), base) {
				o.forget(m.Position(), m.Sealed)
			}
		})
	}
}

// fill fetches the rest of the owner's base, for as long as the residency lasts.
func (r *Residency) fill() {
	o := r.o
	for {
		err := o.copy.Fill(r.ctx)
		if r.ctx.Err() != nil {
			return
		}
		o.Failures.Note(fillBase, o.name, err)
		_, passes := errors.AsType[unfetched](err)
		o.handle(func() { r.lacksChunks = passes })
		// Damage in the bucket is for the calls that meet it to report.
		if err == nil || archive.Unreadable(err) || !clock.Sleep(r.ctx, o.Clock, fillRetryInterval) {
			return
		}
	}
}
