package node

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/archive/pack"
	"github.com/coveydb/covey/internal/background"
	"github.com/coveydb/covey/internal/clock"
	"github.com/coveydb/covey/internal/cluster/membership"
	"github.com/coveydb/covey/internal/cluster/peer"
	"github.com/coveydb/covey/internal/cluster/placement"
	"github.com/coveydb/covey/internal/config"
	"github.com/coveydb/covey/internal/format"
	"github.com/coveydb/covey/internal/object"
	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/router"
	"github.com/coveydb/covey/internal/sql/engine"
	"github.com/coveydb/covey/internal/sql/scratch"
	"github.com/coveydb/covey/internal/storage/store"
	"github.com/coveydb/covey/internal/tenant/cpu"
	"github.com/coveydb/covey/internal/tenant/share"
)

const (
	// unreleasedBytes and flightBytes bound what one object has in the air (F1, F6).
	unreleasedBytes = 8 << 20
	flightBytes     = 2 << 20
	// trailTime is the most that a release loses when the replica that leads stalls (F9).
	trailTime = 5 * time.Millisecond
	// packedBytes of WAL may be in packs alone (P4), and sealedBytes follow a sealed base (Q2).
	packedBytes = 1 << 20
	sealedBytes = 4 << 20
	// placementTimeout bounds each step of leaving the cluster.
	placementTimeout = 2 * time.Second
	// quietTime is how long a stopping node goes without a call before it hangs up.
	quietTime = 50 * time.Millisecond
)

// Options are what a node is made from. Their owner closes Store and Placement.
type Options struct {
	Settings  *config.Settings
	Store     *store.Store
	Bucket    bucket.Bucket
	Placement *placement.Store
	// Level is the cluster's format level.
	Level *format.Current
	// Policy, Rules and Preparer are what operators have set for objects. Each may be nil.
	Policy   router.Policy
	Preparer object.Preparer
	Rules    func(object string) engine.Rules
	// Methods and Timers may be nil.
	Methods      engine.Methods
	Timers       object.Timers
	PeerListener net.Listener
	// PeerServerTLS and PeerClientTLS are nil for plain TCP.
	PeerServerTLS, PeerClientTLS *tls.Config
	ClientURL, Version           string
	Metrics                      prometheus.Registerer
	Log                          *slog.Logger
}

// Node is one running node.
type Node struct {
	id           protocol.NodeID
	store        *store.Store
	archive      *bucketArchive
	placement    *placement.Store
	network      *peer.Network
	engine       *engine.Engine
	members      *membership.Members
	objects      *object.Table
	router       *router.Router
	metrics      *metrics
	failures     *background.Failures
	memory, temp *share.Pool

	// ctx ends the loops.
	ctx      context.Context
	stop     context.CancelFunc
	loops    sync.WaitGroup
	adopting sync.Mutex
}

// Start registers a node and runs it until Close. It waits for the placement store until ctx ends.
func Start(ctx context.Context, o Options) (*Node, error) {
	if err := renewIfRestored(ctx, o.Store, o.Placement, o.Log); err != nil {
		return nil, err
	}
	n := assemble(o)
	n.network.Start(n.router)
	self := placement.Node{ID: n.id, Name: o.Settings.Name, ClientURL: o.ClientURL, Version: o.Version, Format: format.Newest, FormatHold: o.Settings.FormatHold()}
	self.Zone, self.SeatAddr, self.Starting, self.ShortOfDisk = o.Settings.Zone, o.Placement.SeatAddr(), true, n.shortOfDisk(false)
	self.PeerAddr = cmp.Or(o.Settings.Advertise, o.PeerListener.Addr().String())
	register := func() error {
		return errors.Join(n.placement.Register(ctx, self, o.Settings.NodeTTL), n.placement.Refresh(ctx))
	}
	if err := placement.Await(ctx, o.Log, register); err != nil {
		n.Close()
		return nil, fmt.Errorf("register with the placement store: %w", err)
	}
	n.adoptMembership()
	n.loops.Go(n.followMembership)
	if err := n.arrive(ctx); err != nil {
		n.Close()
		return nil, err
	}
	n.loops.Go(n.watchDiskSpace)
	n.loops.Go(n.publishSequence)
	return n, nil
}

