package placement

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"

	"github.com/coveydb/covey/internal/format"
	"github.com/coveydb/covey/internal/protocol"
)

const testTTL = 4 * time.Second

func testLog(t testing.TB) *slog.Logger { return slog.New(slog.NewTextHandler(t.Output(), nil)) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	deadline, tick := time.After(time.Minute), time.Tick(10*time.Millisecond)
	for !holds() {
		select {
		case <-tick:
		case <-deadline:
			t.Fatalf("never happened: %s", what)
		}
	}
}

func startLocal(t testing.TB, listen string) *Local {
	etcd := must(StartLocal(t.Context(), t.TempDir(), listen, testLog(t)))
	t.Cleanup(etcd.Close)
	return etcd
}

func dial(t testing.TB, endpoints ...string) *Store {
	s := Dial(Options{Cluster: "c", Log: testLog(t)}, External{Endpoints: endpoints})
	t.Cleanup(s.Close)
	return s
}

func register(t testing.TB, s *Store, id protocol.NodeID) *Store {
	t.Helper()
	check(t, s.Register(t.Context(), Node{ID: id, Name: string(id)}, testTTL))
	return s
}

func awaitNodes(t testing.TB, s *Store, want ...protocol.NodeID) {
	t.Helper()
	for deadline := time.After(time.Minute); ; {
		changed := s.Changed()
		if slices.EqualFunc(s.Nodes(), want, func(n Node, id protocol.NodeID) bool { return n.ID == id }) {
			return
		}
		select {
		case <-changed:
		case <-deadline:
			t.Fatalf("nodes are %v, want %v", s.Nodes(), want)
		}
	}
}

func wantClaim(t testing.TB, s *Store, object string, from Lease, holder protocol.NodeID) Lease {
	t.Helper()
	lease, err := s.Claim(t.Context(), object, from)
	if err != nil || lease.Holder != holder {
		t.Fatalf("claim of %s by %s = %+v, %v; want holder %s", object, s.Self().ID, lease, err, holder)
	}
	wantHolder(t, s, object, lease)
	return lease
}

func wantHolder(t testing.TB, s *Store, object string, want Lease) {
	t.Helper()
	if got, err := s.Holder(t.Context(), object); err != nil || got != want {
		t.Fatalf("holder of %s = %+v, %v; want %+v", object, got, err, want)
	}
}

func TestLeases(t *testing.T) {
	t.Parallel()
	etcd := startLocal(t, "127.0.0.1:0")
	testLeases(t, dial(t, etcd.Endpoint), dial(t, etcd.Endpoint))
}

func testLeases(t *testing.T, a, b *Store) {
	ctx := t.Context()
	if _, err := a.Claim(ctx, "x", Lease{}); !errors.Is(err, errNotRegistered) {
		t.Fatalf("claim before Register: %v", err)
	}
	register(t, a, "a")
	register(t, b, "b")

	wantHolder(t, b, "x", Lease{})
	first := wantClaim(t, a, "x", Lease{}, "a")
	if again := wantClaim(t, a, "x", Lease{}, "a"); again != first {
		t.Fatalf("a repeated claim changed the lease: %+v, then %+v", first, again)
	}
	wantClaim(t, b, "x", Lease{}, "a")

	// T11: only the very lease that was seen can be taken early, or freed.
	second := wantClaim(t, b, "x", first, "b")
	wantClaim(t, a, "x", first, "b")
	check(t, a.Free(ctx, "x", first))
	check(t, a.FreeDead(ctx, "x"))
	wantHolder(t, a, "x", second)
	check(t, b.Free(ctx, "x", second))
	wantHolder(t, a, "x", Lease{})
	wantClaim(t, a, "x", second, "a")

	// A node that starts again, or leaves, frees its leases at once.
	wantClaim(t, a, "y", Lease{}, "a")
	wantClaim(t, a, "z", Lease{}, "a")
	register(t, a, "a")
	wantHolder(t, b, "x", Lease{})
	wantClaim(t, b, "x", Lease{}, "b")
	if dead := must(b.Sweep(ctx)); !slices.Equal(dead, []string{"y", "z"}) {
		t.Fatalf("swept %v", dead)
	}
	check(t, b.FreeDead(ctx, "y"))
	check(t, b.Deregister(ctx))
	if dead := must(a.Sweep(ctx)); !slices.Equal(dead, []string{"x", "z"}) {
		t.Fatalf("swept %v", dead)
	}
	wantClaim(t, a, "x", Lease{}, "a")
}

func TestStaleSnapshotStealsNoLease(t *testing.T) {
	t.Parallel()
	etcd := startLocal(t, "127.0.0.1:0")
	a := register(t, dial(t, etcd.Endpoint), "a")
	check(t, a.refreshing.Acquire(t.Context(), 1))
	defer a.refreshing.Release(1)
	wantClaim(t, register(t, dial(t, etcd.Endpoint), "b"), "x", Lease{}, "b")
	wantClaim(t, a, "x", Lease{}, "b")
}

func claimAll(t testing.TB, s *Store, objects int) []Lease {
	leases := make([]Lease, objects)
	var group errgroup.Group
	for i := range objects {
		group.Go(func() (err error) {
			leases[i], err = s.Claim(t.Context(), fmt.Sprint("o", i), Lease{})
			return err
		})
	}
	if err := group.Wait(); err != nil {
		t.Error(err)
	}
	return leases
}

