package protocol

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"maps"
	"slices"
)

// Set is the nodes that hold an object's copies, the owner first.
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

// Fleet is the nodes that a set may hold.
type Fleet struct {
	Live []NodeID
	// Zones has each node's zone. The nodes that it lacks are in one zone together.
	Zones map[NodeID]string
	// Full lists the nodes that keep the copies which they have, and take no new ones.
	Full []NodeID
}

// Equal reports whether two fleets give the same sets.
func (f Fleet) Equal(o Fleet) bool {
	return slices.Equal(f.Live, o.Live) && maps.Equal(f.Zones, o.Zones) && slices.Equal(f.Full, o.Full)
}

// PickSet chooses the set for a new residency (S1).
func PickSet(object string, owner NodeID, fleet Fleet, replicas int) Set {
	return Set{}.Repaired(object, owner, fleet, replicas)
}

// Repaired drops the members that are not live, and brings the set to its size. Each pick is
// from a zone with the fewest so far: a member if there is one, else the best-ranked node. So a
// healthy set stays as it is, unless it could span more zones (S3).
func (s Set) Repaired(object string, owner NodeID, fleet Fleet, replicas int) Set {
	var staying, outside []NodeID
	for _, id := range Rank(object, fleet.Live) {
		switch {
		case id == owner:
		case s.Has(id):
			staying = append(staying, id)
		case !slices.Contains(fleet.Full, id):
			outside = append(outside, id)
		}
	}
	members, inZone := []NodeID{owner}, map[string]int{fleet.Zones[owner]: 1}
	for left := append(staying, outside...); len(members) < replicas && len(left) > 0; {
		pick := slices.MinFunc(left, func(a, b NodeID) int { return cmp.Compare(inZone[fleet.Zones[a]], inZone[fleet.Zones[b]]) })
		inZone[fleet.Zones[pick]]++
		members, left = append(members, pick), slices.DeleteFunc(left, func(id NodeID) bool { return id == pick })
	}
	return newSet(slices.Clip(members), replicas)
}

// QuorumInOneZone reports whether a write can be released with all of its copies in one zone.
func (s Set) QuorumInOneZone(zones map[NodeID]string) bool {
	return slices.ContainsFunc(s.Members, func(id NodeID) bool {
		return s.count(func(other NodeID) bool { return zones[other] == zones[id] }) >= s.Quorum
	})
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
