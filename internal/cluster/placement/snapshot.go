package placement

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/coveydb/covey/internal/clock"
)

const (
	// refreshInterval bounds the snapshot's age when a watch goes quiet (S2).
	refreshInterval = 2 * time.Second
	maxGrace        = 5 * time.Second
)

// snapshot is replaced, never changed.
type snapshot struct {
	// listed is what etcd held at revision. nodes may have more: see install.
	listed, nodes []Node
	known         []Known
	cluster       clusterRecord
	revision      int64
	changed       chan struct{}
}

func (s *snapshot) find(node Node) (Node, bool) {
	i := slices.IndexFunc(s.listed, func(n Node) bool { return n.ID == node.ID && n.Registration == node.Registration })
	if i < 0 {
		return Node{}, false
	}
	return s.listed[i], true
}

func (s *snapshot) lists(node Node) bool {
	_, ok := s.find(node)
	return ok
}

// Nodes returns the live nodes in order of id, with no I/O. While etcd is away
// it keeps to the last that were known. The slice is shared: do not change it.
func (s *Store) Nodes() []Node { return s.snapshot.Load().nodes }

// Changed returns a channel that closes when Nodes next changes. Take it before
// reading Nodes, or a change between the two is missed.
func (s *Store) Changed() <-chan struct{} { return s.snapshot.Load().changed }

// Refresh brings Nodes up to the time of the call. Concurrent calls share a read.
func (s *Store) Refresh(ctx context.Context) error {
	asked := time.Now()
	if err := s.refreshing.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.refreshing.Release(1)
	if s.refreshed.After(asked) {
		return nil
	}
	began, self := time.Now(), s.self.Load()
	resp, err := s.txn(ctx, together(s.getNodes(), clientv3.OpGet(s.clusterKey()), clientv3.OpGet(s.knownPrefix(), clientv3.WithPrefix())))
	if err != nil {
		return err
	}
	next := &snapshot{revision: resp.Header.Revision, known: parseKnown(resp.Responses[2].GetResponseRange().Kvs)}
	// A record that is not this cluster's counts as none. Adopt says what is wrong with it.
	next.cluster, _ = s.parseCluster(resp.Responses[1].GetResponseRange().Kvs)
	for _, kv := range resp.Responses[0].GetResponseRange().Kvs {
		var node Node
		if err := json.Unmarshal(kv.Value, &node); err != nil {
			s.log.Error("ignoring a malformed registration", "key", string(kv.Key), "error", err)
			continue
		}
		node.Registration = kv.Lease
		next.listed = append(next.listed, node)
	}
	s.install(next, self.ttl)
	if self.wanted && !next.lists(self.node) {
		s.renewSoon()
	}
	s.refreshed = began
	return nil
}

func (s *Store) getNodes() clientv3.Op { return clientv3.OpGet(s.nodesPrefix(), clientv3.WithPrefix()) }

func (s *Store) noneRegisteredSince(known *snapshot) clientv3.Cmp {
	return clientv3.Compare(clientv3.ModRevision(s.nodesPrefix()), "<", known.revision+1).WithPrefix()
}

// install keeps absent nodes in Nodes for a while if all have gone at once. Then
// it is etcd that has lost them, and they are about to register again: dropping
// them would make every object change its set twice.
func (s *Store) install(next *snapshot, ttl time.Duration) {
	last := s.snapshot.Load()
	if len(last.listed) > 1 && !slices.ContainsFunc(last.listed, next.lists) {
		s.graceUntil = time.Now().Add(min(ttl, maxGrace))
	}
	next.nodes = next.listed
	if time.Now().Before(s.graceUntil) {
		next.nodes = slices.Concat(next.listed, last.nodes)
		slices.SortStableFunc(next.nodes, func(a, b Node) int { return cmp.Compare(a.ID, b.ID) })
		next.nodes = slices.CompactFunc(next.nodes, func(a, b Node) bool { return a.ID == b.ID })
	}
	same := slices.EqualFunc(last.nodes, next.nodes, func(a, b Node) bool {
		return a.ID == b.ID && a.Registration == b.Registration && a.State == b.State
	})
	if same {
		next.nodes, next.changed = last.nodes, last.changed
		s.snapshot.Store(next)
		return
	}
	next.changed = make(chan struct{})
	s.snapshot.Store(next)
	close(last.changed)
}

func (s *Store) follow() {
	for clock.Sleep(s.life, clock.Real, time.Millisecond) {
		err := s.Refresh(s.life)
		if err == nil {
			s.tendKnown()
		}
		if s.noteHealth(err); err != nil || !s.awaitChange() {
			clock.Sleep(s.life, clock.Real, 250*time.Millisecond)
		}
	}
}

// awaitChange watches for one refreshInterval at most, so that it never stays
// with a frozen member, or waits for a revision that a restored etcd has not
// reached. It returns false if the watch broke.
func (s *Store) awaitChange() bool {
	_, etcd, err := s.pool.pick()
	if err != nil {
		return false
	}
	ctx, cancel := context.WithTimeout(s.life, refreshInterval)
	defer cancel()
	from := clientv3.WithRev(s.snapshot.Load().revision + 1)
	select {
	case event := <-etcd.Watch(ctx, s.nodesPrefix(), clientv3.WithPrefix(), from):
		return len(event.Events) > 0 || ctx.Err() != nil
	case <-ctx.Done():
		return true
	}
}
