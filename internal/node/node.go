// Package node wires one node together, and routes each call: it serves it
// here, forwards it, or claims the object.
package node

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/bucket"
	"github.com/coveydb/covey/internal/config"
	"github.com/coveydb/covey/internal/disk"
	"github.com/coveydb/covey/internal/engine"
	"github.com/coveydb/covey/internal/format"
	"github.com/coveydb/covey/internal/owner"
	"github.com/coveydb/covey/internal/peer"
	"github.com/coveydb/covey/internal/placement"
	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/replica"
	"github.com/coveydb/covey/internal/store"
)

const (
	// unreleasedBytes and flightBytes bound what one object has in the air (F1, F6).
	unreleasedBytes = 8 << 20
	flightBytes     = 2 << 20
	// placementTimeout bounds one request to etcd on a call's way.
	placementTimeout       = 2 * time.Second
	placementRetryInterval = 250 * time.Millisecond
	// maxTakeovers bounds the takeovers that run at once.
	maxTakeovers = 64
)

// Options are what a node is made from. Their owner closes Store and Placement.
type Options struct {
	Settings  *config.Settings
	Store     *store.Store
	Bucket    bucket.Bucket
	Placement *placement.Store
	// Level is the cluster's format level.
	Level        *format.Current
	PeerListener net.Listener
	// PeerServerTLS and PeerClientTLS are nil for plain TCP.
	PeerServerTLS, PeerClientTLS *tls.Config
	ClientURL, Version           string
	Metrics                      prometheus.Registerer
	Log                          *slog.Logger
}

// Node is one running node.
type Node struct {
	id        protocol.NodeID
	settings  *config.Settings
	log       *slog.Logger
	store     *store.Store
	bucket    bucket.Bucket
	archive   *archive.Archive
	placement *placement.Store
	network   *peer.Network
	engine    *engine.Engine
	owner     *owner.Role
	replica   *replica.Role
	metrics   *metrics

	members membership
	slots   slots
	routes  routes

	calls     atomic.Int64
	copies    atomic.Int64
	draining  atomic.Bool
	takeovers chan struct{}
	// rescan asks for a search for orphans.
	rescan chan struct{}
	// bucketWritten is when a swap last landed, or 0 if one has failed since.
	bucketWritten atomic.Int64

	ctx   context.Context
	stop  context.CancelFunc
	tasks sync.WaitGroup
}

// Start registers a node and runs it until Close. It waits for the placement store until ctx ends.
func Start(ctx context.Context, o Options) (*Node, error) {
	if err := renewIfRestored(ctx, o.Store, o.Placement, o.Log); err != nil {
		return nil, err
	}
	n := assemble(o)
	n.network.Start(peerHandler{n})
	self := placement.Node{ID: n.id, Name: o.Settings.Name, ClientURL: o.ClientURL, Version: o.Version, Format: format.Newest, FormatHold: o.Settings.FormatHold()}
	self.PeerAddr = cmp.Or(o.Settings.Advertise, o.PeerListener.Addr().String())
	register := func() error {
		return errors.Join(n.placement.Register(ctx, self, o.Settings.NodeTTL), n.placement.Refresh(ctx))
	}
	if err := awaitPlacement(ctx, o.Log, register); err != nil {
		n.Close()
		return nil, fmt.Errorf("register with the placement store: %w", err)
	}
	n.adoptMembership()
	n.tasks.Go(n.watchMembership)
	n.tasks.Go(n.tidy)
	n.tasks.Go(n.publishSequence)
	n.tasks.Go(n.scanCopies)
	return n, nil
}

// awaitPlacement repeats a step of the start. Nodes that start together meet
// etcd's elections, and one that gave up would take its member with it.
func awaitPlacement(ctx context.Context, log *slog.Logger, step func() error) error {
	for {
		err := step()
		if err == nil || errors.Is(err, placement.ErrRefused) || !pause(ctx, placementRetryInterval) {
			return err
		}
		log.Warn("waiting for the placement store", "error", err)
	}
}

func assemble(o Options) *Node {
	s := o.Settings
	n := &Node{
		id: o.Store.ID(), settings: s, log: o.Log, store: o.Store, placement: o.Placement,
		takeovers: make(chan struct{}, maxTakeovers), rescan: make(chan struct{}, 1),
	}
	n.ctx, n.stop = context.WithCancel(context.Background())
	n.members.init()
	n.metrics = newMetrics(n, o.Metrics)
	n.bucket = bucket.Counted(o.Bucket, n.bucketAnswered)
	n.archive = archive.NewAt(n.bucket, o.Level)
	n.engine = engine.New(engine.Options{Node: string(n.id), Limits: s.Limits, TempDir: o.Store.TempDir(), Log: o.Log})
	n.network = peer.New(peer.Options{
		Self: n.id, Listener: o.PeerListener, ServerTLS: o.PeerServerTLS, ClientTLS: o.PeerClientTLS,
		// With early takeover off, silence still decides whom a call is not sent to.
		Silence: cmp.Or(s.Suspect, config.Default().Suspect), Log: o.Log,
	})
	n.owner = owner.New(owner.Options{
		Settings: protocol.Settings{
			Replicas: s.Replicas, ShipInterval: s.ShipInterval, RotateBytes: s.RotateBytes, RotateFraction: s.RotateFraction,
			MaxSegments: s.MaxSegments, CatchupBytes: s.CatchupBytes, BacklogBytes: s.BacklogBytes,
			UnreleasedBytes: unreleasedBytes, FlightBytes: flightBytes,
		},
		AckGate: s.AckGate, Store: o.Store, Archive: n.archive, Network: n.network, Engine: n.engine,
		Cluster: &n.members, Metrics: n.metrics.Metrics, Log: o.Log,
	})
	n.replica = replica.New(replica.Options{
		Store: o.Store, Archive: n.archive, Network: n.network, Engine: n.engine, Incidents: n.metrics.Incidents, Log: o.Log,
	})
	return n
}

// ID is the node's id.
func (n *Node) ID() protocol.NodeID { return n.id }

// Archive is the node's way to the bucket.
func (n *Node) Archive() *archive.Archive { return n.archive }

// Ready says why the node should not be sent calls, if it should not.
func (n *Node) Ready() error {
	if n.ctx.Err() != nil {
		return errors.New("the node has stopped")
	}
	return n.cannotOwn()
}

// cannotOwn says why the node claims no objects, if it claims none.
func (n *Node) cannotOwn() error {
	if n.draining.Load() {
		return errors.New("the node is draining")
	}
	if err := n.store.Health(); err != nil {
		return fmt.Errorf("the node's disk is full or failing: %w", disk.Cause(err))
	}
	return nil
}

// Close deregisters the node and stops it. Objects that Drain has not handed
// over are left for a takeover.
func (n *Node) Close() {
	n.draining.Store(true)
	ctx, cancel := context.WithTimeout(context.Background(), placementTimeout)
	defer cancel()
	n.awaitQuiet(ctx)
	n.stop()
	for _, s := range n.slots.close() {
		if <-s.ready; s.resident != nil {
			s.resident.Abandon("the node is stopping")
		}
		<-s.gone
	}
	n.tasks.Wait()
	n.leave()
	n.network.Close()
	n.replica.Close()
	n.engine.Close()
}

func (n *Node) leave() {
	ctx, cancel := context.WithTimeout(context.Background(), placementTimeout)
	defer cancel()
	// Both are courtesies: the registration lapses by itself.
	if n.placement.PublishSequence(ctx, n.id, n.store.Sequence()) == nil {
		_ = n.placement.Deregister(ctx)
	}
}

// pause waits for d, and reports whether ctx is still running.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
