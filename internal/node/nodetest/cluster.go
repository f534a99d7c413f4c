// Package nodetest runs a cluster of real nodes in one process, on a real etcd
// and a bucket in memory.
package nodetest

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/coveydb/covey/internal/archive/bucket/buckettest"
	"github.com/coveydb/covey/internal/cluster/placement"
	"github.com/coveydb/covey/internal/config"
	"github.com/coveydb/covey/internal/format"
	"github.com/coveydb/covey/internal/node"
	"github.com/coveydb/covey/internal/storage/disk"
	"github.com/coveydb/covey/internal/storage/store"
)

// patience is how long a test waits for a condition before it fails.
const patience = 60 * time.Second

// Cluster is a set of nodes named n1, n2 and so on.
type Cluster struct {
	Bucket *buckettest.Memory
	Nodes  []*Node

	t        testing.TB
	settings config.Settings
	etcd     *placement.Local
}

// Node is one node of a Cluster, running or not.
type Node struct {
	// Node is nil while it is stopped.
	*node.Node
	Name      string
	Dir       string
	Store     *store.Store
	Placement *placement.Store
	// Settings and FS apply at the next Start.
	Settings config.Settings
	FS       disk.FS
	// Inbound can hold back what other nodes send to this one.
	Inbound *Valve

	cluster *Cluster
	metrics *prometheus.Registry
}

// New starts n nodes, with the default settings as tweak changes them, and
// waits until they all reach each other. They stop with the test.
func New(t testing.TB, n int, tweak func(*config.Settings)) *Cluster {
	t.Helper()
	c := &Cluster{t: t, Bucket: buckettest.NewMemory(), settings: *config.Default()}
	if tweak != nil {
		tweak(&c.settings)
	}
	var err error
	c.etcd, err = placement.StartLocal(t.Context(), t.TempDir(), "127.0.0.1:0", slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.StopEtcd)
	for range n {
		c.Add()
	}
	return c
}

// Add starts one more node.
func (c *Cluster) Add() *Node {
	c.t.Helper()
	n := &Node{cluster: c, Name: fmt.Sprintf("n%d", len(c.Nodes)+1), Dir: c.t.TempDir(), Settings: c.settings, FS: disk.OS}
	c.Nodes = append(c.Nodes, n)
	c.t.Cleanup(n.Crash)
	n.Start()
	return n
}

// StopEtcd stops the placement store for good.
func (c *Cluster) StopEtcd() {
	if c.etcd != nil {
		c.etcd.Close()
		c.etcd = nil
	}
}

// Running lists the nodes that are not stopped.
func (c *Cluster) Running() []*Node {
	var running []*Node
	for _, n := range c.Nodes {
		if n.Node != nil {
			running = append(running, n)
		}
	}
	return running
}

// Start starts a stopped node on its data directory, and waits until every node reaches it.
func (n *Node) Start() {
	c := n.cluster
	c.t.Helper()
	log := slog.New(slog.NewTextHandler(c.t.Output(), nil)).With("node", n.Name)
	settings := n.Settings
	settings.Name, settings.DataDir = n.Name, n.Dir
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	c.check(err)
	n.Inbound, n.metrics = newValve(listener), prometheus.NewRegistry()
	n.Store, err = store.Open(store.Options{FS: n.FS, Dir: n.Dir, Sync: settings.ReplicaFsync, Log: log})
	c.check(err)
	n.Placement = placement.Dial(placement.Options{Cluster: "test", Log: log}, placement.External{Endpoints: []string{c.etcd.Endpoint}})
	c.check(n.Placement.Adopt(c.t.Context()))
	n.Node, err = node.Start(c.t.Context(), node.Options{
		Settings: &settings, Store: n.Store, Bucket: c.Bucket, Placement: n.Placement, Level: format.At(settings.FormatHold()),
		PeerListener: n.Inbound, Metrics: n.metrics, Log: log,
	})
	c.check(err)
	c.Eventually("every node reaches "+n.Name, func() bool {
		for _, other := range c.Running() {
			if !n.reaches(other) || !other.reaches(n) {
				return false
			}
		}
		return true
	})
}

func (n *Node) reaches(other *Node) bool {
	for _, status := range n.Nodes() {
		if status.ID == other.ID() {
			return status.Reachable && !status.Starting && status.Started.Equal(other.Placement.Self().Started)
		}
	}
	return false
}

// Crash stops a node without handing anything over. Its leases are freed at once.
// It returns once the others have noticed: a write that one of them sent to it
// before that would be in doubt.
func (n *Node) Crash() {
	if n.Node == nil {
		return
	}
	id := n.ID()
	n.Inbound.Open()
	n.Close()
	n.Placement.Close()
	if err := n.Store.Close(); err != nil {
		n.cluster.t.Logf("%s closed its store with: %v", n.Name, err)
	}
	n.Node = nil
	n.cluster.Eventually("no node reaches "+n.Name, func() bool {
		return !slices.ContainsFunc(n.cluster.Running(), func(other *Node) bool {
			return slices.ContainsFunc(other.Nodes(), func(s node.NodeStatus) bool { return s.ID == id && s.Reachable })
		})
	})
}

// Kill is Crash, but the node stays registered until that lapses.
func (n *Node) Kill() {
	n.Placement.Close()
	n.Crash()
}

// Stop drains a node, and stops it.
func (n *Node) Stop() {
	n.cluster.t.Helper()
	n.cluster.check(n.Drain(context.Background()))
	n.Crash()
}

// Wipe crashes a node, and gives it an empty data directory.
func (n *Node) Wipe() {
	n.Crash()
	n.Dir = n.cluster.t.TempDir()
	// Cleanups run in reverse, and the node must stop before its directory goes.
	n.cluster.t.Cleanup(n.Crash)
}

// Metric returns the sum of a counter's or a gauge's series.
func (n *Node) Metric(name string) float64 {
	n.cluster.t.Helper()
	families, err := n.metrics.Gather()
	n.cluster.check(err)
	var sum float64
	for _, family := range families {
		if family.GetName() == name {
			for _, m := range family.GetMetric() {
				sum += m.GetCounter().GetValue() + m.GetGauge().GetValue()
			}
			return sum
		}
	}
	n.cluster.t.Fatalf("%s has no metric %s", n.Name, name)
	return 0
}

func (c *Cluster) check(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

// Eventually waits until a condition holds.
func (c *Cluster) Eventually(what string, holds func() bool) {
	c.t.Helper()
	poll := time.NewTicker(5 * time.Millisecond)
	defer poll.Stop()
	for deadline := time.Now().Add(patience); !holds(); <-poll.C {
		if time.Now().After(deadline) {
			c.t.Fatalf("gave up waiting until %s", what)
		}
	}
}
