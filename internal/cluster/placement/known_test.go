package placement

import (
	"fmt"
	"testing"
	"time"

	"github.com/coveydb/covey/internal/protocol"
)

func wantMissing(t *testing.T, s *Store, want ...protocol.NodeID) []Known {
	t.Helper()
	check(t, s.Refresh(t.Context()))
	var ids []protocol.NodeID
	missing := s.Missing()
	for _, k := range missing {
		ids = append(ids, k.ID)
	}
	if fmt.Sprint(ids) != fmt.Sprint(want) {
		t.Fatalf("the missing nodes are %v, want %v", ids, want)
	}
	return missing
}

func TestANodeIsMissingUntilItReturnsOrIsRemoved(t *testing.T) {
	etcd, ctx := startLocal(t, "127.0.0.1:0"), t.Context()
	start := func(id protocol.NodeID, name, address string) *Store {
		s := dial(t, etcd.Endpoint)
		check(t, s.Register(ctx, Node{ID: id, Name: name, PeerAddr: address}, testTTL))
		return s
	}
	die := func(s *Store, by *Store) {
		s.Close()
		check(t, by.Expel(ctx, s.Self()))
	}
	// Nodes on one machine share a name.
	b, c, d := start("b", "host", "b:1"), start("c", "c", "c:1"), start("d", "d", "d:1")
	a := start("a", "host", "a:1")
	wantMissing(t, a)

	check(t, c.Amend(ctx, func(s *State) { s.Retired = true }))
	die(c, a)
	wantMissing(t, a)

	before := time.Now()
	check(t, b.Deregister(ctx))
	if k := wantMissing(t, a, "b")[0]; !k.Stopped || k.Since.Before(before) {
		t.Errorf("a clean stop: %+v", k)
	}
	start("b2", "host", "elsewhere:1")
	wantMissing(t, a)

	die(d, a)
	eventually(t, "the time is noted, and the others are forgotten", func() bool {
		known := a.snapshot.Load().known
		return len(known) == 3 && !known[2].Since.IsZero()
	})
	since := wantMissing(t, a, "d")[0].Since
	if k := wantMissing(t, start("e", "e", "e:1"), "d")[0]; k.Stopped || !k.Since.Equal(since) {
		t.Errorf("a later node has %+v, and the first has it missing since %v", k, since)
	}
	d = start("d", "d", "d:1")
	wantMissing(t, a)

	die(d, a)
	check(t, a.Remove(ctx, wantMissing(t, a, "d")[0].Node))
	wantMissing(t, a)
}

func TestAForsakenLeaseIsFreeAndIsSwept(t *testing.T) {
	etcd := startLocal(t, "127.0.0.1:0")
	a, b := register(t, dial(t, etcd.Endpoint), "a"), register(t, dial(t, etcd.Endpoint), "b")
	first := wantClaim(t, a, "x", Lease{}, "a")
	wantHolder(t, b, "x", first)
	check(t, a.Forsake(t.Context(), "x", first))
	wantHolder(t, b, "x", Lease{})
	if dead := must(b.Sweep(t.Context())); fmt.Sprint(dead) != "[x]" {
		t.Errorf("the dead leases are %v", dead)
	}
	second := wantClaim(t, b, "x", Lease{}, "b")
	if wantHolder(t, a, "x", second); !first.First || second.First {
		t.Errorf("a new lease is %+v, and one that replaces a dead one %+v", first, second)
	}
}

func TestAWipedNodeSucceedsOneWhoseClockWasAhead(t *testing.T) {
	etcd, ctx := startLocal(t, "127.0.0.1:0"), t.Context()
	old, wiped := dial(t, etcd.Endpoint), dial(t, etcd.Endpoint)
	check(t, old.Register(ctx, Node{ID: "old", Name: "a", PeerAddr: "a:1", Started: time.Now().Add(time.Hour)}, testTTL))
	old.Close()
	check(t, wiped.Register(ctx, Node{ID: "wiped", Name: "a", PeerAddr: "a:1"}, testTTL))
	if !wiped.Self().Started.After(old.Self().Started) {
		t.Error("the dead node passes for the newer one at the address")
	}
	check(t, wiped.Expel(ctx, old.Self()))
	wantMissing(t, wiped)
}
