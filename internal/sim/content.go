package sim

import (
	"strings"

	"github.com/coveydb/covey/internal/protocol"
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

// image is a whole copy, as it is staged or read from another node.
type image struct {
	lineage protocol.Lineage
	content
}

func (i image) until(p protocol.Position) image { return image{i.lineage.Until(p), i.cut(p.Length)} }

// replica is all that a node stores for one object.
type replica struct {
	protocol.Member
	content
}

// image is the copy, or nothing if it fails its checksums.
func (r replica) image() image {
	if r.Damaged {
		return image{}
	}
	return image{r.Lineage, r.content}
}
