package history_test

import (
	"strings"
	"testing"
	"time"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/maintain/history"
)

// wantOperations takes the kinds, newest first, each with a + if it can be undone.
func (w *world) wantOperations(s *history.Service, name, want string) client.Operations {
	w.t.Helper()
	found, err := s.Operations(w.t.Context(), name, 100)
	w.check(err)
	var kinds []string
	for _, o := range found.Operations {
		if !o.UndoAt.IsZero() {
			o.Kind += "+"
		}
		kinds = append(kinds, o.Kind)
	}
	if got := strings.Join(kinds, " "); got != want || found.More {
		w.t.Fatalf("the operations of %s are %q, want %q: %+v", name, got, want, found)
	}
	return found
}

func TestOperationsAreListedWithWhatUndoesThem(t *testing.T) {
	t.Parallel()
	atLevels(t, func(w *world, s *history.Service, first bool) {
		n, ctx := w.Nodes[0], w.t.Context()
		n.Exec("a", table, "INSERT INTO t VALUES (1, 'one')")
		early := instant()
		w.rotate(n, "a", overwrite(2, 20_000))
		file := w.export(s, "a", now)
		restored, err := s.RestoreWithWarning(ctx, "a", early)
		w.check(err)
		for range 3 {
			w.rotate(n, "a", overwrite(3, 20_000))
		}
		w.check(s.Import(ctx, "a", file, true))
		w.check(s.Delete(ctx, "a", false))
		n.Exec("a", table, "INSERT INTO t VALUES (9, 'anew')")
		w.rotate(n, "a", overwrite(8, 20_000))
		w.check(s.Delete(ctx, "a", false))
		w.check(s.Restore(ctx, "a", early))
		w.check(s.Fork(ctx, "a", "b", now))
		w.check(s.Delete(ctx, "a", false))

		want, wantFork := "delete+ restore delete+ create delete+ import+ restore+ create", "fork"
		if first {
			want, wantFork = "delete+ create delete+ create delete+ replace+ replace+ create", "create"
		}
		found, fork := w.wantOperations(s, "a", want), w.wantOperations(s, "b", wantFork)
		restore := found.Operations[6]
		if !found.Deleted || fork.Deleted || !found.Restorable.To.Equal(found.Operations[0].UndoAt) || !restore.UndoAt.Equal(restored.UndoAt) {
			w.t.Errorf("%+v, after %+v", found, restored)
		}
		if !first && (!restore.RestoredTo.Equal(early) || !found.Operations[1].RestoredTo.Equal(early) || fork.Operations[0].Parent != "a") {
			w.t.Errorf("%+v and %+v, after restores to %v", found, fork, early)
		}
		for i, ids := range map[int]string{0: "1", 2: "8 9", 4: "1 2", 5: "1 3", 6: "1 2"} {
			w.wantPlain(w.export(s, "a", found.Operations[i].UndoAt), "SELECT id FROM t", ids)
		}
		for limit, more := range map[int]bool{4: true, 7: true, 8: false} {
			if page, err := s.Operations(ctx, "a", limit); err != nil || len(page.Operations) != limit || page.More != more {
				w.t.Errorf("limit %d: %+v, %v", limit, page, err)
			}
		}
	})
}

func TestOperationsReachAsFarAsTheHistory(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1)
	w.archive = w.Nodes[0].Archive()
	n, s, ctx := w.Nodes[0], w.on(w.Nodes[0]), t.Context()
	_, err := s.Operations(ctx, "a", 1)
	w.wantCode(err, call.CodeNotFound)
	n.Exec("a", table)
	w.check(s.Restore(ctx, "a", instant()))
	between := instant()
	w.check(s.Restore(ctx, "a", between))
	w.wantOperations(s, "a", "restore+ restore+ create")
	w.collect(between)
	w.wantOperations(s, "a", "restore+ restore")
	w.rotate(n, "a", overwrite(1, 20_000))

	// What is past the retention is hidden before it is collected.
	s.Retention = time.Nanosecond
	w.wantOperations(s, "a", "")
	s.Retention = time.Hour

	w.check(s.Delete(ctx, "a", true))
	_, err = s.Operations(ctx, "a", 1)
	w.wantCode(err, call.CodeNotFound)
	n.Exec("a", table)
	w.wantOperations(s, "a", "create")
	w.check(s.Delete(ctx, "a", true))
	_, err = s.Create(ctx, "a", history.Origin{})
	w.check(err)
	w.wantOperations(s, "a", "create")
}

func TestADeletionPastTheRetentionIsNotListed(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1)
	n, s := w.Nodes[0], w.on(w.Nodes[0])
	n.Exec("a", table)
	w.check(s.Delete(t.Context(), "a", false))
	n.Exec("a", table)
	s.Retention = 0
	if found, err := s.Operations(t.Context(), "a", 10); err != nil || len(found.Operations) != 1 || found.Operations[0].Kind != "create" {
		t.Errorf("got %+v, %v; want the creation alone", found.Operations, err)
	}
}
