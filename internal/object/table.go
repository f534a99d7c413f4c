package object

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coveydb/covey/internal/archive/pack"
	"github.com/coveydb/covey/internal/clock"
	"github.com/coveydb/covey/internal/cluster/placement"
	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/storage/disk"
	"github.com/coveydb/covey/internal/tenant/purge"
	"github.com/coveydb/covey/internal/tenant/usage"
)

// Bounds on what all of a node's objects do at once.
const (
	// maxStagings bounds the takeovers that copy from a peer or the bucket. The others hold no slot.
	maxStagings  = 64
	maxShipments = 1024
	maxFetches   = 16
	maxFolds     = 2
	maxSeals     = 64
	// maxPromises bounds the answers to claimants that wait for the disk, which may hang for good.
	maxPromises = 1 << 14
)

const (
	// placementTimeout bounds one request to etcd.
	placementTimeout = 2 * time.Second
	// lingerTime is how long an object that nothing holds stays in the table.
	lingerTime = 5 * time.Second
)

var errStopping = errors.New("the node is stopping")

// shared is what all of a node's objects have in common.
type shared struct {
	World
	// ctx ends when the table closes.
	ctx context.Context
	// Takeovers of objects that were not sealed have slots of their own, so that
	// a failover never waits behind cold objects that are waking.
	failovers, wakes   clock.Slots
	shipments, fetches clock.Slots
	// An owner's fold includes its upload, which a replica's must not wait for.
	ownerFolds, replicaFolds clock.Slots
	packer                   *pack.Writer
	scanner                  *scanner
	Accountant               *usage.Accountant
	Purger                   *purge.Purger

	owners        owners
	unvoted       unvoted
	looseEnds     looseEnds
	olderInBucket atomic.Value

	// owned counts the claims that have the lease, or are trying for it.
	claims, owned, tasks atomic.Int64
	promises             atomic.Int64
	draining, starting   atomic.Bool
}

// cannotOwn says why the node claims no objects, if it claims none.
func (s *shared) cannotOwn() error {
	switch err := s.Disk.Health(); {
	case s.ctx.Err() != nil:
		return errors.New("the node has stopped")
	case s.draining.Load():
		return errors.New("the node is draining")
	case s.starting.Load():
		return errors.New("the node is starting")
	case err != nil:
		return fmt.Errorf("the node's disk is full or failing: %w", disk.Cause(err))
	}
	return nil
}

// Table is the objects that one node is using. A cold object is not in it, and costs nothing.
type Table struct {
	*shared
	stop          context.CancelFunc
	repairsWanted chan struct{}
	chores        sync.WaitGroup

	mu     sync.RWMutex
	byName map[string]*Object
	// objects has the same in the order of their arrival, so that a seed replays.
	objects []*Object
	// lastCalls outlives the objects, since a copy that is read is not idle (M1).
	lastCalls map[string]time.Duration
}

// NewTable returns an empty table, which claims nothing until Start. It reads the disk.
func NewTable(w World) *Table {
	ctx, stop := context.WithCancel(context.Background())
	t := &Table{stop: stop, repairsWanted: make(chan struct{}, 1), byName: map[string]*Object{}, lastCalls: map[string]time.Duration{}, shared: &shared{
		World: w, ctx: ctx, failovers: clock.NewSlots(maxStagings), wakes: clock.NewSlots(maxStagings),
		shipments: clock.NewSlots(maxShipments), fetches: clock.NewSlots(maxFetches),
		ownerFolds: clock.NewSlots(maxFolds), replicaFolds: clock.NewSlots(maxFolds),
	}}
	t.starting.Store(true)
	t.packer = w.Packs.NewWriter(w.Self, w.Random(), w.Failures, func() { t.tellResidencies(protocol.Noticed{}) })
	t.scanner = newScanner(t)
	t.Accountant = usage.NewAccountant(ctx, usage.Options{
		Self: w.Self, Clock: w.Clock, Disk: w.Disk, Members: w.Members, Peers: w.Peers, Failures: w.Failures, Patience: patience, Credit: t.credit, Start: t.chore,
	})
	t.Purger = purge.New(purge.Options{
		Self: w.Self, Clock: w.Clock, Members: w.Members, Peers: w.Peers, Packs: w.Packs, Lifetime: w.Settings.ReplicaIdle + 2*maxScanInterval, Erase: t.erase,
	})
	return t
}

// Start begins the chores, once the node is registered and the others reach it.
func (t *Table) Start() {
	t.starting.Store(false)
	t.chore((&upkeep{table: t}).run)
	t.chore(t.scanner.run)
	t.chore(t.runRepairs)
	t.chore(t.Accountant.Run)
	t.chore(func() { t.Purger.Run(t.ctx) })
	t.chore(func() { t.packer.Run(t.ctx) })
}

func (t *Table) chore(run func()) {
	t.chores.Add(1)
	t.Clock.Go(func() {
		defer t.chores.Done()
		run()
	})
}

