package store

import (
	"sort"
	"sync"
	"sync/atomic"

	"github.com/coveydb/covey/internal/storage/disk"
	"github.com/coveydb/covey/internal/storage/wal"
)

// index finds the frames and commits of one extent. It only grows, as the
// extent does, so it holds for every view whatever is cut, folded or installed.
// It is built when a view first needs it: a copy that only appends has none, until its WAL is long.
type index struct {
	end atomic.Uint64 // all before it is indexed

	mu      sync.RWMutex
	frames  map[uint32][]frameRef // by page, oldest first
	commits []commitRef
}

type frameRef struct {
	offset uint64
	sum    uint32 // lets the frame be checked without the rest of its record
	size   uint16
	full   bool
}

type commitRef struct {
	end   uint64
	pages uint32
}

// indexTo makes the index cover the extent up to length, at least.
func (e *extent) indexTo(length uint64) error {
	if e.index.end.Load() >= length {
		return nil
	}
	return e.blame(e.index.extend(e, length))
}

func (x *index) extend(e *extent, length uint64) error {
	x.mu.Lock()
	defer x.mu.Unlock()
	for r := e.reader(x.end.Load()); x.end.Load() < length; {
		tx, err := r.Next(x.add)
		if err != nil {
			return err
		}
		x.commits = append(x.commits, commitRef{tx.End, tx.Pages})
		x.end.Store(tx.End)
	}
	return nil
}

func (x *index) add(f wal.Frame) error {
	refs := x.frames[f.Page]
	// An attempt that failed in mid-transaction may have added it already.
	if len(refs) == 0 || refs[len(refs)-1].offset < f.Offset {
		x.frames[f.Page] = append(refs, frameRef{f.Offset, disk.Checksum(0, f.Ranges), uint16(len(f.Ranges)), f.Full})
	}
	return nil
}

// pagesAt returns the size of the database at length, if a commit ends there.
func (x *index) pagesAt(length uint64) (uint32, bool) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	i := sort.Search(len(x.commits), func(i int) bool { return x.commits[i].end >= length })
	if i == len(x.commits) || x.commits[i].end != length {
		return 0, false
	}
	return x.commits[i].pages, true
}

// framesOf returns the frames of page n in the transactions [from, to).
func (x *index) framesOf(n uint32, from, to uint64) []frameRef {
	x.mu.RLock()
	refs := x.frames[n]
	x.mu.RUnlock()
	// An empty frame that ends a transaction lies at its very end.
	if len(refs) > 0 && refs[len(refs)-1].offset > to {
		refs = refs[:sort.Search(len(refs), func(i int) bool { return refs[i].offset > to })]
	}
	if len(refs) > 0 && refs[0].offset <= from {
		refs = refs[sort.Search(len(refs), func(i int) bool { return refs[i].offset > from }):]
	}
	return refs
}
