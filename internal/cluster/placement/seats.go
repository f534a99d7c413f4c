package placement

import (
	"cmp"
	"slices"
)

// seating decides who should hold embedded etcd's seats. A seat moves in two steps, so that
// the quorum never shrinks: an heir joins as a fourth voter, and the leader removes the surplus one.
type seating struct {
	voters []string
	// nodes are the registered ones.
	nodes []Node
}

// holder returns the registered node at a seat's address. That of the first release gives none.
func (s seating) holder(address string) (found Node, ok bool) {
	for _, n := range s.nodes {
		if n.SeatAddr == address && (!ok || n.Started.After(found.Started)) {
			found, ok = n, true
		}
	}
	return found, ok
}

// inZone counts the voters that are staying in a zone.
func (s seating) inZone(zone string) (voters int) {
	for _, address := range s.voters {
		if n, ok := s.holder(address); ok && n.Zone == zone && !n.Retired {
			voters++
		}
	}
	return voters
}

// heirs lists the nodes that could take a seat, best first.
func (s seating) heirs() []Node {
	heirs := slices.DeleteFunc(slices.Clone(s.nodes), func(n Node) bool {
		holder, _ := s.holder(n.SeatAddr)
		return n.SeatAddr == "" || holder.ID != n.ID || !n.TakesObjects() || n.Retired || n.ShortOfDisk || slices.Contains(s.voters, n.SeatAddr)
	})
	slices.SortFunc(heirs, func(a, b Node) int {
		return cmp.Or(cmp.Compare(s.inZone(a.Zone), s.inZone(b.Zone)), cmp.Compare(a.SeatAddr, b.SeatAddr))
	})
	return heirs
}

// line lists the heirs that should take a seat now, one of them, best first.
func (s seating) line() []Node {
	if len(s.voters) != wantedVoters {
		return nil
	}
	crowded, allKnown := false, true
	for _, address := range s.voters {
		n, ok := s.holder(address)
		if n.Retired {
			return s.heirs()
		}
		crowded, allKnown = crowded || ok && s.inZone(n.Zone) > 1, allKnown && ok
	}
	// A voter that is restarting keeps its seat, and its zone is not known meanwhile.
	return slices.DeleteFunc(s.heirs(), func(n Node) bool { return !crowded || !allKnown || s.inZone(n.Zone) > 0 })
}

// surplus picks the voter to remove: a dead one, a retired one, or one of the zone with the most. The leader goes last.
func (s seating) surplus(leader string, dead func(address string) bool) string {
	worth := func(address string) int {
		n, _ := s.holder(address)
		switch {
		case dead(address):
			return 0
		case n.Retired:
			return 1
		case address == leader:
			return 3 + 2*(len(s.voters)-s.inZone(n.Zone))
		}
		return 2 + 2*(len(s.voters)-s.inZone(n.Zone))
	}
	return slices.MinFunc(s.voters, func(a, b string) int { return cmp.Compare(worth(a), worth(b)) })
}