// Close ends every residency without a seal, and waits until all work has stopped.
func (t *Table) Close() {
	t.stop()
	for _, o := range t.all() {
		o.handle(func() {
			o.abandon(errStopping.Error())
			o.closeReaders(func(*reader) bool { return true })
		})
	}
	t.chores.Wait()
	for t.tasks.Load() > 0 {
		clock.Sleep(context.Background(), t.Clock, time.Millisecond)
	}
	for _, o := range t.all() {
		o.handle(o.releaseCopy)
	}
	t.Accountant.Close()
}

// Hold returns the object of a valid name, which stays in the table until it is released.
func (t *Table) Hold(name string) (*Object, error) {
	o, err := t.visit(name)
	if err == nil {
		o.lastHeld.Store(int64(t.Clock.Now()))
	}
	return o, err
}

// visit is Hold for a chore: the object does not linger for it.
func (t *Table) visit(name string) (*Object, error) {
	if o := t.find(name); o != nil {
		return o, nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ctx.Err() != nil {
		return nil, errStopping
	}
	o := t.byName[name]
	if o == nil {
		o = &Object{shared: t.shared, name: name}
		o.lastCall.Store(int64(t.lastCalls[name]))
		t.byName[name], t.objects = o, append(t.objects, o)
	}
	o.holds.Add(1)
	return o, nil
}

// find holds an object if it is in the table.
func (t *Table) find(name string) *Object {
	t.mu.RLock()
	defer t.mu.RUnlock()
	o := t.byName[name]
	if o == nil || t.ctx.Err() != nil {
		return nil
	}
	o.holds.Add(1)
	return o
}

func (t *Table) all() []*Object {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return slices.Clone(t.objects)
}

// drop removes those of spare that nothing has held since a time.
func (t *Table) drop(spare []*Object, since time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, o := range spare {
		if t.byName[o.name] != o || !o.unheldSince(since) {
			continue
		}
		delete(t.byName, o.name)
		if called := o.lastCall.Load(); called != 0 {
			t.lastCalls[o.name] = time.Duration(called)
		}
		o.releaseCopy()
	}
	t.objects = slices.DeleteFunc(t.objects, func(o *Object) bool { return t.byName[o.name] != o })
	// A Go map never shrinks.
	if len(t.objects) == 0 {
		t.byName, t.objects = map[string]*Object{}, nil
	}
}

func (t *Table) forgetCallsBefore(since time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	maps.DeleteFunc(t.lastCalls, func(_ string, called time.Duration) bool { return called < since })
	if len(t.lastCalls) == 0 {
		t.lastCalls = map[string]time.Duration{}
	}
}

// Ready says why the node claims no objects, if it claims none.
func (t *Table) Ready() error { return t.cannotOwn() }

// StopClaiming makes the node leave every further object to others.
func (t *Table) StopClaiming() { t.draining.Store(true) }

// Draining reports whether the node has stopped claiming.
func (t *Table) Draining() bool { return t.draining.Load() }

// Copies is how many objects the node had a copy of when it last looked.
func (t *Table) Copies() int64 { return t.scanner.copies.Load() }

// Owned is how many objects the node owns, or is taking.
func (t *Table) Owned() int { return int(t.owned.Load()) }

// OlderInBucket names an object that has shown the bucket to be older than the nodes, if one has. No retry cures that.
func (t *Table) OlderInBucket() string {
	name, _ := t.olderInBucket.Load().(string)
	return name
}

// Mend has a copy that was found damaged replaced soon.
func (t *Table) Mend(name string) { t.scanner.suspect(name) }

// Residencies lists the objects that the node owns.
func (t *Table) Residencies() (all []*Residency) {
	for _, o := range t.all() {
		if at, _ := o.Peek(); at.Residency != nil {
			all = append(all, at.Residency)
		}
	}
	return all
}

// Residency is nil unless the node owns the object.
func (t *Table) Residency(name string) *Residency {
	o := t.find(name)
	if o == nil {
		return nil
	}
	defer o.Release()
	at, _ := o.Peek()
	return at.Residency
}

// Reading reports whether a replica has a read, or a read transaction, under way.
func (t *Table) Reading() (busy bool) {
	for _, o := range t.all() {
		o.handle(func() { busy = busy || o.reading() })
	}
	return busy
}

// Registered takes the nodes that the placement store lists, whenever they change.
func (t *Table) Registered(nodes []placement.Node) {
	before := t.Members.Nodes()
	if t.Members.Update(nodes) {
		nudge(t.repairsWanted)
	}
	t.scanner.noticeChange(before)
}

// Reconnected says that the link for protocol messages to a node has come up.
func (t *Table) Reconnected(node protocol.NodeID) {
	t.tellResidencies(protocol.Reconnected{Node: node})
}

func (t *Table) tellResidencies(event protocol.Event) {
	for _, o := range t.all() {
		o.handle(func() {
			if o.residency != nil {
				o.residency.step(event)
			}
		})
	}
}

// RetakeLeases keeps the node's objects after etcd has dropped its registration. It waits.
func (t *Table) RetakeLeases() {
	for _, r := range t.Residencies() {
		if r.Ended() {
			continue
		}
		// Its claim may be over by the time that it has the lease.
		if r.claim.retakeLease(); r.Ended() {
			t.looseEnds.set(r.o.name, t.Clock.Now())
		}
	}
}
