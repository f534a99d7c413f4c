package store

import (
	"context"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/singleflight"

	"github.com/coveydb/covey/internal/storage/disk"
	"github.com/coveydb/covey/internal/storage/wal"
)

// A chunk's file is its pages, each with a checksum so that it can be read alone.
//
//	| page 4096 | CRC-32C 4 | page 4096 | CRC-32C 4 | ...
//
// The CRC is seeded with the chunk's hash and the page's index.
const storedPageSize = wal.PageSize + crc32.Size

var storedPages = sync.Pool{New: func() any { return new([storedPageSize]byte) }}

// chunk is one piece of a base. Bases share the chunks that a fold did not touch.
type chunk struct {
	file
	hash wal.Hash

	// These two are for a lazy chunk: whether its file is known to be there, and the wait for it.
	present  atomic.Bool
	fetching singleflight.Group
}

func (c *Copy) newChunk(id fileID, hash wal.Hash) *chunk {
	k := &chunk{hash: hash}
	k.register(c, chunkDir, id, k)
	return k
}

// writeChunk makes data a chunk of b, in a new, synced file. The caller syncs the directory.
func (c *Copy) writeChunk(b *base, index int, hash wal.Hash, data []byte) error {
	k := c.newChunk(newFileID(), hash)
	b.set(index, k)
	return k.write(data)
}

func (k *chunk) write(data []byte) error {
	pages := len(data) / wal.PageSize
	stored := make([]byte, 0, pages*storedPageSize)
	for i := range pages {
		page := data[i*wal.PageSize:][:wal.PageSize]
		stored = binary.LittleEndian.AppendUint32(append(stored, page...), k.checksum(i, page))
	}
	return disk.WriteSynced(k.copy.store.fs, k.path, stored, 0)
}

func (k *chunk) checksum(i int, page []byte) uint32 {
	return disk.Checksum(binary.LittleEndian.Uint32(k.hash[:])+uint32(i), page)
}

func (k *chunk) readPage(ctx context.Context, i int, page []byte) error {
	if err := k.awaitFile(ctx); err != nil {
		return err
	}
	stored := storedPages.Get().(*[storedPageSize]byte)
	defer storedPages.Put(stored)
	if err := k.read(stored[:], uint64(i)*storedPageSize); err != nil {
		return k.blame(err)
	}
	return k.unpack(i, stored[:], page)
}

// readAll returns the first size bytes of the chunk.
func (k *chunk) readAll(size int) ([]byte, error) {
	if err := k.fetchIfMissing(); err != nil {
		return nil, err
	}
	pages := size / wal.PageSize
	data := make([]byte, pages*storedPageSize)
	if err := k.read(data, 0); err != nil {
		return nil, k.blame(err)
	}
	for i := range pages {
		if err := k.unpack(i, data[i*storedPageSize:], data[i*wal.PageSize:]); err != nil {
			return nil, err
		}
	}
	return data[:size], nil
}

func (k *chunk) unpack(i int, stored, page []byte) error {
	if k.checksum(i, stored[:wal.PageSize]) != binary.LittleEndian.Uint32(stored[wal.PageSize:]) {
		return k.blame(fmt.Errorf("%w: page %d of the chunk fails its checksum", wal.ErrDamaged, i))
	}
	copy(page, stored[:wal.PageSize])
	return nil
}

// base is a database file as of the start of a generation. It never changes once built.
type base struct {
	wal.Base
	chunks []*chunk
	refs   atomic.Int32
}

// newBase returns a base that is held once, and whose chunks are yet to be set.
func newBase(pages uint32) *base {
	count := wal.ChunkCount(pages)
	b := &base{Base: wal.Base{Pages: pages, Chunks: make([]wal.Hash, count)}, chunks: make([]*chunk, count)}
	b.refs.Store(1)
	return b
}

// set takes over the caller's hold on k.
func (b *base) set(i int, k *chunk) { b.chunks[i], b.Chunks[i] = k, k.hash }

// share is set for a chunk that someone else holds.
func (b *base) share(i int, k *chunk) {
	k.hold()
	b.set(i, k)
}

func (b *base) release() {
	if b.refs.Add(-1) > 0 {
		return
	}
	for _, k := range b.chunks {
		if k != nil {
			k.release()
		}
	}
}
