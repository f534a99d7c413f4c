package history_test

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/archive/bucket/buckettest"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/maintain/history"
)

// commits also checks that each time lies in its slot.
func (w *world) commits(s *history.Service, from, to time.Time, slots int) (found client.Commits, total int64) {
	w.t.Helper()
	found, err := s.Commits(w.t.Context(), "a", from, to, slots)
	w.check(err)
	edge := func(i int) time.Time {
		return found.From.Add(found.To.Sub(found.From) * time.Duration(i) / time.Duration(slots))
	}
	for i, slot := range found.Slots {
		if total += slot.Commits; slot.Commits < 1 || slot.First.Before(edge(slot.Index)) || slot.Last.Before(slot.First) ||
			slot.Last.After(edge(slot.Index+1)) || i > 0 && slot.Index <= found.Slots[i-1].Index {
			w.t.Fatalf("from %v to %v in %d: %+v", found.From, found.To, slots, slot)
		}
	}
	return found, total
}

// countGets counts the reads of keys that end so.
func (w *world) countGets(suffix string) *atomic.Int64 {
	gets := new(atomic.Int64)
	w.Bucket.SetFaults(func(op, key string) buckettest.Fault {
		if op == bucket.OpGet && strings.HasSuffix(key, suffix) {
			gets.Add(1)
		}
		return buckettest.Healthy
	})
	return gets
}

func TestCommitsAreCountedExactly(t *testing.T) {
	t.Parallel()
	atLevels(t, func(w *world, s *history.Service, _ bool) {
		n, ctx := w.Nodes[0], w.t.Context()
		_, err := s.Commits(ctx, "a", now, now, 1)
		w.wantCode(err, call.CodeNotFound)
		const rows = 60
		n.Exec("a", table)
		after := []time.Time{instant()} // the commit of each row
		for id := 1; id <= rows; id++ {
			n.Exec("a", overwrite(id, 3000))
			if after = append(after, instant()); id%20 == 10 {
				w.check(s.Restore(ctx, "a", instant()))
			}
		}
		// The last rows are not in the bucket yet.
		if found, total := w.commits(s, now, now, 100); !found.Exact || total != rows+1 {
			w.t.Fatalf("%d commits in %+v", total, found)
		}
		for first := 1; first <= rows; first += 7 {
			for last := first; last <= rows; last += 11 {
				if found, total := w.commits(s, after[first-1], after[last], 5); !found.Exact || total != int64(last-first+1) {
					w.t.Fatalf("rows %d to %d: %d commits in %+v", first, last, total, found)
				}
			}
		}

		w.seal()
		sealed := w.manifest("a").Revision
		found, _ := w.commits(s, after[0], now, 8)
		if w.manifest("a").Revision != sealed {
			w.t.Error("the object was woken")
		}
		w.check(s.Delete(ctx, "a", false))
		var before int64
		for _, slot := range found.Slots {
			w.wantPlain(w.export(s, "a", slot.First.Add(-time.Microsecond)), "SELECT count(*) FROM t", fmt.Sprint(before))
			before += slot.Commits
			w.wantPlain(w.export(s, "a", slot.Last), "SELECT count(*) FROM t", fmt.Sprint(before))
			if _, total := w.commits(s, slot.Last, slot.Last, 3); total != 1 {
				w.t.Errorf("%d commits at %v", total, slot.Last)
			}
		}

		start, _, err := s.Range(ctx, "a")
		w.check(err)
		if wide, total := w.commits(s, time.Unix(1, 0), time.Now().Add(time.Hour), 500); total != rows+1 || !wide.From.Equal(start) || wide.To.After(time.Now()) {
			w.t.Errorf("%d commits from %v to %v", total, wide.From, wide.To)
		}
		_, err = s.Commits(ctx, "a", after[2], after[1], 1)
		w.wantCode(err, call.CodeBadRequest, "is after")
	})
}

func TestCommitsOfMuchWALAreEstimated(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1)
	n, s := w.Nodes[0], w.on(w.Nodes[0])
	n.Exec("a", table)
	var after []time.Time
	for range 40 {
		n.Exec("a", overwrite(1, 1<<20))
		after = append(after, instant())
	}
	w.seal()
	segments := w.countGets(".segment")
	found, total := w.commits(s, now, now, 20)
	if found.Exact || total < 20 || total > 120 || len(found.Slots) < 2 || segments.Load() > 2 {
		t.Fatalf("%d commits, from %d segments, in %+v", total, segments.Load(), found)
	}
	for _, slot := range found.Slots {
		if zoomed, total := w.commits(s, slot.Last, slot.Last, 1); !zoomed.Exact || total != 1 {
			t.Errorf("at %v: %+v", slot.Last, zoomed)
		}
	}
	if zoomed, total := w.commits(s, after[9], after[14], 20); !zoomed.Exact || total != 5 {
		t.Errorf("%d commits in %+v", total, zoomed)
	}
}

func TestTheCommitsBeforeALargeWriteAreCounted(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 3)
	n, s := w.Nodes[0], w.on(w.Nodes[0])
	n.Exec("a", table)
	from := instant()
	for i := range 5 {
		n.Exec("a", overwrite(i, 10))
	}
	to := instant()
	n.Exec("a", "BEGIN", overwrite(20, 20<<20), overwrite(40, 20<<20), "COMMIT")
	if found, total := w.commits(s, from, to, 50); total != 5 || !found.Exact {
		t.Errorf("%d commits in %+v, want exactly 5", total, found)
	}
}

func TestALongHistoryIsNotReadWhole(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1)
	n, s := w.Nodes[0], w.on(w.Nodes[0])
	n.Exec("a", table)
	w.Eventually("the history is long", func() bool {
		for range 20 {
			n.Exec("a", overwrite(1, 40_000))
			_, err := n.Flush(t.Context(), "a")
			w.check(err)
		}
		earlier := w.manifest("a").Earlier
		return len(earlier) > 0 && earlier[0].Number > 400
	})
	w.seal()
	last, records := w.manifest("a").Image.LastCommit(), w.countGets(".history")
	found, _ := w.commits(s, now, last, 4)
	var indexes []int
	for _, slot := range found.Slots {
		indexes = append(indexes, slot.Index)
	}
	if found.Exact || !slices.Equal(indexes, []int{0, 1, 2, 3}) || !found.Slots[3].Last.Equal(last) || records.Load() > 300 {
		t.Errorf("%d records gave %+v", records.Load(), found)
	}
	records.Store(0)
	if w.wantOperations(s, "a", "create"); records.Load() > 30 {
		t.Errorf("one operation took %d records", records.Load())
	}
}
