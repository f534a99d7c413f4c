package node

import (
	"context"
	"slices"
	"sync/atomic"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/coveydb/covey/internal/peer"
	"github.com/coveydb/covey/internal/placement"
	"github.com/coveydb/covey/internal/protocol"
)

// rememberedNames is how many nodes, departed ones among them, are known by name.
const rememberedNames = 4096

// membership is this node's snapshot of the cluster (S2).
type membership struct {
	current atomic.Pointer[snapshot]
	names   *lru.Cache[protocol.NodeID, string]
}

type snapshot struct {
	nodes []placement.Node
	byID  map[protocol.NodeID]placement.Node
	// replaced has the registered nodes whose address a newer node has taken.
	replaced map[protocol.NodeID]bool
	// live is what sets are picked from.
	live []protocol.NodeID
}

func (m *membership) init() {
	m.names, _ = lru.New[protocol.NodeID, string](rememberedNames)
	m.current.Store(&snapshot{})
}

// Live implements owner.Cluster.
func (m *membership) Live() []protocol.NodeID { return m.current.Load().live }

// NodeName implements owner.Cluster.
func (m *membership) NodeName(id protocol.NodeID) string {
	if name, ok := m.names.Get(id); ok {
		return name
	}
	return id.Short()
}

func (m *membership) node(id protocol.NodeID) (placement.Node, bool) {
	node, ok := m.current.Load().byID[id]
	return node, ok
}

func newSnapshot(registered []placement.Node, replicas int) *snapshot {
	s := &snapshot{byID: map[protocol.NodeID]placement.Node{}, replaced: map[protocol.NodeID]bool{}}
	var draining []protocol.NodeID
	for _, node := range registered {
		// A wiped node comes back under a new id long before its old one lapses.
		if slices.ContainsFunc(registered, func(o placement.Node) bool { return o.PeerAddr == node.PeerAddr && o.Started.After(node.Started) }) {
			s.replaced[node.ID] = true
			continue
		}
		s.nodes, s.byID[node.ID] = append(s.nodes, node), node
		if node.Draining {
			draining = append(draining, node.ID)
		} else {
			s.live = append(s.live, node.ID)
		}
	}
	// A draining node keeps its copies until there is somewhere else to put them.
	if len(s.live) < replicas {
		s.live = append(s.live, draining...)
	}
	return s
}

func (n *Node) watchMembership() {
	registration := n.placement.Self().Registration
	for {
		changed := n.placement.Changed()
		n.adoptMembership()
		if now := n.placement.Self().Registration; now != registration {
			registration = now
			n.tasks.Go(n.reclaimLeases)
		}
		n.requestScan()
		select {
		case <-changed:
		case <-n.ctx.Done():
			return
		}
	}
}

func (n *Node) adoptMembership() {
	next := newSnapshot(n.placement.Nodes(), n.settings.Replicas)
	addresses := make(map[protocol.NodeID]peer.Address, len(next.nodes))
	for _, node := range next.nodes {
		n.members.names.Add(node.ID, node.Name)
		addresses[node.ID] = peer.Address{Addr: node.PeerAddr, Started: node.Started.UnixNano()}
	}
	n.network.SetPeers(addresses)
	if old := n.members.current.Swap(next); !slices.Equal(old.live, next.live) {
		for _, s := range n.slots.residents() {
			s.resident.Step(protocol.MembershipChanged{Live: next.live})
		}
	}
}

// reclaimLeases keeps the node's objects after etcd has dropped its registration.
func (n *Node) reclaimLeases() {
	for _, s := range n.slots.residents() {
		ctx, cancel := context.WithTimeout(n.ctx, placementTimeout)
		lease, err := n.placement.Claim(ctx, s.object, placement.Lease{})
		cancel()
		if err == nil && lease.Holder == n.id {
			s.lease.Store(&lease)
		}
	}
}

// Responsible reports whether this node is the one that does a cluster-wide
// chore, as far as its snapshot tells. Now and then two nodes think so.
func (n *Node) Responsible(chore string) bool {
	live := n.members.Live()
	return len(live) > 0 && protocol.Rank(chore, live)[0] == n.id
}
