package placement

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
)

// flakyRenewals fails the first two renewals.
type flakyRenewals struct {
	clientv3.Lease
	tries, renewed atomic.Int64
}

func (l *flakyRenewals) KeepAliveOnce(ctx context.Context, id clientv3.LeaseID) (*clientv3.LeaseKeepAliveResponse, error) {
	if l.tries.Add(1) <= 2 {
		return nil, rpctypes.ErrNoSpace
	}
	response, err := l.Lease.KeepAliveOnce(ctx, id)
	if err == nil {
		l.renewed.Add(1)
	}
	return response, err
}

func TestTwoFailedRenewalsCostNoLease(t *testing.T) {
	t.Parallel()
	etcd := startLocal(t, "127.0.0.1:0")
	client := must(clientv3.New(clientv3.Config{Endpoints: []string{etcd.Endpoint}, Logger: zap.NewNop()}))
	flaky := &flakyRenewals{Lease: client.Lease}
	client.Lease = flaky
	a, b := dial(t, etcd.Endpoint), register(t, dial(t, etcd.Endpoint), "b")
	a.pool.useLocal(client)
	check(t, a.Register(t.Context(), Node{ID: "a"}, time.Minute))
	held := wantClaim(t, a, "db", Lease{}, "a")

	eventually(t, "a renewal works", func() bool {
		a.renewSoon()
		return flaky.renewed.Load() > 0
	})
	if now := wantClaim(t, b, "db", Lease{}, "a"); now != held {
		t.Errorf("the lease changed from %+v to %+v", held, now)
	}
}

func TestARenewalDoesNotQueueBehindClaims(t *testing.T) {
	s := register(t, dial(t, startLocal(t, "127.0.0.1:0").Endpoint), "a")
	check(t, s.pool.inFlight.Acquire(t.Context(), maxCallsInFlight))
	defer s.pool.inFlight.Release(maxCallsInFlight)
	check(t, s.renew(s.self.Load()))
}
