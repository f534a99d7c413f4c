package live

import "slices"

// maxPages bounds a set. Past it, every page counts as touched.
const maxPages = 1 << 12

// pageSet has the pages that some commits have changed.
type pageSet struct {
	pages map[uint32]struct{}
	all   bool
}

func (s *pageSet) empty() bool { return !s.all && len(s.pages) == 0 }

func (s *pageSet) add(page uint32) {
	switch {
	case s.all:
	case len(s.pages) == maxPages:
		*s = pageSet{all: true}
	case s.pages == nil:
		s.pages = map[uint32]struct{}{page: {}}
	default:
		s.pages[page] = struct{}{}
	}
}

func (s *pageSet) addAll(other pageSet) {
	s.all = s.all || other.all
	for page := range other.pages {
		s.add(page)
	}
}

// meets is given the sorted pages that a query has read, or none if those are not known.
func (s *pageSet) meets(read []uint32) bool {
	if s.all || len(read) == 0 {
		return !s.empty()
	}
	for page := range s.pages {
		if _, found := slices.BinarySearch(read, page); found {
			return true
		}
	}
	return false
}
