package sim

import (
	"fmt"
	"time"

	"github.com/coveydb/covey/internal/protocol"
)

// node is one data directory, and the process that runs on it. Its id is its
// machine's letter and the number of its disk: B2 replaced B1.
type node struct {
	w        *world
	id       protocol.NodeID
	machine  int
	settings protocol.Settings

	up, wiped bool
	// life counts the starts of the process.
	life           int
	pausedUntil    protocol.Time
	bucketCutUntil protocol.Time

	// live is the membership snapshot.
	live    []protocol.NodeID
	tenants []*tenant

	unsynced []record
	syncing  bool
}

// record is an entry of the node's journal: a new state of one copy, or
// something that waits for the entries before it.
type record struct {
	tenant *tenant
	state  replica
	then   func()
}

// tenant is one node's part in one object.
type tenant struct {
	w      *world
	node   *node
	object *object

	memory, disk replica
	// madeDurable is the disk's last state without damage. The invariant is
	// about what was made durable, whatever became of it since.
	madeDurable replica

	process
}

// process is what a tenant loses in a crash, besides unsynced changes.
type process struct {
	claimant *claimant
	owner    *owner
	holdOff  protocol.HoldOff
	// lastHolder is the cached route.
	lastHolder *node
}

func newNode(w *world, machine int, settings protocol.Settings) *node {
	n := &node{w: w, machine: machine, settings: settings}
	for disk := 1; n.id == "" || w.byID[n.id] != nil; disk++ {
		n.id = protocol.NodeID(fmt.Sprintf("%c%d", 'A'+machine, disk))
	}
	for _, o := range w.objects {
		n.tenants = append(n.tenants, &tenant{w: w, node: n, object: o})
	}
	w.byID[n.id] = n
	return n
}

func (n *node) paused() bool { return n.w.now < n.pausedUntil }

func (n *node) running() bool { return n.up && !n.paused() }

func (n *node) start() {
	if n.up || n.wiped {
		return
	}
	n.w.logf("%s starts with %d replicas", n.id, n.settings.Replicas)
	n.up = true
	n.life++
	n.freeLeases()
	n.refreshMembership()
}

// crash keeps some prefix of what was not synced, as a power cut does.
func (n *node) crash() {
	if !n.up {
		return
	}
	kept := n.w.rng.IntN(len(n.unsynced) + 1)
	n.w.logf("%s crashes, keeping %d of %d unsynced records", n.id, kept, len(n.unsynced))
	for i, r := range n.unsynced {
		if i < kept {
			r.persist()
		} else {
			n.w.reachIf(r.tenant != nil, unsyncedLost)
		}
	}
	n.up, n.pausedUntil, n.unsynced, n.syncing = false, 0, nil, false
	for _, t := range n.tenants {
		t.memory, t.process = t.disk, process{}
	}
	n.fallSilent()
}

// fallSilent lets the node's leases lapse, unless it is back in time.
func (n *node) fallSilent() {
	n.w.after(leaseTTL, func() {
		if !n.running() {
			n.freeLeases()
		}
	})
}

func (n *node) freeLeases() {
	for _, t := range n.tenants {
		t.freeLease()
	}
}

// refreshMembership takes a true snapshot (S2).
func (n *node) refreshMembership() {
	var live []protocol.NodeID
	for _, other := range n.w.nodes {
		if other.up {
			live = append(live, other.id)
		}
	}
	n.seeMembership(live)
}

func (n *node) seeMembership(live []protocol.NodeID) {
	n.live = live
	for _, t := range n.tenants {
		if t.owner != nil {
			t.owner.step(protocol.MembershipChanged{Live: live})
		}
	}
}

// store journals the copy as it now is in memory.
func (t *tenant) store() {
	t.node.unsynced = append(t.node.unsynced, record{tenant: t, state: t.memory})
	t.node.sync()
}

// whenSynced runs then once everything that is journalled so far is durable (F3).
func (n *node) whenSynced(then func()) {
	if len(n.unsynced) == 0 {
		n.after(0, then)
		return
	}
	n.unsynced = append(n.unsynced, record{then: then})
}

// sync starts an fsync, which covers only what was written before it began.
func (n *node) sync() {
	if n.syncing || len(n.unsynced) == 0 {
		return
	}
	n.syncing = true
	covered := len(n.unsynced)
	n.after(n.w.latency(2*time.Millisecond, n.w.weather.slowDisk), func() {
		for covered < len(n.unsynced) && n.unsynced[covered].then != nil {
			covered++
		}
		synced := n.unsynced[:covered]
		n.unsynced, n.syncing = n.unsynced[covered:], false
		for _, r := range synced {
			r.persist()
		}
		for _, r := range synced {
			if r.then != nil {
				r.then()
			}
		}
		n.sync()
	})
}

func (r record) persist() {
	if t := r.tenant; t != nil {
		if t.disk = r.state; !r.state.Damaged {
			t.madeDurable = r.state
		}
	}
}
