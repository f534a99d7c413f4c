package nearest

import (
	"cmp"
	"container/heap"
	"math"
	"slices"
)

const (
	// In an index of up to exactRows, every row is read.
	exactRows = 1000
	// A list begins with room for firstRoom. Each place is charged for the lists of the best too.
	firstRoom, placeBytes = 2048, 64
)

// scored is a row, and a distance.
type scored struct {
	id       int64
	distance float64
}

func compare(a, b scored) int {
	if a.distance == b.distance {
		return cmp.Compare(a.id, b.id)
	}
	return cmp.Compare(a.distance, b.distance)
}

// best keeps the k least, in a heap with the greatest on top.
type best struct {
	k    int
	rows []scored
}

func (b *best) Len() int           { return len(b.rows) }
func (b *best) Less(i, j int) bool { return compare(b.rows[i], b.rows[j]) > 0 }
func (b *best) Swap(i, j int)      { b.rows[i], b.rows[j] = b.rows[j], b.rows[i] }
func (b *best) Push(row any)       { b.rows = append(b.rows, row.(scored)) }
func (b *best) Pop() any           { panic("the best are only replaced") }

// limit is the distance beyond which a row cannot get in.
func (b *best) limit() float64 {
	if len(b.rows) < b.k {
		return math.Inf(1)
	}
	return b.rows[0].distance
}

func (b *best) add(row scored) {
	if len(b.rows) < b.k {
		heap.Push(b, row)
	} else if compare(row, b.rows[0]) < 0 {
		b.rows[0] = row
		heap.Fix(b, 0)
	}
}

// shortlist gathers the rows that may be among the k nearest, each with the least distance that it may have.
type shortlist struct {
	probe    *probe
	charge   func(bytes int64) error
	seen     int
	hopefuls []scored
	// sure has the rows whose greatest distances are least. No row that is further than all of those matters.
	sure best
}

// offer reports whether the row was kept.
func (s *shortlist) offer(id int64, code []byte) (bool, error) {
	limit := s.sure.limit()
	if s.seen++; s.seen > exactRows && s.probe.dismisses(code, limit) {
		return false, nil
	}
	hope, fear := s.probe.bounds(code)
	if hope > limit && s.seen > exactRows {
		return false, nil
	}
	if len(s.hopefuls) == cap(s.hopefuls) {
		if err := s.makeRoom(); err != nil {
			return false, err
		}
	}
	if s.hopefuls = append(s.hopefuls, scored{id, hope}); fear < limit {
		s.sure.add(scored{id, fear})
	}
	return true, nil
}

func (s *shortlist) makeRoom() error {
	room := cap(s.hopefuls)
	if s.dropBeyond(s.sure.limit()); len(s.hopefuls) < room/2 {
		return nil
	}
	more := max(room, firstRoom)
	err := s.charge(int64(more) * placeBytes)
	if err == nil {
		s.hopefuls = append(make([]scored, 0, room+more), s.hopefuls...)
	}
	return err
}

func (s *shortlist) dropBeyond(limit float64) {
	s.hopefuls = slices.DeleteFunc(s.hopefuls, func(row scored) bool { return row.distance > limit })
}

// settle returns the nearest rows in order. It measures as few as it can.
func (s *shortlist) settle(measure func(id int64) (float64, error)) ([]scored, error) {
	exact := s.seen <= exactRows
	if !exact {
		s.dropBeyond(s.sure.limit())
		slices.SortFunc(s.hopefuls, compare)
	}
	nearest := best{k: s.sure.k}
	for _, row := range s.hopefuls {
		if !exact && row.distance > nearest.limit() {
			break
		}
		distance, err := measure(row.id)
		if err != nil {
			return nil, err
		}
		nearest.add(scored{row.id, distance})
	}
	slices.SortFunc(nearest.rows, compare)
	return nearest.rows, nil
}
