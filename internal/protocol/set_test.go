package protocol_test

import (
	"fmt"
	"slices"
	"testing"

	. "github.com/coveydb/covey/internal/protocol"
)

func nodes(n int) (ids []NodeID) {
	for i := range n {
		ids = append(ids, NodeID(rune('A'+i)))
	}
	return ids
}

func TestQuorumsAndVotes(t *testing.T) {
	for _, row := range []struct{ replicas, live, quorum, votes int }{
		{1, 3, 1, 1}, {2, 2, 2, 1}, {3, 3, 2, 2}, {4, 4, 3, 2}, {5, 9, 3, 3},
		// A short set never releases on one copy: the bucket does, so no vote is needed.
		{3, 1, 2, 0}, {3, 2, 2, 1},
	} {
		set := PickSet("x", a, Fleet{Live: nodes(row.live)}, row.replicas)
		want(t, fmt.Sprintf("%+v", row), []int{len(set.Members), set.Quorum, set.Votes()},
			[]int{min(row.replicas, row.live), row.quorum, row.votes})
	}
}

func TestS1SetsSpreadEvenlyWhateverTheSnapshotsOrder(t *testing.T) {
	live, copies := nodes(9), map[NodeID]int{}
	backwards := slices.Clone(live)
	slices.Reverse(backwards)
	for i := range 2000 {
		set := PickSet(fmt.Sprint(i), a, Fleet{Live: live}, 3)
		want(t, "set", PickSet(fmt.Sprint(i), a, Fleet{Live: backwards}, 3), set)
		for _, id := range set.Members {
			copies[id]++
		}
	}
	want(t, "the owner's copies", copies[a], 2000)
	for _, id := range live[1:] {
		if copies[id] < 400 || copies[id] > 600 {
			t.Errorf("%s has %d copies, want about 500", id, copies[id])
		}
	}
}

func TestS3ADepartingNodeMovesOnlyTheCopiesThatItHeld(t *testing.T) {
	before := nodes(8)
	// D leaves and two nodes join, which may well rank above a member.
	after := slices.DeleteFunc(nodes(10), func(id NodeID) bool { return id == d })
	moved := 0
	for i := range 1000 {
		object := fmt.Sprint(i)
		set := PickSet(object, a, Fleet{Live: before}, 3)
		repaired := set.Repaired(object, a, Fleet{Live: after}, 3)
		expected := Set{Members: slices.Clone(set.Members), Quorum: 2}
		if gone := slices.Index(set.Members, d); gone >= 0 {
			expected.Members[gone] = slices.DeleteFunc(Rank(object, after), set.Has)[0]
			moved++
		}
		if !repaired.Equal(expected) {
			t.Fatalf("%v became %v, want %v", set, repaired, expected)
		}
	}
	want(t, "some sets moved and some did not", 0 < moved && moved < 1000, true)
}

func TestS3ASetFollowsTheClusterAndTheSetting(t *testing.T) {
	grown := PickSet("x", a, Fleet{Live: nodes(1)}, 3).Repaired("x", a, Fleet{Live: nodes(3)}, 3)
	want(t, "grown", grown.Equal(Set{Members: nodes(3), Quorum: 2}), true)
	want(t, "raised to five", grown.Repaired("x", a, Fleet{Live: nodes(5)}, 5).Equal(Set{Members: nodes(5), Quorum: 3}), true)
	want(t, "lowered to one", grown.Repaired("x", a, Fleet{Live: nodes(5)}, 1), Set{Members: nodes(1), Quorum: 1})
}

func TestT11OneBadLinkIsNeverEnough(t *testing.T) {
	for _, row := range []struct {
		size       int
		suspicious []NodeID
		may        bool
	}{
		{2, []NodeID{a, b}, false},
		{3, []NodeID{b, d}, false},
		{3, []NodeID{b, c}, true},
		{5, []NodeID{b, c}, false},
		{5, []NodeID{b, c, d}, true},
	} {
		set := PickSet("x", a, Fleet{Live: nodes(row.size)}, row.size)
		want(t, fmt.Sprintf("%+v", row), set.MayTakeEarly(a, Set{Members: row.suspicious}.Has), row.may)
	}
}
