package policy

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/coveydb/covey/internal/node"
	"github.com/coveydb/covey/internal/protocol"
)

const (
	topic = "policy"
	// noticeTimeout is how long a change waits for a node that seems to be there.
	noticeTimeout = 2 * time.Second
)

// notice says what its sender holds, so that any one makes up for all that were missed.
type notice struct {
	Serials [shardCount]uint64 `json:"serials"`
	// InDoubt has the shards that may be newer still.
	InDoubt []int `json:"in_doubt,omitempty"`
}

// incarnation is one registration of one run of a node.
type incarnation struct {
	id                    protocol.NodeID
	started, registration int64
}

func incarnationOf(n node.NodeStatus) incarnation {
	return incarnation{n.ID, n.Started.UnixNano(), n.Registration}
}

// news counts this node's writes, and how many of them each other node has confirmed.
type news struct {
	mu        sync.Mutex
	count     uint64
	confirmed map[incarnation]uint64
}

func (n *news) add() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.count++
}

// behind returns the count, and those of some nodes that have not confirmed it. It forgets all others.
func (n *news) behind(nodes []node.NodeStatus) (count uint64, behind []node.NodeStatus) {
	n.mu.Lock()
	defer n.mu.Unlock()
	maps.DeleteFunc(n.confirmed, func(known incarnation, _ uint64) bool {
		return !slices.ContainsFunc(nodes, func(other node.NodeStatus) bool { return incarnationOf(other) == known })
	})
	for _, other := range nodes {
		if n.confirmed[incarnationOf(other)] < n.count {
			behind = append(behind, other)
		}
	}
	return n.count, behind
}

func (n *news) confirm(who incarnation, count uint64) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.confirmed == nil {
		n.confirmed = map[incarnation]uint64{}
	}
	n.confirmed[who] = max(n.confirmed[who], count)
}

// announce tells the other nodes of a write, and returns the names of those that have not confirmed it.
func (s *Store) announce(ctx context.Context) (pending []string) {
	s.news.add()
	return s.tell(ctx)
}

// tell sends a notice to each node that has not confirmed the last write. That includes one
// that has joined since, as it may have read the bucket just before.
func (s *Store) tell(ctx context.Context) (pending []string) {
	self := s.node.Load()
	if self == nil {
		return nil
	}
	count, behind := s.news.behind(slices.DeleteFunc(self.Cluster.Nodes(), func(n node.NodeStatus) bool { return n.ID == self.Cluster.ID() }))
	if len(behind) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, noticeTimeout)
	defer cancel()
	held, confirmed := s.notice(), make([]bool, len(behind))
	var asking sync.WaitGroup
	for i, other := range behind {
		// One that cannot be reached finds this node unreachable or unheard, and reads the bucket by itself.
		if other.Reachable {
			asking.Go(func() { confirmed[i] = self.Cluster.Ask(ctx, other.ID, topic, held, nil) == nil })
		}
	}
	asking.Wait()
	for i, other := range behind {
		if confirmed[i] {
			s.news.confirm(incarnationOf(other), count)
		} else {
			pending = append(pending, other.Name)
		}
	}
	slices.Sort(pending)
	return pending
}

func (s *Store) notice() (n notice) {
	for i := range s.shards {
		if s.slots[i].inDoubt.Load() {
			n.InDoubt = append(n.InDoubt, i)
		}
		n.Serials[i] = s.shards[i].Load().Serial
	}
	return n
}

// heed answers a notice once this node holds all that its sender does.
func (s *Store) heed(ctx context.Context, question json.RawMessage) (any, error) {
	var n notice
	if err := json.Unmarshal(question, &n); err != nil {
		return nil, refuse("the notice is malformed: %v", err)
	}
	// A bucket that is slower than the sender's patience must still be read to the end.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), bucketTimeout)
	defer cancel()
	wanted := func(i int) bool { return s.shards[i].Load().Serial < n.Serials[i] || slices.Contains(n.InDoubt, i) }
	if err := s.readEach(ctx, slices.DeleteFunc(everyShard(), func(i int) bool { return !wanted(i) }), wanted); err != nil {
		return nil, unreadable(err)
	}
	return nil, nil
}
