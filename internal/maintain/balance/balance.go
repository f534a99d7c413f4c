// Package balance moves objects between nodes on an operator's order: one of them, or as
// many as it takes to even the nodes out. Package object makes each move (S5, S6).
package balance

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/node"
	"github.com/coveydb/covey/internal/object"
	"github.com/coveydb/covey/internal/protocol"
)

// The bounds of a rebalance's rate, in objects a second.
const (
	MinRate     = 0.01
	defaultRate = 20
	MaxRate     = 1000
)

const (
	topicSets = "balance.sets"
	patience  = 10 * time.Second
	// maxMoving bounds the objects that are being copied at once, and so the bytes a second.
	maxMoving = 4
)

// Service carries out the orders, and tells the others what this node owns.
type Service struct {
	node    *node.Node
	running sync.Mutex
}

// New returns the service of a node.
func New(n *node.Node) *Service {
	s := &Service{node: n}
	n.Answer(topicSets, node.Answering(s.localSets))
	return s
}

// Move makes a node an object's owner.
func (s *Service) Move(ctx context.Context, name, to string) (client.Moved, error) {
	s.node.Refresh(ctx)
	heir, err := s.node.Find(to)
	if err != nil {
		return client.Moved{}, err
	}
	if why := cannotTake(heir); why != "" {
		return client.Moved{}, call.Fail(call.CodeBadRequest, "%s was not moved: %s %s", name, heir.Name, why)
	}
	from, err := s.node.Move(ctx, name, object.Move{Heir: heir.ID})
	moved := client.Moved{Name: name, Owner: heir.Name}
	if from != "" {
		moved.From = s.node.NodeName(from)
	}
	return moved, err
}

func cannotTake(n node.NodeStatus) (why string) {
	switch {
	case n.Starting:
		return "is still starting"
	case !n.Reachable:
		return "does not answer"
	case n.Draining:
		return "is draining"
	case n.ShortOfDisk:
		return "is short of disk"
	case n.Format == 0:
		return "runs a release that knows no moves"
	}
	return ""
}

// sets is a node's resident objects. Members are places in Nodes, since an id is longer than most names.
type sets struct {
	Nodes   []protocol.NodeID `json:"nodes"`
	Members map[string][]int  `json:"members"`
}

func (s *Service) localSets(context.Context, struct{}) (sets, error) {
	answer := sets{Members: map[string][]int{}}
	for _, r := range s.node.Objects().Residencies() {
		var members []int
		for _, m := range r.Status().Members {
			if !slices.Contains(answer.Nodes, m.ID) {
				answer.Nodes = append(answer.Nodes, m.ID)
			}
			members = append(members, slices.Index(answer.Nodes, m.ID))
		}
		answer.Members[r.Name()] = members
	}
	return answer, nil
}

// census lists the nodes and the resident objects. One that is changing hands may be listed by two owners, and counts once.
func (s *Service) census(ctx context.Context) (nodes []node.NodeStatus, objects []placed, err error) {
	for _, reply := range node.AskAll[sets](ctx, s.node, patience, topicSets, struct{}{}) {
		if reply.Err != nil && !reply.Draining {
			return nil, nil, call.Fail(call.CodeUnavailable, "a rebalance needs to hear from every node, and %s %s", reply.Name, cmp.Or(cannotTake(reply.NodeStatus), "failed: "+reply.Err.Error()))
		}
		nodes = append(nodes, reply.NodeStatus)
		for name, members := range reply.Answer.Members {
			o := placed{name: name}
			for _, i := range members {
				o.set = append(o.set, reply.Answer.Nodes[i])
			}
			objects = append(objects, o)
		}
	}
	slices.SortFunc(objects, func(a, b placed) int { return cmp.Compare(a.name, b.name) })
	return nodes, slices.CompactFunc(objects, func(a, b placed) bool { return a.name == b.name }), nil
}

// Rebalance evens out the owners and the copies of the objects that are resident as it begins.
func (s *Service) Rebalance(ctx context.Context, options client.RebalanceOptions) (client.Rebalanced, error) {
	if !options.DryRun {
		if !s.running.TryLock() {
			return client.Rebalanced{}, call.Fail(call.CodeBadRequest, "this node is running a rebalance already")
		}
		defer s.running.Unlock()
	}
	s.node.Refresh(ctx)
	nodes, before, err := s.census(ctx)
	if err != nil {
		return client.Rebalanced{}, err
	}
	var takers []protocol.NodeID
	for _, n := range nodes {
		if cannotTake(n) == "" {
			takers = append(takers, n.ID)
		}
	}
	after := plan(before, takers, s.node.Objects().Members.Fleet().Zones)
	result, orders := s.orders(before, after)
	if result.DryRun = options.DryRun; !options.DryRun {
		if err := s.carryOut(ctx, orders, options, &result); err != nil {
			return client.Rebalanced{}, err
		}
		if _, after, err = s.census(ctx); err != nil {
			return client.Rebalanced{}, call.Fail(call.CodeOutcomeUnknown, "%d objects were moved, but then %v", result.Moved, err)
		}
	}
	ownedBefore, copiesBefore := count(before)
	owned, copies := count(after)
	for _, n := range nodes {
		result.Nodes = append(result.Nodes, client.NodeShare{
			Name: n.Name, Zone: n.Zone, Before: client.Share{Owned: ownedBefore[n.ID], Copies: copiesBefore[n.ID]}, After: client.Share{Owned: owned[n.ID], Copies: copies[n.ID]},
		})
	}
	return result, nil
}

// orders returns the order for each of the result's moves.
func (s *Service) orders(before, after []placed) (result client.Rebalanced, orders []object.Move) {
	result = client.Rebalanced{Moves: []client.PlannedMove{}, Failures: []client.ObjectFailure{}}
	names := func(set []protocol.NodeID) (names []string) {
		for _, id := range set {
			names = append(names, s.node.NodeName(id))
		}
		return names
	}
	for i, was := range before {
		order := object.Move{Owner: was.set[0], Members: after[i].set}
		if heir := order.Members[0]; heir != order.Owner {
			order.Heir = heir
		} else if (protocol.Set{Members: was.set}).Equal(protocol.Set{Members: order.Members}) {
			continue
		}
		orders, result.Moves = append(orders, order), append(result.Moves, client.PlannedMove{Name: was.name, From: names(was.set), To: names(order.Members)})
	}
	return result, orders
}

func (s *Service) carryOut(ctx context.Context, orders []object.Move, options client.RebalanceOptions, result *client.Rebalanced) error {
	limiter := rate.NewLimiter(rate.Limit(cmp.Or(options.Rate, defaultRate)), 1)
	var moving errgroup.Group
	moving.SetLimit(maxMoving)
	var mu sync.Mutex
	for i := 0; i < len(orders) && limiter.Wait(ctx) == nil; i++ {
		moving.Go(func() error {
			name := result.Moves[i].Name
			err := s.node.Failures().Contain("move an object", name, func() error {
				_, err := s.node.Move(ctx, name, orders[i])
				return err
			})
			mu.Lock()
			defer mu.Unlock()
			switch {
			case err == nil:
				result.Moved++
			case call.HasCode(err, call.CodeNotFound):
				result.Skipped++
			default:
				failure := call.AsFailure(err)
				result.Failures = append(result.Failures, client.ObjectFailure{Name: name, Code: failure.GetCode(), Message: failure.GetMessage()})
			}
			if options.Progress != nil {
				options.Progress(result.Moved+result.Skipped+len(result.Failures), len(orders))
			}
			return nil
		})
	}
	_ = moving.Wait()
	return ctx.Err()
}
