// Package membership is what one node believes of the others: who is registered
// in the placement store, and who seems dead.
package membership

import (
	"slices"
	"sync/atomic"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/coveydb/covey/internal/cluster/peer"
	"github.com/coveydb/covey/internal/cluster/placement"
	"github.com/coveydb/covey/internal/config"
	"github.com/coveydb/covey/internal/protocol"
)

// rememberedNames is how many nodes, departed ones among them, are known by name.
const rememberedNames = 4096

// Links is a peer.Network, as far as it tells who answers.
type Links interface {
	SetPeers(map[protocol.NodeID]peer.Address)
	Refused(protocol.NodeID) bool
	Suspects(protocol.NodeID) bool
	Accuses(witness, id protocol.NodeID) bool
	Owns(protocol.NodeID) (objects int, known bool)
}

// Members is safe for concurrent use, and never waits.
type Members struct {
	Links
	self     protocol.NodeID
	settings *config.Settings
	current  atomic.Pointer[roll]
	names    *lru.Cache[protocol.NodeID, string]
}

// roll is the registered nodes at one moment (S2).
type roll struct {
	nodes []placement.Node
	byID  map[protocol.NodeID]placement.Node
	// replaced has the registered nodes whose address a newer node has taken.
	replaced map[protocol.NodeID]bool
	fleet    protocol.Fleet
}

// New returns Members that know no node yet.
func New(self protocol.NodeID, settings *config.Settings, links Links) *Members {
	m := &Members{Links: links, self: self, settings: settings}
	m.names, _ = lru.New[protocol.NodeID, string](rememberedNames)
	m.current.Store(&roll{})
	return m
}

// Update takes the registered nodes, links to them, and reports whether Fleet has changed.
func (m *Members) Update(registered []placement.Node) (changed bool) {
	next := &roll{byID: map[protocol.NodeID]placement.Node{}, replaced: map[protocol.NodeID]bool{}}
	fleet := protocol.Fleet{Zones: map[protocol.NodeID]string{}}
	addresses := map[protocol.NodeID]peer.Address{}
	var draining []protocol.NodeID
	for _, node := range registered {
		// A wiped node comes back under a new id long before its old one lapses.
		if slices.ContainsFunc(registered, func(o placement.Node) bool { return o.PeerAddr == node.PeerAddr && o.Started.After(node.Started) }) {
			next.replaced[node.ID] = true
			continue
		}
		m.names.Add(node.ID, node.Name)
		addresses[node.ID] = peer.Address{Name: node.Name, Addr: node.PeerAddr, Started: node.Started.UnixNano()}
		next.nodes, next.byID[node.ID] = append(next.nodes, node), node
		if fleet.Zones[node.ID] = node.Zone; node.ShortOfDisk {
			fleet.Full = append(fleet.Full, node.ID)
		}
		if !node.TakesObjects() {
			draining = append(draining, node.ID)
		} else {
			fleet.Live = append(fleet.Live, node.ID)
		}
	}
	// A draining node keeps its copies until there is somewhere else to put them.
	if len(fleet.Live) < m.settings.Replicas {
		fleet.Live = append(fleet.Live, draining...)
	}
	m.SetPeers(addresses)
	next.fleet = fleet
	return !m.current.Swap(next).fleet.Equal(fleet)
}

// Nodes lists the registered nodes, but for those that were replaced.
func (m *Members) Nodes() []placement.Node { return m.current.Load().nodes }

// Fleet is the nodes that a set may hold.
func (m *Members) Fleet() protocol.Fleet { return m.current.Load().fleet }

// Live lists them.
func (m *Members) Live() []protocol.NodeID { return m.Fleet().Live }

// Registration is a node's, or zero if Nodes does not list it.
func (m *Members) Registration(id protocol.NodeID) int64 {
	return m.current.Load().byID[id].Registration
}

// Has reports whether Nodes lists a node.
func (m *Members) Has(id protocol.NodeID) bool {
	_, ok := m.current.Load().byID[id]
	return ok
}

// Name is the name that a node goes by, or its short id if it was never seen.
func (m *Members) Name(id protocol.NodeID) string {
	if name, ok := m.names.Get(id); ok {
		return name
	}
	return id.Short()
}

// Replaced reports whether a newer node has taken a registered node's address.
func (m *Members) Replaced(id protocol.NodeID) bool { return m.current.Load().replaced[id] }

// TakesCalls reports whether a node is registered, answers, and is neither starting nor draining.
func (m *Members) TakesCalls(id protocol.NodeID) bool {
	node, ok := m.current.Load().byID[id]
	return ok && node.TakesObjects() && !m.Suspects(id)
}

// Others lists the other nodes that take calls, best-ranked for key first, and those that are short of disk last.
func (m *Members) Others(key string) (others []protocol.NodeID) {
	fleet := m.Fleet()
	var full []protocol.NodeID
	for _, id := range protocol.Rank(key, fleet.Live) {
		switch {
		case id == m.self || !m.TakesCalls(id):
		case slices.Contains(fleet.Full, id):
			full = append(full, id)
		default:
			others = append(others, id)
		}
	}
	return append(others, full...)
}

// AccusedByTwo reports whether two nodes suspect another, the least that an early takeover needs (T11).
func (m *Members) AccusedByTwo(id protocol.NodeID) bool {
	if !m.Has(id) || m.settings.Suspect == 0 {
		return false
	}
	accusers := 0
	for _, witness := range m.Nodes() {
		if witness.ID != id && m.Accuses(witness.ID, id) {
			accusers++
		}
	}
	return accusers >= 2
}

// SurelyDead reports whether a node that may still be registered has no process.
func (m *Members) SurelyDead(id protocol.NodeID) bool {
	return m.Replaced(id) || m.Refused(id) && m.AccusedByTwo(id)
}

// Responsible reports whether this node is the one that does a cluster-wide
// chore. Now and then two nodes think so.
func (m *Members) Responsible(chore string) bool {
	live := m.Live()
	return len(live) > 0 && protocol.Rank(chore, live)[0] == m.self
}
