package placement

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// Known is a node as it last registered. It stays until the node has been replaced,
// has stopped after an operator's drain, or is removed.
type Known struct {
	Node
	// Since is when it was last there, to within seconds. It is zero while it is.
	Since time.Time `json:"since,omitzero"`
	// Stopped is set if it shut down cleanly.
	Stopped bool `json:"stopped,omitempty"`

	revision int64
}

func (s *Store) putKnown(k Known) clientv3.Op {
	value, _ := json.Marshal(k)
	return clientv3.OpPut(s.knownPrefix()+string(k.ID), string(value))
}

func parseKnown(kvs []*mvccpb.KeyValue) (all []Known) {
	for _, kv := range kvs {
		if k := (Known{revision: kv.ModRevision}); json.Unmarshal(kv.Value, &k) == nil {
			all = append(all, k)
		}
	}
	return all
}

// Absent lists the known nodes that are not registered, retired ones too, with no I/O.
func (s *Store) Absent() []Known {
	known := s.snapshot.Load()
	return slices.DeleteFunc(s.gone(known), known.replaced)
}

// Missing is Absent, but for those that an operator has drained.
func (s *Store) Missing() []Known {
	return slices.DeleteFunc(s.Absent(), func(k Known) bool { return k.Retired })
}

func (s *Store) gone(known *snapshot) (gone []Known) {
	for _, k := range known.known {
		if slices.ContainsFunc(known.nodes, func(n Node) bool { return n.ID == k.ID }) {
			continue
		}
		if k.Since.IsZero() {
			// Its registration has just lapsed, after a lifetime of silence.
			if k.Since = time.Now().Add(-s.self.Load().ttl); k.Since.Before(k.Started) {
				k.Since = k.Started
			}
		}
		gone = append(gone, k)
	}
	return gone
}

// replaced reports whether a node is back under another id. Nodes on one machine
// share its name by default, so a namesake counts only if it started afterwards.
func (s *snapshot) replaced(k Known) bool {
	successor := func(n Node) bool {
		return n.ID != k.ID && n.Started.After(k.Started) && (n.PeerAddr == k.PeerAddr || n.Name == k.Name && n.Started.After(k.Since))
	}
	return slices.ContainsFunc(s.nodes, successor) || slices.ContainsFunc(s.known, func(o Known) bool { return successor(o.Node) })
}

// startTime is now, or else just after the start of the last node at the same address.
// That order tells a node from the one that it replaces, so a clock that is or was wrong must not turn it round.
func (s *Store) startTime(ctx context.Context, node Node) (time.Time, error) {
	resp, err := s.txn(ctx, together(s.getNodes(), clientv3.OpGet(s.knownPrefix(), clientv3.WithPrefix())))
	if err != nil {
		return time.Time{}, err
	}
	started := time.Now()
	// A node of the first release is only registered, and not known.
	for _, listing := range resp.Responses {
		for _, k := range parseKnown(listing.GetResponseRange().Kvs) {
			if k.PeerAddr == node.PeerAddr && !started.After(k.Started) {
				started = k.Started.Add(time.Microsecond)
			}
		}
	}
	return started, nil
}

// tendKnown notes when nodes went, and forgets those that nobody waits for. Any node may be the
// first to. What fails is tried again at the next refresh.
func (s *Store) tendKnown() {
	known := s.snapshot.Load()
	if !known.lists(s.Self()) {
		return
	}
	for _, k := range s.gone(known) {
		stamped := slices.ContainsFunc(known.known, func(o Known) bool { return o.ID == k.ID && !o.Since.IsZero() })
		switch {
		// A retired node's name is kept for the seat that it still holds.
		case known.replaced(k), k.Retired && !slices.Contains(s.voters(), k.SeatAddr):
			_, _ = s.changeKnown(s.life, k, clientv3.OpDelete(s.knownPrefix()+string(k.ID)))
		case !stamped:
			_, _ = s.changeKnown(s.life, k, s.putKnown(k))
		}
	}
}

// changeKnown does nothing if the node has registered since k was read.
func (s *Store) changeKnown(ctx context.Context, k Known, change clientv3.Op) (*clientv3.TxnResponse, error) {
	return s.txn(ctx, clientv3.OpTxn(unchanged(s.knownPrefix()+string(k.ID), Lease{Revision: k.revision}), steps{change}, nil))
}

// Remove forgets a node that is dead, with its registration and its seat. One that is alive registers again.
func (s *Store) Remove(ctx context.Context, node Node) error {
	if err := s.unseatIfDead(ctx, node.SeatAddr); err != nil {
		return err
	}
	if err := s.Expel(ctx, node); err != nil {
		return err
	}
	if _, err := s.txn(ctx, together(clientv3.OpDelete(s.knownPrefix()+string(node.ID)))); err != nil {
		return err
	}
	return s.Refresh(ctx)
}
