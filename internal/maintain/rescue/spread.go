package rescue

import (
	"context"
	"sync"

	"github.com/coveydb/covey/internal/node"
	"github.com/coveydb/covey/internal/protocol"
)

// plan picks the node that should take an object, and says whether enough of
// its set seem to be left for a vote. A rescue is a heavy load, and a member
// that answers late must not cost the writes that it holds. So a survivor comes
// first, since a claimant always counts its own copy.
func plan(name string, set protocol.Set, nodes []node.NodeStatus) (claimant protocol.NodeID, canVote bool) {
	var takers, survivors []protocol.NodeID
	voters := 0
	for _, n := range nodes {
		member := set.Has(n.ID)
		if n.Reachable && member {
			voters++
		}
		if n.Reachable && n.TakesObjects() {
			if takers = append(takers, n.ID); member {
				survivors = append(survivors, n.ID)
			}
		}
	}
	if len(survivors) > 0 {
		takers = survivors
	}
	if len(takers) > 0 {
		claimant = protocol.Rank(name, takers)[0]
	}
	return claimant, voters >= set.Votes()
}

// lanes bound the objects that each node is asked to take at once.
type lanes struct {
	width int

	mu     sync.Mutex
	byNode map[protocol.NodeID]chan struct{}
}

func (l *lanes) enter(ctx context.Context, id protocol.NodeID) (leave func(), err error) {
	lane := l.of(id)
	select {
	case lane <- struct{}{}:
		return func() { <-lane }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (l *lanes) of(id protocol.NodeID) chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byNode == nil {
		l.byNode = map[protocol.NodeID]chan struct{}{}
	}
	if l.byNode[id] == nil {
		l.byNode[id] = make(chan struct{}, l.width)
	}
	return l.byNode[id]
}
