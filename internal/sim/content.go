package sim

import (
	"context"
	"crypto/sha256"
	"io"
	"strings"

	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/storage/wal"
)

// content is the bytes of a copy. A simulated database is the text of every
// write that it has had, such as "w3,w7..,w9,", and its WAL is the same text.
// No two writes are alike, so a wrong cut or graft shows as wrong data, and one
// state follows from another exactly when it begins with it.
type content struct {
	// base is the database at WAL length from.
	base string
	from uint64
	wal  string
	// lazy is set if the base was staged without its bytes, which only the checks may then look at.
	lazy *lazyChunk
}

// lazyChunk is shared by all that have the same base, as a file would be.
type lazyChunk struct{ fetched bool }

func (c content) missing() bool { return c.lazy != nil && !c.lazy.fetched }

func (c content) hash() wal.Hash { return sha256.Sum256([]byte(c.base)) }

func (c content) end() uint64 { return c.from + uint64(len(c.wal)) }

// slice returns WAL bytes. It panics if they are not held, which fails the run.
func (c content) slice(from, to uint64) string { return c.wal[from-c.from : to-c.from] }

// at is the database at a WAL length.
func (c content) at(length uint64) string { return c.base + c.slice(c.from, length) }

func (c content) whole() string { return c.base + c.wal }

func (c content) cut(length uint64) content {
	return content{c.base, c.from, c.slice(c.from, length), c.lazy}
}

func (c content) folded(length uint64) content {
	return content{base: c.at(length), from: length, wal: c.slice(length, c.end())}
}

// covers reports whether the content has passed through state.
func (c content) covers(state string) bool {
	if len(state) <= len(c.base) {
		return strings.HasPrefix(c.base, state)
	}
	return strings.HasPrefix(state, c.base) && strings.HasPrefix(c.wal, state[len(c.base):])
}

func (c content) garbled() content {
	return content{base: strings.Repeat("?", len(c.base)), from: c.from, wal: strings.Repeat("?", len(c.wal))}
}

// snapshot is a whole copy that never changes. It is a wal.Snapshot of one chunk.
type snapshot struct {
	lineage protocol.Lineage
	content
	// read, unless it is nil, waits for whatever holds the bytes.
	read func(context.Context) error
	// chunk, unless it is nil, waits for the base.
	chunk func(context.Context, content) error
}

func (s snapshot) Lineage() protocol.Lineage { return s.lineage }
func (snapshot) Release()                    {}

func (s snapshot) Base() wal.Base {
	return wal.Base{Pages: 1, Chunks: []wal.Hash{s.hash()}}
}

func (s snapshot) ReadChunk(ctx context.Context, _ int) ([]byte, error) {
	if s.chunk != nil {
		if err := s.chunk(ctx, s.content); err != nil {
			return nil, err
		}
	}
	return []byte(s.base), nil
}

func (s snapshot) WriteWAL(ctx context.Context, w io.Writer, from, to uint64) error {
	if s.read != nil {
		if err := s.read(ctx); err != nil {
			return err
		}
	}
	_, err := io.WriteString(w, s.slice(from, to))
	return err
}

// readWhole waits while it reads a source.
func readWhole(ctx context.Context, src wal.Source) (snapshot, error) {
	base, err := src.ReadChunk(ctx, 0)
	if err != nil {
		return snapshot{}, err
	}
	whole, err := readWAL(ctx, src)
	whole.base = string(base)
	return whole, err
}

// readWAL waits while it reads all of a source but its base.
func readWAL(ctx context.Context, src wal.Source) (snapshot, error) {
	var log strings.Builder
	l := src.Lineage()
	err := src.WriteWAL(ctx, &log, l.Base().Length, l.Length)
	return snapshot{lineage: l, content: content{from: l.Base().Length, wal: log.String()}}, err
}

// state is all that a node stores for one object.
type state struct {
	protocol.Member
	content
}
