package node

import (
	"context"
	"time"

	"github.com/coveydb/covey/internal/clock"
	"github.com/coveydb/covey/internal/cluster/placement"
)

const (
	arrivalPoll = 2 * time.Millisecond
	// arrivalPatience outlasts a cached DNS answer. After it, a peer that cannot reach the node is that peer's fault.
	arrivalPatience   = 90 * time.Second
	arrivalComplaints = 5 * time.Second
)

// arrive waits until the other nodes reach this one, and then lets it take objects. One that is
// back under its name at a new address is out of their reach while they have the old one cached.
// Were it ready meanwhile, a rolling restart would go on, and stop the nodes that still hold a quorum.
func (n *Node) arrive(ctx context.Context) error {
	began, complained := time.Now(), time.Now()
	for unreached := n.unreachedBy(); unreached != nil && time.Since(began) < arrivalPatience; unreached = n.unreachedBy() {
		if time.Since(complained) > arrivalComplaints {
			n.objects.Log.Warn("waiting until the other nodes reach this one", "address", n.placement.Self().PeerAddr, "nodes", unreached)
			complained = time.Now()
		}
		if !clock.Sleep(ctx, clock.Real, max(arrivalPoll, time.Since(began)/50)) {
			return ctx.Err()
		}
	}
	n.objects.Start()
	// If etcd is away it is told later, and the node serves meanwhile.
	n.failures.Note("announce the start", "", n.placement.Amend(ctx, func(s *placement.State) { s.Starting = false }))
	n.adoptMembership()
	return nil
}

// unreachedBy names the nodes that have no link to this one. It leaves out those that seem dead.
func (n *Node) unreachedBy() (names []string) {
	for _, node := range n.members.Nodes() {
		if node.ID != n.id && !n.network.ReachedBy(node.ID) && (n.network.Linked(node.ID) || !n.network.Suspects(node.ID)) {
			names = append(names, node.Name)
		}
	}
	return names
}
