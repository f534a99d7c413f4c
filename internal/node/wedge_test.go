package node_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/archive/bucket/buckettest"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/cluster/peer"
	"github.com/coveydb/covey/internal/cluster/peer/pb"
	"github.com/coveydb/covey/internal/cluster/placement"
	"github.com/coveydb/covey/internal/config"
	"github.com/coveydb/covey/internal/node/nodetest"
	"github.com/coveydb/covey/internal/router"
)

// These tests pin ways in which a healthy object could stop being served.

func TestLeaseLeftOnADrainedNodeIsGivenBack(t *testing.T) {
	_, a, b, _ := three(t, nil)
	a.Exec("db", create)
	if err := a.Drain(t.Context()); err != nil {
		t.Fatal(err)
	}
	// As if etcd had been away when the node freed it.
	if _, err := a.Placement.Claim(t.Context(), "db", placement.Lease{}); err != nil {
		t.Fatal(err)
	}
	b.Exec("db", insert)
	a.Want("db", count, "1")
}

func TestT8_OperatorsOrderReachesTheNodeThatHoldsTheLease(t *testing.T) {
	cluster, a, b, c := three(t, nil)
	a.Exec("db", create, insert)
	cluster.AwaitReplicated("db", 3)
	cluster.Bucket.SetFault(buckettest.Refuse)
	a.Wipe()
	b.Wipe()
	a.Start()
	// A draining node passes the order on, as one does that loses the lease to a client's retry.
	if err := c.Drain(t.Context()); err != nil {
		t.Fatal(err)
	}
	cluster.Bucket.SetFault(buckettest.Healthy)
	if err := c.Recover(t.Context(), "db", router.Recovery{}); err != nil {
		t.Fatal(err)
	}
	a.Want("db", count, "1")
}

func TestStuckActivationsDoNotBlockTheWayToResidentObjects(t *testing.T) {
	cluster, a, _, _ := three(t, nil)
	a.Exec("db", create)
	cluster.AwaitReplicated("db", 3)
	outsider := cluster.Add()
	cluster.Bucket.SetFault(buckettest.Freeze)
	ctx, cancel := context.WithCancel(t.Context())
	var stuck sync.WaitGroup
	defer stuck.Wait()
	defer cancel()
	const cold = 80
	for i := range cold {
		stuck.Go(func() { _, _ = outsider.Send(ctx, nodetest.Request(fmt.Sprint("cold", i), "SELECT 1")) })
	}
	cluster.Eventually("the calls are stuck", func() bool { return outsider.Metric("covey_calls_in_flight") == cold })
	outsider.Want("db", count, "0")
}

func TestFenceAboveTheManifestIsNamedAsTheCause(t *testing.T) {
	cluster, a, b, c := three(t, nil)
	a.Exec("db", create)
	cluster.AwaitReplicated("db", 3)
	for _, n := range []*nodetest.Node{a, b, c} {
		linkAs(t, cluster, "claimant", n).request(t, question("db", 5))
	}
	_, err := b.Try("db", insert)
	wantCode(t, err, call.CodeUnavailable, "the bucket is older than the nodes")
}

func TestIdleObjectStaysResidentWhileTheBucketRefusesWrites(t *testing.T) {
	cluster, a, _, _ := three(t, func(s *config.Settings) { s.Idle = 2 * time.Second })
	var probes atomic.Int64
	var refusing atomic.Bool
	cluster.Bucket.SetFaults(func(op, key string) buckettest.Fault {
		if op == bucket.OpGet || !refusing.Load() {
			return buckettest.Healthy
		}
		if op == bucket.OpSwap && strings.HasPrefix(key, "probes/") {
			probes.Add(1)
		}
		return buckettest.Refuse
	})
	a.Exec("db", create)
	refusing.Store(true)
	cluster.Eventually("the node has twice wanted to seal", func() bool { return probes.Load() >= 2 })
	a.Exec("db", insert)
	a.Want("db", count, "1")
}

func TestDeeplyNestedPeerMessageBreaksOnlyItsLink(t *testing.T) {
	t.Parallel()
	cluster := nodetest.New(t, 1, nil)
	a := cluster.Nodes[0]
	a.Exec("db", create)
	condition := new(call.Condition)
	for range 30_000 {
		condition = &call.Condition{Operands: []*call.Condition{condition}}
	}
	request := &call.Request{Object: "db", Ops: []*call.Op{{Steps: []*call.Step{{Condition: condition}}}}}
	s := linkAs(t, cluster, "stranger", a)
	deep := &pb.Message{Body: &pb.Message_Forward{Forward: &pb.Forward{Object: "db", Call: request}}}
	if answer, err := s.network.Request(t.Context(), s.to, peer.CallLane, deep); err == nil {
		t.Errorf("the message was decoded, and answered with %v", answer)
	}
	a.Want("db", count, "0")
}
