package node

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/peer/pb"
)

const (
	// maxSeals bounds the objects that a drain or a tidy seals at once.
	maxSeals = 64
	// quietTime is how long a stopping node goes without a call before it hangs up.
	quietTime = 50 * time.Millisecond
)

// seal ends a residency by T10, and reports whether it was sealed.
func (n *Node) seal(s *slot) bool {
	s.sealing.Store(true)
	ctx, cancel := context.WithTimeout(n.ctx, n.settings.AckGate)
	defer cancel()
	sealed := s.resident.Seal(ctx)
	<-s.gone
	if sealed {
		n.metrics.seals.Inc()
	}
	return sealed
}

// evict waits until a slot, which may be nil, has gone, and seals its resident to that end.
func (n *Node) evict(ctx context.Context, s *slot) error {
	if s == nil {
		return nil
	}
	if err := await(ctx, s.ready); err != nil {
		return err
	}
	if s.resident != nil && !n.seal(s) {
		return fmt.Errorf("%s could not be sealed", s.object)
	}
	return await(ctx, s.gone)
}

// Drain hands every object over, and stops the node from claiming more. It
// goes on forwarding calls. An object that cannot be sealed is still safe: its
// next owner holds a vote.
func (n *Node) Drain(ctx context.Context) error {
	n.draining.Store(true)
	telling, cancel := context.WithTimeout(ctx, placementTimeout)
	// Other nodes find out anyway when this one declines their calls.
	_ = n.placement.SetDraining(telling, true)
	cancel()

	var unsealed atomic.Int64
	var group errgroup.Group
	group.SetLimit(maxSeals)
	for _, s := range n.slots.all() {
		group.Go(func() error {
			if ctx.Err() != nil || n.evict(ctx, s) != nil {
				unsealed.Add(1)
			}
			return nil
		})
	}
	_ = group.Wait()
	if count := unsealed.Load(); count > 0 {
		return call.Fail(call.CodeUnavailable, "%d objects could not be sealed; their next owners will hold a vote", count)
	}
	return nil
}

// DrainNode drains the node with the given name or id.
func (n *Node) DrainNode(ctx context.Context, name string) error {
	var matches []NodeStatus
	for _, node := range n.Nodes() {
		if node.Name == name || string(node.ID) == name || node.ID.Short() == name {
			matches = append(matches, node)
		}
	}
	switch len(matches) {
	case 0:
		return call.Fail(call.CodeNotFound, "there is no live node named %q", name)
	case 1:
	default:
		return call.Fail(call.CodeBadRequest, "%d nodes are named %q: give an id", len(matches), name)
	}
	for _, other := range n.Nodes() {
		if other.ID != matches[0].ID && !other.Draining {
			return n.control(ctx, matches[0].ID, pb.Control_KIND_DRAIN, "", nil)
		}
	}
	return call.Fail(call.CodeBadRequest, "no other node could take the objects of %s", name)
}

// awaitQuiet lets calls that peers sent before they heard of the drain get an
// answer. Hanging up on them would leave their outcome unknown.
func (n *Node) awaitQuiet(ctx context.Context) {
	for len(n.members.current.Load().nodes) > 1 && pause(ctx, quietTime) {
		if n.calls.Load() == 0 && !n.replica.Busy() {
			return
		}
	}
}
