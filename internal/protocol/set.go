package protocol

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"slices"
)

// Set is the nodes that hold an object's copies, the owner among them.
type Set struct {
	Members []NodeID `json:"members"`
	// Quorum is w: how many members must hold a write before it is released.
	Quorum int `json:"quorum"`
}

func newSet(members []NodeID, replicas int) Set {
	if replicas == 1 {
		return Set{members, 1}
	}
	// Never 1 just because the set is short: the bucket releases instead.
	return Set{members, max(2, len(members)/2+1)}
}

// PickSet chooses the set for a new residency (S1).
func PickSet(object string, owner NodeID, live []NodeID, replicas int) Set {
	return Set{Members: []NodeID{owner}}.Repaired(object, owner, live, replicas)
}

// Repaired drops the members that are not live and brings the set to its size
// with the best-ranked nodes. It leaves a healthy set as it is (S3).
func (s Set) Repaired(object string, owner NodeID, live []NodeID, replicas int) Set {
	var staying, outside []NodeID
	for _, id := range Rank(object, live) {
		switch {
		case id == owner:
		case s.Has(id):
			staying = append(staying, id)
		default:
			outside = append(outside, id)
		}
	}
	members := slices.Concat([]NodeID{owner}, staying, outside)
	return newSet(slices.Clip(members[:min(len(members), replicas)]), replicas)
}

// Rank orders nodes for an object by rendezvous hashing, best first.
func Rank(object string, nodes []NodeID) []NodeID {
	scores := make(map[NodeID]uint64, len(nodes))
	for _, id := range nodes {
		sum := sha256.Sum256([]byte(object + "/" + string(id)))
		scores[id] = binary.BigEndian.Uint64(sum[:])
	}
	return slices.SortedFunc(slices.Values(nodes), func(a, b NodeID) int {
		return cmp.Or(cmp.Compare(scores[b], scores[a]), cmp.Compare(a, b))
	})
}

// Has reports whether id is a member.
func (s Set) Has(id NodeID) bool { return slices.Contains(s.Members, id) }

// Equal reports whether two sets have the same members and quorum.
func (s Set) Equal(o Set) bool {
	return s.Quorum == o.Quorum && len(s.Members) == len(o.Members) && s.count(o.Has) == len(s.Members)
}

// Votes is the fewest members that meet every quorum.
func (s Set) Votes() int { return max(0, len(s.Members)-s.Quorum+1) }

func (s Set) count(counts func(NodeID) bool) int {
	n := 0
	for _, id := range s.Members {
		if counts(id) {
			n++
		}
	}
	return n
}

// MayTakeEarly reports whether enough members suspect the holder for a
// claimant to take its lease before it lapses. One bad link is never enough (T11).
func (s Set) MayTakeEarly(holder NodeID, suspectsHolder func(NodeID) bool) bool {
	return s.count(func(id NodeID) bool { return id != holder && suspectsHolder(id) }) >= max(2, s.Votes())
}
