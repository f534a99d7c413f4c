// Package retire takes nodes out of a cluster: a live one by a drain, and a dead one by forgetting it.
package retire

import (
	"cmp"
	"context"
	"errors"
	"fmt"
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
	topicRetire  = "retire"
	topicOrphans = "retire.orphans"
	// patience is for a node that is told to retire, and for the next orphan to be adopted.
	patience = 10 * time.Second
	poll     = 50 * time.Millisecond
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
	n.Answer(topicOrphans, node.Answering(func(ctx context.Context, _ struct{}) ([]string, error) { return n.Objects().Orphans(ctx) }))
	return &Service{n, h}
}

// Drain returns once a node can be stopped for good: others have its objects, its copies and its seat, as far as there are others.
func (s *Service) Drain(ctx context.Context, name string) (result client.Drained, err error) {
	s.node.Refresh(ctx)
	leaving, err := s.node.Find(name)
	if err != nil {
		return result, err
	}
	etcd := s.checkEtcd(ctx)
	if err := s.checkDrain(ctx, leaving, etcd); err != nil {
		return result, call.Fail(call.CodeBadRequest, "%s was not drained: %v", leaving.Name, err)
	}
	answering := s.answering()
	// The first release can only hand its objects over.
	if leaving.Format != 0 {
		if reply := node.AskOne[struct{}](ctx, s.node, leaving, patience, topicRetire, struct{}{}); reply.Err != nil {
			return result, call.Fail(call.CodeUnavailable, "%s was not drained: %v", leaving.Name, reply.Err)
		}
	}
	if err := s.node.DrainNode(ctx, leaving.ID); err != nil {
		return result, err
	}
	result = client.Drained{Node: name, Draining: true}
	// It may have been on its way into a seat as the drain began.
	if etcd.Seats(leaving.SeatAddr) || s.node.Placement().Check(ctx).Seats(leaving.SeatAddr) {
		result.Seat, err = s.awaitSeat(ctx, leaving)
	}
	if err == nil {
		result.Copies, err = s.awaitCopies(ctx, leaving)
	}
	// A node that has died meanwhile has left orphans.
	if now := s.answering(); err == nil && slices.ContainsFunc(answering, func(registration int64) bool { return !slices.Contains(now, registration) }) {
		err = s.awaitNoOrphans(ctx, leaving)
	}
	if err = cmp.Or(err, ctx.Err()); err != nil {
		return client.Drained{}, call.Fail(call.CodeOutcomeUnknown, "%s owns no object, but do not stop it yet: %v", leaving.Name, err)
	}
	return result, nil
}

func (s *Service) answering() (registrations []int64) {
	for _, n := range s.node.Nodes() {
		if n.Reachable {
			registrations = append(registrations, n.Registration)
		}
	}
	return registrations
}

// checkEtcd outlasts an election.
func (s *Service) checkEtcd(ctx context.Context) placement.Health {
	for began := time.Now(); ; {
		if etcd := s.node.Placement().Check(ctx); etcd.Quorum || time.Since(began) > patience/2 || !clock.Sleep(ctx, clock.Real, poll) {
			return etcd
		}
	}
}

func (s *Service) checkDrain(ctx context.Context, leaving node.NodeStatus, etcd placement.Health) error {
	nodes := s.node.Nodes()
	answers := func(heir placement.Node) bool {
		return slices.ContainsFunc(nodes, func(n node.NodeStatus) bool { return n.ID == heir.ID && n.Reachable })
	}
	switch {
	case !slices.ContainsFunc(nodes, func(n node.NodeStatus) bool { return n.ID != leaving.ID && n.TakesObjects() }):
		return errors.New("no other node could take the objects")
	case !etcd.Quorum:
		return errors.New("etcd has no quorum, so no other node could open the objects; start the members that are down")
	case etcd.SurvivesWithout(etcd.SeatOf(leaving.Node)):
	case leaving.Format == 0:
		return errors.New("its release cannot hand a seat over, and stopping it may lose etcd's quorum; upgrade it, or start the member that is down")
	case !slices.ContainsFunc(s.node.Placement().Heirs(), answers):
		return errors.New("no node can take its seat, and stopping it would lose etcd's quorum, counting the nodes that are drained already; start another node first")
	}
	return s.awaitNoOrphans(ctx, leaving)
}

// awaitNoOrphans fails if an object that has no owner needs the node's copy, which may be the last of an acknowledged write.
func (s *Service) awaitNoOrphans(ctx context.Context, leaving node.NodeStatus) error {
	for left, since := -1, time.Now(); ; {
		orphans, err := s.orphansOn(ctx, leaving)
		if err != nil {
			return fmt.Errorf("its copies could not be checked: %w", err)
		}
		if left < 0 || len(orphans) < left {
			left, since = len(orphans), time.Now()
		}
		if len(orphans) == 0 {
			return nil
		}
		if time.Since(since) > patience || !clock.Sleep(ctx, clock.Real, 10*poll) {
			return fmt.Errorf("objects with no owner need its copies for a vote (%d, the first being %s); bring their other nodes back, or run `covey recover --all --accept-loss` while it still runs",
				len(orphans), orphans[0])
		}
	}
}

func (s *Service) orphansOn(ctx context.Context, n node.NodeStatus) (orphans []string, err error) {
	// The first release does not say, so any orphan may be its own.
	if n.Format == 0 {
		return s.health.Check(ctx).Objects.WaitingForVote.Names, nil
	}
	err = s.node.Ask(ctx, n.ID, topicOrphans, struct{}{}, &orphans)
	return orphans, err
}

// awaitSeat returns what has become of the node's seat.
func (s *Service) awaitSeat(ctx context.Context, leaving node.NodeStatus) (string, error) {
	switch kept, err := s.node.Placement().AwaitHandOver(ctx, leaving.SeatAddr); {
	case err != nil:
		return "", err
	case !kept:
		return client.SeatHandedOver, nil
	case !s.checkEtcd(ctx).SurvivesWithout(leaving.SeatAddr):
		return "", errors.New("no node is left to take its seat, and etcd would lose its quorum")
	}
	return client.SeatKept, nil
}

// awaitCopies waits until the sets that a node has left are whole again, for as long as they are
// getting there. It returns how many still have the node, and fails if an owner does not say.
func (s *Service) awaitCopies(ctx context.Context, leaving node.NodeStatus) (held int, _ error) {
	objects := s.node.Objects()
	for least, since := -1, time.Now(); ; {
		held, short := 0, 0
		var unknown error
		for _, reply := range s.health.Copies(ctx) {
			// A dead node has orphans, which are checked apart. The first release cannot say, and the node that leaves owns nothing.
			if reply.Err != nil && reply.Reachable && reply.Format != 0 && reply.ID != leaving.ID {
				unknown = fmt.Errorf("%s has not said whether its objects still need the copies: %w", reply.Name, reply.Err)
			}
			held, short = held+reply.Answer.On[leaving.ID], short+reply.Answer.Short.Count
		}
		if unknown == nil && (least < 0 || held+short < least) {
			least, since = held+short, time.Now()
		}
		takers := slices.DeleteFunc(s.node.Nodes(), func(n node.NodeStatus) bool {
			return n.ID == leaving.ID || !n.Reachable || !n.TakesObjects() || n.ShortOfDisk
		})
		settled := unknown == nil && (held+short == 0 || len(takers) < objects.Settings.Replicas)
		if settled || time.Since(since) > copiesPatience || !clock.Sleep(ctx, clock.Real, poll) {
			return held, unknown
		}
	}
}
