package sim

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/coveydb/covey/internal/archive/pack"
	"github.com/coveydb/covey/internal/background"
	"github.com/coveydb/covey/internal/cluster/membership"
	"github.com/coveydb/covey/internal/cluster/placement"
	"github.com/coveydb/covey/internal/config"
	"github.com/coveydb/covey/internal/format"
	"github.com/coveydb/covey/internal/object"
	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/router"
)

// node is one data directory. Its id is its machine's letter and the number of
// its disk: B2 replaced B1.
type node struct {
	w        *world
	id       protocol.NodeID
	machine  int
	settings config.Settings
	wiped    bool
	// process is nil while the node is down.
	process *process

	// durable has each object's state on the disk. madeDurable has the last without
	// damage: the invariant is about what was made durable, whatever became of it since.
	durable, madeDurable []state
	usage                []byte
	// registration is zero while the placement store does not list the node.
	registration placement.Node
	// These are the node's troubles with what it depends on.
	diskTrouble, bucketTrouble        trouble
	bucketCutUntil, placementCutUntil time.Duration
}

// process is one run of a node: the real core, and the world that it is given.
type process struct {
	*node
	dead, starting           bool
	pausedSince, pausedUntil time.Duration
	// runnable and waiting are its tasks.
	runnable, waiting []*task
	// operations counts the calls and orders from outside that are under way.
	operations int
	// bucketRequests counts those that the process is waiting for.
	bucketRequests int

	level   *format.Current
	disk    *disk
	network *network
	objects *object.Table
	router  *router.Router
}

func newNode(w *world, machine int, settings config.Settings) *node {
	n := &node{w: w, machine: machine, settings: settings}
	for disk := 1; n.id == "" || w.byID[n.id] != nil; disk++ {
		n.id = protocol.NodeID(fmt.Sprintf("%c%d", 'A'+machine, disk))
	}
	n.durable, n.madeDurable = make([]state, len(w.databases)), make([]state, len(w.databases))
	w.byID[n.id], w.everyNode = n, append(w.everyNode, n)
	return n
}

func (p *process) paused() bool { return p.w.now < p.pausedUntil }

func (n *node) start() { n.startSlowly(0) }

// comeBack starts a node at the end of a fault.
func (n *node) comeBack() { n.startSlowly(oneOf(n.w, 0, n.w.aWhile())) }

// startSlowly has a node wait for the others to reach it. It is a replica meanwhile, but does no chore.
func (n *node) startSlowly(wait time.Duration) {
	if n.process != nil || n.wiped {
		return
	}
	w, p, settings := n.w, &process{node: n, level: format.At(n.w.scenario.level)}, n.settings
	w.logf("%s starts with %d replicas", n.id, settings.Replicas)
	n.process, p.disk, p.network, settings.Name = p, newDisk(p), &network{p: p}, string(n.id)
	log := slog.New(slog.DiscardHandler)
	if w.trace != nil {
		log = p.tracingLog()
	}
	count := func(path Path) object.Counter { return counter(func() { p.reach(path) }) }
	ignored := counter(func() {})
	p.objects = object.NewTable(object.World{
		Self: n.id, Settings: &settings, UnreleasedBytes: w.scenario.unreleasedBytes, FlightBytes: w.scenario.flightBytes, TrailTime: w.scenario.trailTime,
		PackedBytes: w.scenario.packedBytes, SealedBytes: w.scenario.sealedBytes, Level: p.level, Packs: pack.NewStore(keyClient{bucketClient{p}}, p),
		Clock: p, Disk: p.disk, Peers: p.network, Archive: bucketClient{p}, Placement: placementClient{p},
		Members: membership.New(n.id, &settings, p.network), OpenSQL: p.openSQL, Random: w.rng.Uint64,
		Failures: background.NewFailures(log, ignored), Log: log,
		Metrics: object.Metrics{
			ReleaseSeconds: ignored, QuorumReleases: ignored, BucketReleases: count(releasedByBucket), Activations: ignored,
			Takeovers: ignored, Rotations: count(rotated), Seals: count(sealed), Refusals: count(voteRefused), Incidents: count(incident),
			Moves: count(moved), Passes: count(passedOn), Panics: counter(p.panicked),
		},
	})
	p.router = router.New(p.objects, router.Options{Metrics: router.Metrics{
		OwnerCalls: ignored, ReplicaReads: count(replicaRead), Forwards: count(forwarded), Overloads: ignored, Malformed: ignored,
	}})
	p.starting = wait > 0
	p.register()
	p.refreshMembership()
	p.after(wait, p.arrive)
	for _, other := range w.nodes {
		if other != n && other.process != nil {
			other.process.after(w.within(50*time.Millisecond), func() { other.process.router.Reconnected(n.id) })
		}
	}
}

func (p *process) arrive() {
	p.objects.Start()
	if p.starting {
		p.starting, p.registration.Starting = false, false
		p.w.announceMembership()
	}
}

// counter is a metric.
type counter func()

func (c counter) Inc()          { c() }
func (counter) Observe(float64) {}

func (p *process) panicked() {
	if !p.dead {
		p.w.fail(Panicked, "package object has contained a panic on %s; the trace has its stack", p.id)
	}
}

// crash ends the process. It is called from a step, never from a task.
func (n *node) crash() {
	p := n.process
	if p == nil {
		return
	}
	p.disk.losePower()
	p.dead, n.process = true, nil
	p.network.breakLinks()
	p.stopTasks()
	for _, db := range n.w.databases {
		db.serving = slices.DeleteFunc(db.serving, func(s *sql) bool { return s.p == p })
	}
	n.fallSilent()
}

func (w *world) running() []*process {
	var running []*process
	for _, n := range w.nodes {
		if n.process != nil {
			running = append(running, n.process)
		}
	}
	return running
}

// spawn starts a task from outside the process.
func (p *process) spawn(work func()) {
	p.operations++
	p.after(0, func() {
		p.Go(func() {
			work()
			p.operations--
		})
	})
}

// operate starts a task that holds an object, as an operator's order would.
func (p *process) operate(db *database, do func(context.Context, *object.Object)) {
	p.spawn(func() {
		if o, err := p.objects.Hold(db.name); err == nil {
			defer o.Release()
			do(context.Background(), o)
		}
	})
}

// owns reports whether the node has a residency, whether or not it still has a right to one.
func (p *process) owns(db *database) bool {
	return slices.ContainsFunc(db.serving, func(s *sql) bool { return s.p == p })
}
