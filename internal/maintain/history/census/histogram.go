package census

import (
	"math/bits"
	"slices"
	"sync"
	"time"

	"github.com/coveydb/covey/client"
)

// histogram sorts commits into the equal parts of a range. It is safe for concurrent use.
type histogram struct {
	from, to time.Time

	mu    sync.Mutex
	slots []client.CommitSlot
}

func newHistogram(from, to time.Time, slots int) *histogram {
	// Commits have no monotonic reading, so the range's width must not go by one.
	return &histogram{from: from.Round(0), to: to.Round(0), slots: make([]client.CommitSlot, slots)}
}

// index is -1 before the range, and the number of slots after it.
func (h *histogram) index(at time.Time) int {
	switch {
	case at.Before(h.from):
		return -1
	case at.After(h.to):
		return len(h.slots)
	case at.Equal(h.to):
		return len(h.slots) - 1
	}
	// Nanoseconds times slots pass 64 bits within about a year.
	high, low := bits.Mul64(uint64(at.Sub(h.from)), uint64(len(h.slots)))
	index, _ := bits.Div64(high, low, uint64(h.to.Sub(h.from)))
	return int(index)
}

// overlaps reports whether the range has any of the time from first to last.
func (h *histogram) overlaps(first, last time.Time) bool {
	return !last.Before(h.from) && !first.After(h.to)
}

// add ignores a time outside the range.
func (h *histogram) add(at time.Time, commits int64) {
	if !h.overlaps(at, at) {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	index := h.index(at)
	slot := &h.slots[index]
	if slot.Commits == 0 || at.Before(slot.First) {
		slot.First = at.UTC()
	}
	if at.After(slot.Last) {
		slot.Last = at.UTC()
	}
	slot.Index, slot.Commits = index, slot.Commits+commits
}

func (h *histogram) filled() []client.CommitSlot {
	return slices.DeleteFunc(slices.Clone(h.slots), func(s client.CommitSlot) bool { return s.Commits == 0 })
}
