package membership

import (
	"slices"

	"github.com/coveydb/covey/internal/protocol"
)

// Lighter lists the nodes that should open an object in this one's place, best first. It lists
// none until this node, which owns so many, has both NODE_SPREAD_OBJECTS more than the lightest and
// a quarter more than an even share, or is short of disk (S7).
func (m *Members) Lighter(object string, owned int) []protocol.NodeID {
	fleet, loads := m.Fleet(), map[protocol.NodeID]int{}
	total, lightest := owned, owned
	for _, id := range fleet.Live {
		if load, known := m.Owns(id); known && m.TakesCalls(id) && !slices.Contains(fleet.Full, id) {
			loads[id], total, lightest = load, total+load, min(lightest, load)
		}
	}
	nodes, full := len(loads)+1, slices.Contains(fleet.Full, m.self)
	if full {
		nodes, total = nodes-1, total-owned
	} else if owned-lightest < m.settings.SpreadObjects || 4*owned*nodes < 5*total {
		return nil
	}
	// By rank and not by load, which is a heartbeat old: a burst would all go to one node.
	return slices.DeleteFunc(protocol.Rank(object, fleet.Live), func(id protocol.NodeID) bool {
		load, known := loads[id]
		return !known || load*nodes > total
	})
}
