// Package wal defines how a database is stored: a base of content-addressed
// chunks, and a write-ahead log of transactions that change its pages.
package wal

import (
	"context"
	"crypto/sha256"
	"errors"
	"io"

	"github.com/coveydb/covey/internal/protocol"
)

const (
	// PageSize is the page size of every object.
	PageSize = 4096
	// ChunkPages is the number of pages in each chunk of a base but the last.
	ChunkPages = 256
	// ChunkSize is the size of a whole chunk.
	ChunkSize = ChunkPages * PageSize
)

// ErrDamaged marks stored or received bytes that fail their checksum or hash.
var ErrDamaged = errors.New("damaged data")

// ErrNoRoom marks a read that has fetched a missing chunk, which the disk then refused.
var ErrNoRoom = errors.New("the disk did not take a fetched chunk")

// View is a database as of one commit. It never changes, and is safe for
// concurrent use until it is released.
type View interface {
	// Pages is the size of the database. It is 0 before the first write.
	Pages() uint32
	// ReadPage fills page with page number n, counted from 1.
	ReadPage(n uint32, page []byte) error
	// Length is the WAL length of the commit. Under one epoch, views of one
	// length have the same content.
	Length() uint64
	// Release ends this use of the view. Call it once.
	Release()
}

// Interruptible is a View whose pages may have to be fetched first.
type Interruptible interface {
	// ReadPageUntil is ReadPage, but returns ctx's error if that ends during a wait
	// for a fetch. It looks at ctx only if it has to wait.
	ReadPageUntil(ctx context.Context, n uint32, page []byte) error
}

// ReadPageUntil reads a page of any view.
func ReadPageUntil(ctx context.Context, view View, n uint32, page []byte) error {
	if lazy, ok := view.(Interruptible); ok {
		return lazy.ReadPageUntil(ctx, n, page)
	}
	return view.ReadPage(n, page)
}

// Changes is what one transaction wrote.
type Changes interface {
	// Pages is the size of the database after the transaction.
	Pages() uint32
	// Each visits the written pages, none beyond Pages, in rising order. A page
	// that the database grew by but that was never written reads as zeros.
	// The bytes are valid only during the visit.
	Each(visit func(n uint32, page []byte) error) error
}

// Noted is Changes that may come with a note: bytes that the WAL keeps with the transaction, and that no page depends on.
type Noted interface {
	// Note is nil if there is none.
	Note() *io.SectionReader
}

// Hash is a SHA-256 digest.
type Hash [sha256.Size]byte

// Base names a database file by the hashes of its chunks.
type Base struct {
	Pages  uint32
	Chunks []Hash
}

// Bytes is the size of the file.
func (b Base) Bytes() uint64 { return uint64(b.Pages) * PageSize }

// Digest identifies the whole base.
func (b Base) Digest() Hash {
	h := sha256.New()
	for i := range b.Chunks {
		h.Write(b.Chunks[i][:])
	}
	return Hash(h.Sum(nil))
}

// Source is a whole copy of an object that does not change while it is read:
// a node's own, a peer's or the bucket's. It is safe for concurrent use.
type Source interface {
	Lineage() protocol.Lineage
	// Base is the base at Lineage().Base().
	Base() Base
	// ReadChunk returns the i-th chunk of the base.
	ReadChunk(ctx context.Context, i int) ([]byte, error)
	// WriteWAL writes the WAL bytes [from, to) to w.
	WriteWAL(ctx context.Context, w io.Writer, from, to uint64) error
}

// ChunkFetcher returns the chunk with a hash, which it has checked.
type ChunkFetcher func(Hash) ([]byte, error)

// Snapshot is a Source that is kept as it is until it is released.
type Snapshot interface {
	Source
	Release()
}