func TestRacingClaimsAgreeAndSweepPages(t *testing.T) {
	t.Parallel()
	etcd := startLocal(t, "127.0.0.1:0")
	a, b := register(t, dial(t, etcd.Endpoint), "a"), register(t, dial(t, etcd.Endpoint), "b")
	byA := make(chan []Lease)
	go func() { byA <- claimAll(t, a, 100) }()
	if byB := claimAll(t, b, 100); !slices.Equal(<-byA, byB) {
		t.Fatal("two claimants were told of different leases")
	}
	for from := 0; from <= sweepPageKeys; from += 100 {
		var puts steps
		for i := range 100 {
			puts = append(puts, clientv3.OpPut(fmt.Sprint(a.leasesPrefix(), "dead", from+i), leaseValue("gone", 1)))
		}
		must(a.txn(t.Context(), together(puts...)))
	}
	if dead := must(a.Sweep(t.Context())); len(dead) != sweepPageKeys+100 {
		t.Fatalf("swept %d dead leases", len(dead))
	}
}

func TestSnapshotFollowsNodes(t *testing.T) {
	t.Parallel()
	etcd := startLocal(t, "127.0.0.1:0")
	b := register(t, dial(t, etcd.Endpoint), "b")
	a := register(t, dial(t, etcd.Endpoint), "a")
	awaitNodes(t, b, "a", "b")

	changed := b.Changed()
	check(t, a.SetDraining(t.Context(), true))
	<-changed
	if got := b.Nodes()[0]; !got.Draining || got.Registration != a.Self().Registration {
		t.Fatalf("after SetDraining: %+v", got)
	}

	check(t, a.Register(t.Context(), Node{ID: "a"}, time.Second))
	wantClaim(t, a, "x", Lease{}, "a")
	a.Close()
	awaitNodes(t, b, "b")
	wantHolder(t, b, "x", Lease{})
}

func TestRegistersAgainWhenEtcdLosesEverything(t *testing.T) {
	t.Parallel()
	etcd := startLocal(t, "127.0.0.1:0")
	a, b := register(t, dial(t, etcd.Endpoint), "a"), register(t, dial(t, etcd.Endpoint), "b")
	awaitNodes(t, a, "a", "b")
	wantClaim(t, b, "x", Lease{}, "b")
	before := b.Self().Registration

	etcd.Close()
	startLocal(t, etcd.Endpoint)
	eventually(t, "b registers again, and a sees it", func() bool {
		nodes := a.Nodes()
		if len(nodes) != 2 {
			t.Fatalf("S2: a dropped a live node: %v", nodes)
		}
		return nodes[1].Registration != before
	})
	wantClaim(t, a, "x", Lease{}, "a")
	other := Dial(Options{Cluster: "other"}, External{Endpoints: []string{etcd.Endpoint}})
	defer other.Close()
	if err := other.Adopt(t.Context()); !errors.Is(err, ErrRefused) {
		t.Fatalf("another cluster's node: %v", err)
	}
}

func TestNewerLayoutIsRefused(t *testing.T) {
	t.Parallel()
	s := dial(t, startLocal(t, "127.0.0.1:0").Endpoint)
	must(s.txn(t.Context(), together(clientv3.OpPut("/covey/cluster", fmt.Sprintf(`{"version":%d,"id":"c"}`, format.Newest+1)))))
	if err := s.Adopt(t.Context()); !errors.Is(err, ErrRefused) {
		t.Fatal(err)
	}
}

func TestSequenceOnlyRisesAndOldOnesExpire(t *testing.T) {
	t.Parallel()
	ctx, s := t.Context(), dial(t, startLocal(t, "127.0.0.1:0").Endpoint)
	for _, step := range [][2]uint64{{0, 0}, {9, 9}, {10, 10}, {2, 10}, {1 << 63, 1 << 63}} {
		check(t, s.PublishSequence(ctx, "a", step[0]))
		if got := must(s.Sequence(ctx, "a")); got != step[1] {
			t.Fatalf("after %d the mark is %d", step[0], got)
		}
	}
	must(s.txn(ctx, together(clientv3.OpPut(s.sequencesPrefix()+"old", "7 1000"))))
	register(t, s, "b")
	if old, recent := must(s.Sequence(ctx, "old")), must(s.Sequence(ctx, "a")); old != 0 || recent == 0 {
		t.Fatalf("old mark %d, recent mark %d", old, recent)
	}
}

func FuzzParseSequence(f *testing.F) {
	f.Add([]byte("00000000000000000009 1700000000"))
	f.Add([]byte("-1"))
	f.Fuzz(func(t *testing.T, value []byte) {
		if sequence, _, err := parseSequence(value); err != nil && sequence != 0 {
			t.Fatalf("sequence %d with error %v", sequence, err)
		}
	})
}

// BenchmarkFailover is a survivor claiming a dead node's 1,000 objects, on three embedded members.
func BenchmarkFailover(b *testing.B) {
	c := newTestCluster(b)
	s := c.start("a")
	c.start("b")
	c.start("c")
	for b.Loop() {
		register(b, s, "a")
		claimAll(b, s, 1000)
	}
}

func TestNodeThatAloneLapsedKeepsNoDepartedNode(t *testing.T) {
	t.Parallel()
	etcd := startLocal(t, "127.0.0.1:0")
	register(t, dial(t, etcd.Endpoint), "b")
	c := register(t, dial(t, etcd.Endpoint), "c")
	a := register(t, dial(t, etcd.Endpoint), "a")

	check(t, a.refreshing.Acquire(t.Context(), 1))
	check(t, c.Deregister(t.Context()))
	must(c.txn(t.Context(), together(clientv3.OpDelete(c.nodesPrefix()+"a"))))
	a.refreshing.Release(1)
	wantClaim(t, a, "x", Lease{}, "a")
	check(t, a.Refresh(t.Context()))
	if nodes := a.Nodes(); len(nodes) != 2 {
		t.Fatalf("nodes are %v", nodes)
	}
}
