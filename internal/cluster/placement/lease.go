package placement

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/coveydb/covey/internal/protocol"
)

const (
	sweepPageKeys = 2000
	// maxComparedNodes keeps a claim within etcd's limit on a transaction.
	maxComparedNodes = 64
	maxClaimRounds   = 8
	// forsaken is a registration that etcd never grants.
	forsaken = -1
)

// Lease is one node's claim to an object. The zero Lease is a free one.
type Lease struct {
	Holder protocol.NodeID
	// Registration is the holder's when it claimed. The lease dies with it.
	Registration int64
	// Revision tells two claims by one registration apart.
	Revision int64
	// First is set if it took the place of no other lease, live or dead.
	First bool
}

func leaseValue(holder protocol.NodeID, registration int64) string {
	return string(holder) + " " + strconv.FormatInt(registration, 16)
}

// readLease also says whether the lease's registration is among nodes. A
// malformed lease is a dead one, which the next claim replaces.
func (s *Store) readLease(kv *mvccpb.KeyValue, nodes *pb.ResponseOp) (lease Lease, live bool) {
	holder, number, _ := strings.Cut(string(kv.Value), " ")
	registration, _ := strconv.ParseInt(number, 16, 64)
	live = slices.ContainsFunc(nodes.GetResponseRange().Kvs, func(node *mvccpb.KeyValue) bool {
		return node.Lease == registration && string(node.Key) == s.nodesPrefix()+holder
	})
	return Lease{protocol.NodeID(holder), registration, kv.ModRevision, kv.Version == 1}, live
}

// look is the steps whose answers go to seen.
func (s *Store) look(object string) steps {
	return steps{clientv3.OpGet(s.leasesPrefix() + object), s.getNodes()}
}

func (s *Store) seen(answers []*pb.ResponseOp) (lease Lease, live bool) {
	kvs := answers[0].GetResponseRange().Kvs
	if len(kvs) == 0 {
		return Lease{}, false
	}
	return s.readLease(kvs[0], answers[1])
}

// Holder returns an object's lease: zero if it has none, or a dead one.
func (s *Store) Holder(ctx context.Context, object string) (Lease, error) {
	resp, err := s.txn(ctx, together(s.look(object)...))
	if err != nil {
		return Lease{}, err
	}
	if lease, live := s.seen(resp.Responses); live {
		return lease, nil
	}
	return Lease{}, nil
}

// Claim takes an object's lease if it is free, or dead, or still exactly from
// (T11). It returns the lease as it now stands, which may be another node's.
func (s *Store) Claim(ctx context.Context, object string, from Lease) (Lease, error) {
	for range maxClaimRounds {
		self := s.self.Load()
		if !self.wanted {
			return Lease{}, errNotRegistered
		}
		resp, err := s.txn(ctx, s.claim(object, self.node, from))
		if err != nil {
			return Lease{}, err
		}
		if !resp.Succeeded {
			if err := s.awaitRegistration(ctx, self); err != nil {
				return Lease{}, err
			}
			continue
		}
		answers := resp.Responses
		for answers[0].GetResponseTxn() != nil {
			answers = answers[0].GetResponseTxn().Responses
		}
		if put := answers[0].GetResponsePut(); put != nil {
			return Lease{self.node.ID, self.node.Registration, resp.Header.Revision, put.PrevKv == nil}, nil
		}
		var live bool
		if from, live = s.seen(answers); live {
			return from, nil
		}
	}
	return Lease{}, fmt.Errorf("the lease of %s keeps changing hands", object)
}

// claim puts this node's name on the lease, or else looks at it. A node that is
// not registered must not claim: its lease would be dead from the start.
func (s *Store) claim(object string, self Node, from Lease) clientv3.Op {
	key := s.leasesPrefix() + object
	take, otherwise := steps{clientv3.OpPut(key, leaseValue(self.ID, self.Registration), clientv3.WithPrevKV())}, s.look(object)

	// If no node has registered since the snapshot, then a lease that names none
	// of its nodes is dead. That saves each claim of a failover a second round.
	known := s.snapshot.Load()
	if known.lists(self) && len(known.listed) <= maxComparedNodes {
		dead := conditions{s.noneRegisteredSince(known)}
		for _, node := range known.listed {
			dead = append(dead, clientv3.Compare(clientv3.Value(key), "!=", leaseValue(node.ID, node.Registration)))
		}
		otherwise = steps{clientv3.OpTxn(dead, take, otherwise)}
	}
	return clientv3.OpTxn(conditions{s.isRegistered(self)}, steps{clientv3.OpTxn(unchanged(key, from), take, otherwise)}, nil)
}

// unchanged also compares the value, since a restored etcd uses revisions again.
func unchanged(key string, lease Lease) conditions {
	same := conditions{clientv3.Compare(clientv3.ModRevision(key), "=", lease.Revision)}
	if lease.Registration != 0 {
		same = append(same, clientv3.Compare(clientv3.Value(key), "=", leaseValue(lease.Holder, lease.Registration)))
	}
	return same
}

// awaitRegistration returns once the lost registration has been replaced.
func (s *Store) awaitRegistration(ctx context.Context, lost *registration) error {
	if err := s.registering.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.registering.Release(1)
	if s.self.Load() != lost {
		return nil
	}
	return s.publish(ctx, *lost)
}

// Free gives a lease up, unless it has changed since.
func (s *Store) Free(ctx context.Context, object string, lease Lease) error {
	key := s.leasesPrefix() + object
	_, err := s.txn(ctx, clientv3.OpTxn(unchanged(key, lease), steps{clientv3.OpDelete(key)}, nil))
	return err
}

// Forsake is Free, but leaves a dead lease for Sweep to find.
func (s *Store) Forsake(ctx context.Context, object string, lease Lease) error {
	key := s.leasesPrefix() + object
	_, err := s.txn(ctx, clientv3.OpTxn(unchanged(key, lease), steps{clientv3.OpPut(key, leaseValue(lease.Holder, forsaken))}, nil))
	return err
}

// FreeDead removes an object's lease if it is dead.
func (s *Store) FreeDead(ctx context.Context, object string) error {
	resp, err := s.txn(ctx, together(s.look(object)...))
	if err != nil {
		return err
	}
	if lease, live := s.seen(resp.Responses); !live && lease.Revision != 0 {
		return s.Free(ctx, object, lease)
	}
	return nil
}

// Sweep returns the objects whose leases are dead, in order.
func (s *Store) Sweep(ctx context.Context) (objects []string, err error) {
	prefix := s.leasesPrefix()
	for from := prefix; ; {
		get := clientv3.OpGet(from, clientv3.WithRange(clientv3.GetPrefixRangeEnd(prefix)), clientv3.WithLimit(sweepPageKeys))
		resp, err := s.txn(ctx, together(get, s.getNodes()))
		if err != nil {
			return nil, err
		}
		page := resp.Responses[0].GetResponseRange()
		for _, kv := range page.Kvs {
			if _, live := s.readLease(kv, resp.Responses[1]); !live {
				objects = append(objects, string(kv.Key[len(prefix):]))
			}
			from = string(kv.Key) + "\x00"
		}
		if !page.More {
			return objects, nil
		}
	}
}
