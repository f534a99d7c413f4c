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
}

func (c content) end() uint64 { return c.from + uint64(len(c.wal)) }

// slice returns WAL bytes. It panics if they are not held, which fails the run.
func (c content) slice(from, to uint64) string { return c.wal[from-c.from : to-c.from] }

// at is the database at a WAL length.
func (c content) at(length uint64) string { return c.base + c.slice(c.from, length) }

func (c content) whole() string { return c.base + c.wal }

func (c content) cut(length uint64) content { return content{c.base, c.from, c.slice(c.from, length)} }

func (c content) folded(length uint64) content {
	return content{c.at(length), length, c.slice(length, c.end())}
}

// covers reports whether the content has passed through state.
func (c content) covers(state string) bool {
	if len(state) <= len(c.base) {
		return strings.HasPrefix(c.base, state)
	}
	return strings.HasPrefix(state, c.base) && strings.HasPrefix(c.wal, state[len(c.base):])
}

func (c content) garbled() content {
	return content{strings.Repeat("?", len(c.base)), c.from, strings.Repeat("?", len(c.wal))}
}

// snapshot is a whole copy that never changes. It is a wal.Snapshot of one chunk.
type snapshot struct {
	lineage protocol.Lineage
	content
	// read, unless it is nil, waits for whatever holds the bytes.
	read func(context.Context) error
}

func (s snapshot) Lineage() protocol.Lineage { return s.lineage }
func (snapshot) Release()                    {}

func (s snapshot) Base() wal.Base {
	return wal.Base{Pages: 1, Chunks: []wal.Hash{sha256.Sum256([]byte(s.base))}}
}

func (s snapshot) ReadChunk(context.Context, int) ([]byte, error) { return []byte(s.base), nil }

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
	var log strings.Builder
	l := src.Lineage()
	base, err := src.ReadChunk(ctx, 0)
	if err == nil {
		err = src.WriteWAL(ctx, &log, l.Base().Length, l.Length)
	}
	return snapshot{lineage: l, content: content{string(base), l.Base().Length, log.String()}}, err
}

// state is all that a node stores for one object.
type state struct {
	protocol.Member
	content
}
