// Package owner carries out what the protocol decides for a claimant and for
// the owner that it becomes.
package owner

import (
	"log/slog"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/engine"
	"github.com/coveydb/covey/internal/peer"
	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/store"
)

// Bounds on background work, for all of a node's objects together.
const (
	maxShipments = 128
	maxBuilds    = 2
)

// Cluster is the node's view of the others.
type Cluster interface {
	// Live lists the nodes that a set may hold (S2).
	Live() []protocol.NodeID
	// NodeName is the name that a node goes by.
	NodeName(protocol.NodeID) string
}

// Metrics count what owners do.
type Metrics struct {
	ReleaseSeconds                 prometheus.Histogram
	QuorumReleases, BucketReleases prometheus.Counter
	Rotations, Refusals, Incidents prometheus.Counter
	Takeovers, Activations         prometheus.Counter
}

// Options are the parts of a node that its owners use.
type Options struct {
	Settings protocol.Settings
	// AckGate is how long a ticket waits before its outcome is unknown (F4).
	AckGate time.Duration
	Store   *store.Store
	Archive *archive.Archive
	Network *peer.Network
	Engine  *engine.Engine
	Cluster Cluster
	Metrics Metrics
	Log     *slog.Logger
}

// Role is what all of one node's residencies share.
type Role struct {
	Options
	self              protocol.NodeID
	began             time.Time
	shipments, builds chan struct{}
}

// New returns the role for a node.
func New(options Options) *Role {
	return &Role{
		Options: options, self: options.Store.ID(), began: time.Now(),
		shipments: make(chan struct{}, maxShipments), builds: make(chan struct{}, maxBuilds),
	}
}

// Now is the time that the node's state machines go by.
func (o *Role) Now() protocol.Time { return time.Since(o.began) }
