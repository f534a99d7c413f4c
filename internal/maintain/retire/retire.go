// Package retire takes nodes out of a cluster: a live one by a drain, and a dead one by forgetting it.
package retire

import (
	"context"
	"slices"
	"time"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/clock"
	"github.com/coveydb/covey/internal/cluster/placement"
	"github.com/coveydb/covey/internal/maintain/health"
	"github.com/coveydb/covey/internal/node"
)

const (
	topicRetire = "retire"
	// patience is for a node that is told to retire, and for etcd behind it.
	patience   = 10 * time.Second
	copiesPoll = 50 * time.Millisecond
	// copiesPatience is how long a drain waits for the next copy to be replaced.
	copiesPatience = 30 * time.Second
)

// Service carries out the orders, and takes the others' for this node.
type Service struct {
	node   *node.Node
	health *health.Service
}

// New returns the service of a node.
func New(n *node.Node, h *health.Service) *Service {
	n.Answer(topicRetire, node.Answering(func(ctx context.Context, _ struct{}) (struct{}, error) {
		n.Objects().StopClaiming()
		// What etcd is not told now it is told later.
		n.Failures().Note("announce the drain", "", n.Placement().Amend(ctx, func(s *placement.State) { s.Retired, s.Draining = true, true }))
		return struct{}{}, nil
	}))
	return &Service{n, h}
}

// Drain returns once a node can be stopped for good: others have its objects, its copies and its seat, as far as there are others.
func (s *Service) Drain(ctx context.Context, name string) (client.Drained, error) {
	store := s.node.Placement()
	s.node.Refresh(ctx)
	etcd := store.Check(ctx)
	leaving, err := s.node.Find(name)
	if err != nil {
		return client.Drained{}, err
	}
	if err := s.checkDrain(leaving, etcd); err != nil {
		return client.Drained{}, err
	}
	// The first release can only hand its objects over.
	if leaving.Format != 0 {
		if reply := node.AskOne[struct{}](ctx, s.node, leaving, patience, topicRetire, struct{}{}); reply.Err != nil {
			return client.Drained{}, call.Fail(call.CodeUnavailable, "%s was not drained: %v", leaving.Name, reply.Err)
		}
	}
	if err := s.node.DrainNode(ctx, leaving.ID); err != nil {
		return client.Drained{}, err
	}
	result := client.Drained{Node: name, Draining: true}
	if etcd.Seats(leaving.SeatAddr) {
		kept, err := store.AwaitHandOver(ctx, leaving.SeatAddr)
		switch {
		case err != nil:
			return client.Drained{}, call.Fail(call.CodeUnavailable, "%s owns no object, but do not stop it yet: %v", leaving.Name, err)
		case !kept:
			result.Seat = client.SeatHandedOver
		case !store.Check(ctx).SurvivesWithout(leaving.SeatAddr):
			return client.Drained{}, call.Fail(call.CodeUnavailable, "%s owns no object, but do not stop it: no node is left to take its seat, and etcd would lose its quorum", leaving.Name)
		default:
			result.Seat = client.SeatKept
		}
	}
	result.Copies = s.awaitCopies(ctx, leaving)
	return result, ctx.Err()
}

func (s *Service) checkDrain(leaving node.NodeStatus, etcd placement.Health) error {
	nodes := s.node.Nodes()
	answers := func(heir placement.Node) bool {
		return slices.ContainsFunc(nodes, func(n node.NodeStatus) bool { return n.ID == heir.ID && n.Reachable })
	}
	switch {
	case !slices.ContainsFunc(nodes, func(n node.NodeStatus) bool { return n.ID != leaving.ID && n.TakesObjects() }):
		return call.Fail(call.CodeBadRequest, "no other node could take the objects of %s", leaving.Name)
	case etcd.SurvivesWithout(leaving.SeatAddr):
		return nil
	case !etcd.Quorum:
		return call.Fail(call.CodeBadRequest, "%s was not drained: etcd has no quorum, and needs its seat to get one back; start the members that are down", leaving.Name)
	case !slices.ContainsFunc(s.node.Placement().Heirs(), answers):
		return call.Fail(call.CodeBadRequest, "%s was not drained: no node can take its seat, and stopping it would lose etcd's quorum; start another node first", leaving.Name)
	}
	return nil
}

// awaitCopies waits until the sets that a node has left are whole again, for as long as they are
// getting there. It returns how many still have the node.
func (s *Service) awaitCopies(ctx context.Context, leaving node.NodeStatus) (held int) {
	objects := s.node.Objects()
	for least, since := -1, time.Now(); ; {
		held, short := 0, 0
		for _, reply := range s.health.Copies(ctx) {
			held, short = held+reply.Answer.On[leaving.ID], short+reply.Answer.Short.Count
		}
		if least < 0 || held+short < least {
			least, since = held+short, time.Now()
		}
		takers := slices.DeleteFunc(s.node.Nodes(), func(n node.NodeStatus) bool {
			return n.ID == leaving.ID || !n.Reachable || !n.TakesObjects() || n.ShortOfDisk
		})
		if held+short == 0 || len(takers) < objects.Settings.Replicas || time.Since(since) > copiesPatience || !clock.Sleep(ctx, clock.Real, copiesPoll) {
			return held
		}
	}
}

// Remove forgets a node that is missing, or does not answer.
func (s *Service) Remove(ctx context.Context, name string) error {
	store := s.node.Placement()
	if err := store.Refresh(ctx); err != nil {
		return call.Fail(call.CodeUnavailable, "%s was not removed, since that needs etcd: %v", name, err)
	}
	s.node.Refresh(ctx)
	var dead []placement.Node
	for _, k := range store.Absent() {
		if k.GoesBy(name) {
			dead = append(dead, k.Node)
		}
	}
	if dead == nil {
		live, err := s.node.Find(name)
		switch {
		case call.HasCode(err, call.CodeNotFound):
			return call.Fail(call.CodeNotFound, "there is no node named %q, live or missing", name)
		case err != nil:
			return err
		case live.Reachable:
			return call.Fail(call.CodeBadRequest, "%s is running: drain it with `covey drain`, and stop it", live.Name)
		}
		dead = append(dead, live.Node)
	}
	for _, n := range dead {
		if err := store.Remove(ctx, n); err != nil {
			return call.Fail(call.CodeUnavailable, "%s was not removed: %v", name, err)
		}
	}
	return nil
}