func assemble(o Options) *Node {
	n := &Node{id: o.Store.ID(), store: o.Store, placement: o.Placement, archive: &bucketArchive{store: o.Store}}
	n.ctx, n.stop = context.WithCancel(context.Background())
	n.metrics = newMetrics(o.Metrics)
	n.failures = background.NewFailures(o.Log, n.metrics.backgroundFailures.Inc)
	n.failures.CountPanic = n.metrics.objects.Panics.Inc
	n.archive.bucket = bucket.Counted(o.Bucket, func(ctx context.Context, op, _ string, bytes int, err error) {
		n.metrics.bucketRequest(op, bucket.PurposeOf(ctx), bytes, err)
		n.archive.answered(op, err)
	})
	n.archive.Archive = archive.NewAt(n.archive.bucket, o.Level)
	n.archive.ShipWithin(o.Settings.Memory() / 8)
	n.archive.Packs.Keep = pack.KeepIn(o.Store.TempDir())
	lanes := cpu.NewLanes()
	n.memory, n.temp = share.NewMemory(o.Settings.CallMemory(), lanes), share.NewTemp(o.Settings.Temp(o.Store.TempDir()))
	n.engine = engine.New(engine.Options{
		Node: string(n.id), Limits: o.Settings.Limits, Rules: o.Rules, Methods: o.Methods, Memory: n.memory, Temp: n.temp, Lanes: lanes, Level: o.Level, TempDir: o.Store.TempDir(), Log: o.Log,
	})
	n.network = peer.New(peer.Options{
		Self: n.id, Listener: o.PeerListener, ServerTLS: o.PeerServerTLS, ClientTLS: o.PeerClientTLS, Silence: o.Settings.Silence(), Log: o.Log,
		Owned: func() int { return n.objects.Owned() },
	})
	n.members = membership.New(n.id, o.Settings, n.network)
	n.objects = object.NewTable(object.World{
		Self: n.id, Settings: o.Settings, UnreleasedBytes: unreleasedBytes, FlightBytes: flightBytes, TrailTime: trailTime,
		PackedBytes: packedBytes, SealedBytes: sealedBytes, Level: o.Level, Packs: n.archive.Packs,
		Clock: clock.Real, Disk: storeDisk{o.Store}, Peers: n.network, Archive: n.archive, Placement: o.Placement, Members: n.members,
		OpenSQL:  func(name string, host engine.Host) object.SQL { return n.engine.Open(name, host) },
		Preparer: o.Preparer, Timers: o.Timers, Random: rand.Uint64, Metrics: n.metrics.objects, Failures: n.failures, Log: o.Log,
	})
	n.router = router.New(n.objects, router.Options{
		Cursor: n.network.Cursor, Collect: n.network.Collect, Load: func() any { return n.load() }, Policy: o.Policy, Memory: n.memory, Metrics: n.metrics.calls,
	})
	if o.Metrics != nil {
		o.Metrics.MustRegister(stateCollector{n})
	}
	return n
}

// adoptMembership has a lock, so that an older list never follows a newer one.
func (n *Node) adoptMembership() {
	n.adopting.Lock()
	defer n.adopting.Unlock()
	n.objects.Registered(n.placement.Nodes())
}

func (n *Node) followMembership() {
	for registration := n.placement.Self().Registration; ; {
		changed := n.placement.Changed()
		n.adoptMembership()
		if now := n.placement.Self().Registration; now != registration {
			registration = now
			n.loops.Go(n.objects.RetakeLeases)
		}
		if clock.Real.Wait(n.ctx, changed) != nil {
			return
		}
	}
}

// ID is the node's id.
func (n *Node) ID() protocol.NodeID { return n.id }

// Archive is the node's way to the bucket.
func (n *Node) Archive() *archive.Archive { return n.archive.Archive }

// Bucket counts its requests among the node's.
func (n *Node) Bucket() bucket.Bucket { return n.archive.bucket }

// Placement is the node's way to etcd.
func (n *Node) Placement() *placement.Store { return n.placement }

// Objects is the node's own.
func (n *Node) Objects() *object.Table { return n.objects }

// Engine runs the node's SQL.
func (n *Node) Engine() *engine.Engine { return n.engine }

// Memory is what the node lends to calls.
func (n *Node) Memory() *share.Pool { return n.memory }

// Temp is the node's temporary disk.
func (n *Node) Temp() *share.Pool { return n.temp }

// Scratch lends private databases.
func (n *Node) Scratch() scratch.Space {
	return scratch.Space{Engine: n.engine, Temp: n.temp, TempDir: n.store.TempDir()}
}

// Failures takes the outcomes of the process's other background work.
func (n *Node) Failures() *background.Failures { return n.failures }

// NodeName is the name that a node goes by, or its short id if this node never saw it.
func (n *Node) NodeName(id protocol.NodeID) string { return n.members.Name(id) }

// Responsible reports whether this node is the one that does a cluster-wide chore.
func (n *Node) Responsible(chore string) bool { return n.members.Responsible(chore) }

// Ready says why the node should not be sent calls, if it should not.
func (n *Node) Ready() error { return n.objects.Ready() }

// Close deregisters the node and stops it. Objects that Drain has not handed
// over are left for a takeover.
func (n *Node) Close() {
	n.objects.StopClaiming()
	n.awaitQuiet()
	n.stop()
	n.objects.Close()
	n.loops.Wait()
	n.leave()
	n.network.Close()
	n.engine.Close()
}

// awaitQuiet lets calls that peers sent before they heard of the drain get an
// answer. Hanging up on them would leave their outcome unknown.
func (n *Node) awaitQuiet() {
	ctx, cancel := context.WithTimeout(context.Background(), placementTimeout)
	defer cancel()
	for len(n.members.Nodes()) > 1 && clock.Sleep(ctx, clock.Real, quietTime) {
		if n.router.InFlight() == 0 && !n.objects.Reading() {
			return
		}
	}
}

// leave is a courtesy: the registration lapses by itself.
func (n *Node) leave() {
	ctx, cancel := context.WithTimeout(context.Background(), placementTimeout)
	defer cancel()
	err := n.placement.PublishSequence(ctx, n.id, n.store.Sequence())
	if err == nil {
		err = n.placement.Deregister(ctx)
	}
	n.failures.Note("deregister", "", err)
}
