package store

import (
	"slices"
	"sync/atomic"
)

// content is the files of a copy: a base, and the spans of its WAL in order. It
// never changes, so a hold on it is all that a reader needs. It has no length of
// its own, so that an append to its last extent leaves it as it is.
type content struct {
	base  *base
	spans []span
	refs  atomic.Int32
}

// span is the part of an extent that a copy uses. It ends where the next one
// begins, or at the copy's length.
type span struct {
	*extent
	from uint64
}

// newContent holds the files, and is itself held once.
func newContent(b *base, spans []span) *content {
	b.refs.Add(1)
	for _, s := range spans {
		s.hold()
	}
	c := &content{base: b, spans: spans}
	c.refs.Store(1)
	return c
}

func emptyContent() *content {
	b := newBase(0)
	defer b.release()
	return newContent(b, nil)
}

func (c *content) hold() *content {
	c.refs.Add(1)
	return c
}

func (c *content) release() {
	if c.refs.Add(-1) > 0 {
		return
	}
	c.base.release()
	for _, s := range c.spans {
		s.release()
	}
}

// spanEnd is where the i-th span ends in a WAL of that length.
func (c *content) spanEnd(i int, length uint64) uint64 {
	if i+1 < len(c.spans) {
		return min(c.spans[i+1].from, length)
	}
	return length
}

// before returns the spans that hold something below length.
func (c *content) before(length uint64) []span {
	n := len(c.spans)
	for n > 0 && c.spans[n-1].from >= length {
		n--
	}
	return slices.Clip(c.spans[:n])
}

// since returns the spans of the WAL [from, length).
func (c *content) since(from, length uint64) []span {
	var spans []span
	for i, s := range c.spans {
		if c.spanEnd(i, length) > from {
			spans = append(spans, span{s.extent, max(s.from, from)})
		}
	}
	return spans
}

// continued returns new content whose WAL goes on in e at from.
func (c *content) continued(e *extent, from uint64) *content {
	return newContent(c.base, append(c.before(from), span{e, from}))
}

// covers reports whether the WAL, of that length, has the bytes [from, to) in e.
func (c *content) covers(e *extent, from, to, length uint64) bool {
	for i, s := range c.spans {
		if s.extent == e && s.from <= from && to <= c.spanEnd(i, length) {
			return true
		}
	}
	return false
}

// damaged reports whether a read of any of the files has failed its check.
func (c *content) damaged() bool {
	return slices.ContainsFunc(c.spans, func(s span) bool { return s.damaged.Load() }) ||
		slices.ContainsFunc(c.base.chunks, func(k *chunk) bool { return k.damaged.Load() })
}
