package history_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/maintain/history"
)

func until(expires time.Time) history.Lifetime {
	return func(context.Context) (time.Time, time.Time, error) { return expires, time.Now().Add(time.Minute), nil }
}

func (w *world) wantCard(name, parent string, expires, restoredTo time.Time) {
	w.t.Helper()
	if c := w.manifest(name).Card; c.Parent != parent || !c.Expires.Equal(expires) || !c.RestoredTo.Equal(restoredTo) {
		w.t.Fatalf("the card of %s is %+v, want %+v", name, c, archive.Card{Parent: parent, Expires: expires, RestoredTo: restoredTo})
	}
}

func TestACardFollowsItsObjectAndEachArrivalIsAnnounced(t *testing.T) {
	t.Parallel()
	w, ctx := newWorld(t, 1), t.Context()
	n, never, later := w.Nodes[0], time.Time{}, time.Now().Add(time.Hour)
	s := w.on(n)
	s.Archive = n.Archive()
	var arrived []string
	s.Arrived = func(_ context.Context, name string, _ bool) string {
		arrived = append(arrived, name)
		return "mind " + name
	}

	made, err := s.Create(ctx, "Src", history.Origin{})
	if w.check(err); made != (history.Created{Warning: "mind src"}) {
		t.Fatal(made)
	}
	w.wantCard("src", "", never, never)
	n.Want("src", "SELECT count(*) FROM sqlite_schema", "0")
	n.Exec("src", table, "INSERT INTO t VALUES (1, 'one')")
	_, err = s.Create(ctx, "src", history.Origin{})
	w.wantCode(err, call.CodeExists)
	_, err = s.Create(ctx, "copy", history.Origin{From: "none"})
	w.wantCode(err, call.CodeNotFound)

	_, err = s.Create(ctx, "copy", history.Origin{From: "SRC", Lifetime: until(later)})
	w.check(err)
	w.wantCard("copy", "src", later, never)
	w.wantCode(s.DeleteExpired(ctx, "copy"), call.CodeNotFound)

	at := instant()
	w.check(s.Restore(ctx, "copy", at))
	n.Exec("copy", "INSERT INTO t VALUES (2, 'since')")
	done, err := s.RestoreOnce(ctx, "copy", at)
	if w.check(err); !done.Repeated {
		t.Fatal(done)
	}
	n.Want("copy", "SELECT v FROM t", "one since")
	w.wantCard("copy", "src", later, at)

	w.check(s.Import(ctx, "copy", w.export(s, "src", now), true))
	w.wantCard("copy", "src", later, never)
	w.check(s.Delete(ctx, "copy", false))
	done, err = s.RestoreOnce(ctx, "copy", at)
	if w.check(err); !done.WasDeleted || done.Warning != "mind copy" {
		t.Fatal(done)
	}
	w.wantCard("copy", "src", never, at)
	if got := strings.Join(arrived, " "); got != "src copy copy copy copy" {
		t.Errorf("arrived: %s", got)
	}
	w.wantSound()
}

func TestExpirySparesANewObjectOfTheName(t *testing.T) {
	t.Parallel()
	w, ctx := newWorld(t, 1), t.Context()
	n := w.Nodes[0]
	s := w.on(n)
	s.Archive = n.Archive()
	for _, name := range []string{"expired", "reused"} {
		_, err := s.Create(ctx, name, history.Origin{Lifetime: until(time.Now())})
		w.check(err)
	}
	w.check(s.DeleteExpired(ctx, "expired"))
	if !w.manifest("expired").Deleted {
		t.Error("it is still there")
	}
	late := w.interrupting(n, func() {
		w.check(s.Delete(ctx, "reused", false))
		n.Exec("reused", table, "INSERT INTO t VALUES (1, 'new')")
	})
	w.wantCode(late.DeleteExpired(ctx, "reused"), call.CodeNotFound)
	n.Want("reused", "SELECT v FROM t", "new")
}

func TestNothingIsPublishedOnceItsMarkerMayBeGone(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1)
	s := w.on(w.Nodes[0])
	s.Archive = w.Nodes[0].Archive()
	_, err := s.Create(t.Context(), "late", history.Origin{Lifetime: func(context.Context) (time.Time, time.Time, error) {
		return time.Now(), time.Now(), nil
	}})
	if w.wantCode(err, call.CodeUnavailable, "deadline"); w.manifest("late").Exists() {
		t.Error("it was published")
	}
}
