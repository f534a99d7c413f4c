package placement

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/coveydb/covey/internal/format"
)

// clusterRecord ties an etcd to one cluster. Its version is the cluster's format
// level, because that is the field at which every release refuses to register.
type clusterRecord struct {
	Level format.Level `json:"version"`
	ID    string       `json:"id"`

	revision int64
}

func (s *Store) clusterKey() string { return s.prefix + "cluster" }

// parseCluster returns the zero record if there is no key.
func (s *Store) parseCluster(kvs []*mvccpb.KeyValue) (found clusterRecord, err error) {
	if len(kvs) == 0 {
		return found, nil
	}
	found.revision = kvs[0].ModRevision
	if err := json.Unmarshal(kvs[0].Value, &found); err != nil {
		return clusterRecord{}, fmt.Errorf("%w: its key %s is not Covey's: %w", ErrRefused, s.clusterKey(), err)
	}
	if found.ID != s.cluster {
		return clusterRecord{}, fmt.Errorf("%w: it belongs to cluster %s, but the bucket to cluster %s; the nodes of a cluster share one --bucket, and clusters that share an etcd differ in --placement-prefix",
			ErrRefused, found.ID, s.cluster)
	}
	return found, nil
}

// replaceCluster writes a level if the record, and whatever else is named, is
// unchanged. Otherwise it reads the record.
func (s *Store) replaceCluster(old clusterRecord, level format.Level, also ...clientv3.Cmp) clientv3.Op {
	key := s.clusterKey()
	value, _ := json.Marshal(clusterRecord{Level: level, ID: s.cluster})
	same := append(also, clientv3.Compare(clientv3.ModRevision(key), "=", old.revision))
	return clientv3.OpTxn(same, steps{clientv3.OpPut(key, string(value))}, steps{clientv3.OpGet(key)})
}

// Adopt marks an empty etcd as this cluster's, and refuses another cluster's or
// a newer level's. An etcd that has lost the level is given it again.
func (s *Store) Adopt(ctx context.Context) error {
	for found, level := (clusterRecord{}), s.level.Level(); found.Level < level; {
		resp, err := s.txn(ctx, s.replaceCluster(found, level))
		if answered(err) && !errors.Is(err, rpctypes.ErrNoSpace) {
			return fmt.Errorf("%w: %w", ErrRefused, err)
		}
		if err != nil || resp.Succeeded {
			return err
		}
		if found, err = s.parseCluster(resp.Responses[0].GetResponseRange().Kvs); err != nil {
			return err
		}
		if err := found.Level.Check(); err != nil {
			return fmt.Errorf("%w: %w", ErrRefused, err)
		}
	}
	return nil
}

// Level returns the format level that etcd held at the last refresh, or zero.
func (s *Store) Level() format.Level { return s.snapshot.Load().cluster.Level }

// RaiseLevel records a higher level, if every registered node allows it. It
// does nothing if a node has registered since the last refresh.
func (s *Store) RaiseLevel(ctx context.Context, to format.Level) error {
	known := s.snapshot.Load()
	objects := func(n Node) bool { return n.Allows() < to }
	if known.cluster.Level == 0 || known.cluster.Level >= to || !known.lists(s.Self()) || slices.ContainsFunc(known.nodes, objects) {
		return nil
	}
	if _, err := s.txn(ctx, s.replaceCluster(known.cluster, to, s.noneRegisteredSince(known))); err != nil {
		return err
	}
	return s.Refresh(ctx)
}

// Expel ends a node's registration, which frees its leases.
func (s *Store) Expel(ctx context.Context, node Node) error {
	_, err := ask(ctx, s.pool, func(ctx context.Context, etcd *clientv3.Client) (*clientv3.LeaseRevokeResponse, error) {
		return etcd.Revoke(ctx, clientv3.LeaseID(node.Registration))
	})
	if errors.Is(err, rpctypes.ErrLeaseNotFound) {
		return nil
	}
	return err
}
