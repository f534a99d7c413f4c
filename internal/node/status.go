package node

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"

	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/cluster/peer/pb"
	"github.com/coveydb/covey/internal/cluster/placement"
	"github.com/coveydb/covey/internal/object"
	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/tenant/usage"
)

// statusTimeout keeps a frozen node from holding up a look at the cluster.
const statusTimeout = time.Second

// NodeStatus is a live node, as this one sees it.
type NodeStatus struct {
	placement.Node
	// Reachable is false while this node suspects it.
	Reachable bool
	// Unheard is set while it seems unable to reach this node.
	Unheard bool
}

// Nodes lists the live nodes, as this node knows them.
func (n *Node) Nodes() []NodeStatus {
	var nodes []NodeStatus
	for _, node := range n.members.Nodes() {
		reachable := node.ID == n.id || n.network.Linked(node.ID) && !n.network.Suspects(node.ID)
		nodes = append(nodes, NodeStatus{Node: node, Reachable: reachable, Unheard: n.network.Unheard(node.ID)})
	}
	return nodes
}

// Refresh brings Nodes up to date, if etcd answers soon, so that an order sees a node which has just started.
func (n *Node) Refresh(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, placementTimeout)
	defer cancel()
	if n.placement.Healthy() && n.placement.Refresh(ctx) == nil {
		n.adoptMembership()
	}
}

// Find returns the live node with a name or an id.
func (n *Node) Find(name string) (NodeStatus, error) {
	matches := slices.DeleteFunc(n.Nodes(), func(s NodeStatus) bool { return !s.GoesBy(name) })
	switch len(matches) {
	case 0:
		if slices.ContainsFunc(n.placement.Missing(), func(k placement.Known) bool { return k.GoesBy(name) }) {
			return NodeStatus{}, call.Fail(call.CodeNotFound, "there is no live node named %q: it is missing; start it, or forget it with `covey remove`", name)
		}
		return NodeStatus{}, call.Fail(call.CodeNotFound, "there is no live node named %q", name)
	case 1:
		return matches[0], nil
	}
	return NodeStatus{}, call.Fail(call.CodeBadRequest, "%d nodes are named %q: give an id", len(matches), name)
}

// Load is what one node is doing. The totals count from its start.
type Load struct {
	Resident int `json:"resident"`
	// Problem says why the node is not ready, if it is not.
	Problem        string  `json:"problem,omitempty"`
	Calls          uint64  `json:"calls"`
	Commits        uint64  `json:"commits"`
	ReleaseSeconds float64 `json:"release_seconds"`
	Takeovers      uint64  `json:"takeovers"`
	Incidents      uint64  `json:"incidents"`
	// The lags are those of the resident object that is furthest behind.
	ReplicaLagBytes uint64 `json:"replica_lag_bytes"`
	BucketLagBytes  uint64 `json:"bucket_lag_bytes"`
}

// Load asks a node what it is doing.
func (n *Node) Load(ctx context.Context, node protocol.NodeID) (Load, error) {
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	var load Load
	err := n.router.Control(ctx, node, pb.Control_KIND_LOAD, "", &load)
	return load, err
}

func (n *Node) load() Load {
	m, calls := n.metrics.objects, n.metrics.calls
	releases := sample(m.ReleaseSeconds).GetHistogram()
	load := Load{
		Calls: total(calls.OwnerCalls) + total(calls.ReplicaReads), Takeovers: total(m.Takeovers), Incidents: total(m.Incidents),
		Commits: releases.GetSampleCount(), ReleaseSeconds: releases.GetSampleSum(),
	}
	if err := n.Ready(); err != nil {
		load.Problem = err.Error()
	}
	for _, r := range n.objects.Residencies() {
		status := r.Status()
		load.Resident++
		load.BucketLagBytes = max(load.BucketLagBytes, status.Head.Length-status.Bucket.Length)
		for _, member := range status.Members {
			load.ReplicaLagBytes = max(load.ReplicaLagBytes, status.Head.Length-member.Position.Length)
		}
	}
	return load
}

func sample(metric any) *dto.Metric {
	out := new(dto.Metric)
	_ = metric.(prometheus.Metric).Write(out)
	return out
}

func total(m object.Counter) uint64 { return uint64(sample(m).GetCounter().GetValue()) }

// ObjectStatus is what is known of an object without waking it.
type ObjectStatus struct {
	Manifest *archive.Manifest
	// Owner is empty if the object has none.
	Owner protocol.NodeID
	// Progress is the owner's report, or nil if it gave none.
	Progress *object.Status
	// Usage counts from the object's creation.
	Usage call.Usage
}

// Inspect describes an object.
func (n *Node) Inspect(ctx context.Context, name string) (ObjectStatus, error) {
	m, err := n.archive.Manifest(ctx, name)
	if err != nil {
		return ObjectStatus{}, err
	}
	if !m.Exists() {
		return ObjectStatus{}, call.NoObject(name)
	}
	status := ObjectStatus{Manifest: m, Usage: m.Usage}
	if m.Sealed {
		return status, nil
	}
	// The last writer is asked first, so that the answer does not wait for etcd.
	asking, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	progress := new(object.Status)
	if !n.network.Suspects(m.Writer) && n.router.Control(asking, m.Writer, pb.Control_KIND_INSPECT, name, progress) == nil {
		status.Owner, status.Progress, status.Usage = m.Writer, progress, usage.Highest(m.Usage, progress.Usage)
		return status, nil
	}
	status.Usage = n.toldUsage(ctx, m)
	asking, cancel = context.WithTimeout(ctx, placementTimeout)
	defer cancel()
	if lease, err := n.placement.Holder(asking, name); err == nil && !n.members.Replaced(lease.Holder) {
		status.Owner = lease.Holder
	}
	return status, nil
}

// toldUsage asks the members of an object whose owner gives no report, since its manifest may be hours old.
func (n *Node) toldUsage(ctx context.Context, m *archive.Manifest) call.Usage {
	ctx, cancel := context.WithTimeout(ctx, statusTimeout/2)
	defer cancel()
	var asking sync.WaitGroup
	told := make([]usage.Entry, len(m.Set.Members))
	for i, id := range m.Set.Members {
		if !n.network.Suspects(id) {
			asking.Go(func() { _ = n.router.Control(ctx, id, pb.Control_KIND_TOLD_USAGE, m.Name, &told[i]) })
		}
	}
	asking.Wait()
	highest := m.Usage
	for _, e := range told {
		if e.Epoch > m.LastDeletion {
			highest = usage.Highest(highest, e.Usage)
		}
	}
	return highest
}
