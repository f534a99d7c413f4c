package engine

import (
	"maps"
	"math"
	"slices"
)

// maxReadSetPages is 64 MB. Nearly any commit touches what a larger read has seen.
const maxReadSetPages = 1 << 14

// readSet has the pages that a call has read. While none of them changes, nor does its answer.
type readSet map[uint32]struct{}

func (s readSet) add(page uint32) {
	if s != nil && len(s) <= maxReadSetPages {
		s[page] = struct{}{}
	}
}

// list is nil if the pages are not known.
func (s readSet) list() []uint32 {
	if s == nil || len(s) > maxReadSetPages {
		return nil
	}
	s.add(1) // for the schema, which the connection may have known already
	return slices.Sorted(maps.Keys(s))
}

// noteReadsIn comes before attach. It has SQLite drop its cache, which would hide pages from the set.
func (f *pageFile) noteReadsIn(s readSet) {
	if f.readSet = s; s != nil && !f.locked {
		f.length = math.MaxUint64
	}
}
