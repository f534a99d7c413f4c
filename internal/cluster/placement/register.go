package placement

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/coveydb/covey/internal/clock"
)

const maxRenewalInterval = 2 * time.Second

// registration is replaced, never changed.
type registration struct {
	node Node
	ttl  time.Duration
	// wanted holds from Register to Deregister.
	wanted bool
}

// Self returns this node as it last registered.
func (s *Store) Self() Node { return s.self.Load().node }

// Register replaces any earlier registration of the node's id, which frees its
// leases. The Store then keeps the node registered until Deregister, anew if
// etcd drops it. It fills in Registration, and Started if that is zero.
func (s *Store) Register(ctx context.Context, node Node, ttl time.Duration) error {
	if err := s.registering.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.registering.Release(1)
	if node.Started.IsZero() {
		started, err := s.startTime(ctx, node)
		if err != nil {
			return err
		}
		node.Started = started
	}
	if err := s.register(ctx, registration{node, ttl, true}); err != nil {
		return err
	}
	s.renewSoon()
	return s.forgetOldSequences(ctx)
}

func (s *Store) register(ctx context.Context, r registration) error {
	if err := s.Adopt(ctx); err != nil {
		return err
	}
	ttlSeconds := int64(math.Ceil(r.ttl.Seconds()))
	grant, err := ask(ctx, s.pool, func(ctx context.Context, etcd *clientv3.Client) (*clientv3.LeaseGrantResponse, error) {
		return etcd.Grant(ctx, ttlSeconds)
	})
	if err != nil {
		return err
	}
	r.node.Registration = int64(grant.ID)
	if err := s.announce(ctx, r); err != nil {
		return err
	}
	return s.Refresh(ctx)
}

// announce holds refreshes off, so that whoever sees the new registration in
// Nodes finds it in Self too.
func (s *Store) announce(ctx context.Context, r registration) error {
	if err := s.refreshing.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.refreshing.Release(1)
	if _, err := s.txn(ctx, together(s.putNode(r.node)...)); err != nil {
		return err
	}
	s.self.Store(&r)
	s.healthy.Store(true)
	return nil
}

func (s *Store) putNode(node Node) steps {
	value, _ := json.Marshal(node)
	return steps{clientv3.OpPut(s.nodesPrefix()+string(node.ID), string(value), clientv3.WithLease(clientv3.LeaseID(node.Registration))), s.putKnown(Known{Node: node})}
}

func (s *Store) isRegistered(node Node) clientv3.Cmp {
	return clientv3.Compare(clientv3.LeaseValue(s.nodesPrefix()+string(node.ID)), "=", node.Registration)
}

// SetDraining tells the other nodes whether this one takes objects.
func (s *Store) SetDraining(ctx context.Context, draining bool) error {
	return s.Amend(ctx, func(state *State) { state.Draining = draining })
}

// Amend changes this node's state. If etcd cannot be told now, it is told once it can.
func (s *Store) Amend(ctx context.Context, change func(*State)) error {
	if err := s.registering.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.registering.Release(1)
	r := *s.self.Load()
	if !r.wanted {
		return errNotRegistered
	}
	change(&r.node.State)
	s.self.Store(&r)
	return s.publish(ctx, r)
}

// publish brings this node's key in line with r.
func (s *Store) publish(ctx context.Context, r registration) error {
	resp, err := s.txn(ctx, clientv3.OpTxn(conditions{s.isRegistered(r.node)}, s.putNode(r.node), nil))
	switch {
	case errors.Is(err, rpctypes.ErrLeaseNotFound), err == nil && !resp.Succeeded:
		s.log.Warn("this node's registration is gone: registering again")
		return s.register(ctx, r)
	case err != nil:
		return err
	}
	return s.Refresh(ctx)
}

// Deregister takes the node out of the cluster, which frees its leases. If it
// fails, the registration lapses with its TTL.
func (s *Store) Deregister(ctx context.Context) error {
	if err := s.registering.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.registering.Release(1)
	r := *s.self.Load()
	if !r.wanted {
		return nil
	}
	r.wanted = false
	s.self.Store(&r)
	// Should this fail, the others note the time.
	_, _ = s.txn(ctx, clientv3.OpTxn(conditions{s.isRegistered(r.node)}, steps{s.putKnown(Known{Node: r.node, Since: time.Now(), Stopped: true})}, nil))
	return s.Expel(ctx, r.node)
}

var errNotRegistered = errors.New("this node is not registered in the placement store")

func (s *Store) renewSoon() {
	select {
	case s.renewNow <- struct{}{}:
	default:
	}
}

func (s *Store) keepAlive() {
	for {
		interval := maxRenewalInterval
		if r := s.self.Load(); r.wanted {
			interval = min(interval, r.ttl/4)
			err := s.renew(r)
			if s.noteHealth(err); errors.Is(err, ErrRefused) {
				s.log.Error("cannot register again", "error", err)
			}
		}
		// The pause keeps two processes with one id from replacing each other in a tight loop.
		if !clock.Sleep(s.life, clock.Real, interval/10) {
			return
		}
		select {
		case <-time.After(interval):
		case <-s.renewNow:
		case <-s.life.Done():
		}
	}
}

func (s *Store) renew(r *registration) error {
	lease := clientv3.LeaseID(r.node.Registration)
	// Behind the claims of a dead node's objects, this node would be given up for dead too.
	_, err := askFirst(s.life, s.pool, func(ctx context.Context, etcd *clientv3.Client) (*clientv3.LeaseKeepAliveResponse, error) {
		return etcd.KeepAliveOnce(ctx, lease)
	})
	if err != nil && !errors.Is(err, rpctypes.ErrLeaseNotFound) {
		return err
	}
	if listed, ok := s.snapshot.Load().find(r.node); err == nil && ok && listed.State == r.node.State {
		return nil
	}
	ctx := s.life
	if err == nil {
		// The lease lives, and its next renewal must not wait for this.
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, r.ttl/4)
		defer cancel()
	}
	if err := s.registering.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.registering.Release(1)
	if r = s.self.Load(); !r.wanted {
		return nil
	}
	return s.publish(ctx, *r)
}
