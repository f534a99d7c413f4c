package placement

import (
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/coveydb/covey/internal/format"
)

func TestTheLevelRisesOnlyIfEveryRegisteredNodeAllowsIt(t *testing.T) {
	t.Parallel()
	ctx, etcd := t.Context(), startLocal(t, "127.0.0.1:0").Endpoint
	// Neither follows etcd by itself, so what each knows is up to the test.
	join := func(node Node) *Store {
		connections := newPool(clientv3.Config{})
		connections.useRemote([]string{etcd})
		s := newStore(Options{Cluster: "c", Level: format.At(format.First), Log: testLog(t)}, connections)
		t.Cleanup(s.Close)
		check(t, s.Register(ctx, node, 100*testTTL))
		return s
	}
	newer := join(Node{ID: "newer", Format: format.Newest})
	wantAfterRaise := func(want format.Level) {
		t.Helper()
		check(t, newer.RaiseLevel(ctx, format.Newest))
		if check(t, newer.Refresh(ctx)); newer.Level() != want {
			t.Fatalf("the level is %d, want %d", newer.Level(), want)
		}
	}
	older := join(Node{ID: "older"})
	wantAfterRaise(format.First) // before it has heard of the older node
	wantAfterRaise(format.First) // and after
	check(t, newer.Expel(ctx, older.Self()))
	check(t, newer.Refresh(ctx))
	wantAfterRaise(format.Newest)

	// A node that has not heard of the rise does not undo it, and one that has mends an etcd that forgot it.
	check(t, older.Adopt(ctx))
	if check(t, older.Refresh(ctx)); older.Level() != format.Newest {
		t.Fatalf("the level fell to %d", older.Level())
	}
	must(newer.txn(ctx, together(clientv3.OpPut("/covey/cluster", `{"version":1,"id":"c"}`))))
	newer.level.Raise(format.Newest)
	check(t, newer.Adopt(ctx))
	if check(t, older.Refresh(ctx)); older.Level() != format.Newest {
		t.Fatalf("the level stayed at %d", older.Level())
	}
}
