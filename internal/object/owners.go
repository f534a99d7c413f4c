package object

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/coveydb/covey/internal/cluster/peer/pb"
	"github.com/coveydb/covey/internal/protocol"
)

// owners remembers who owns each of the node's copies, so that a node's departure
// costs requests only for the copies that were its own (T12).
type owners struct {
	mu     sync.Mutex
	byName map[string]knownOwner
}

// knownOwner is zero while it is in doubt.
type knownOwner struct {
	id           protocol.NodeID
	registration int64
	// seen is when a flight began its epoch here, or etcd named it.
	seen time.Duration
	// unproven is set while it may be a claimant that has yet to fail.
	unproven bool
}

func (w *owners) set(name string, owner knownOwner) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.byName == nil {
		w.byName = map[string]knownOwner{}
	}
	w.byName[name] = owner
}

func (w *owners) get(name string) knownOwner {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.byName[name]
}

// removeIf forgets the owner of a sealed object, unless a new one has been seen meanwhile.
func (w *owners) removeIf(name string, was knownOwner) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.byName[name] == was {
		delete(w.byName, name)
	}
}

func (w *owners) where(matches func(knownOwner) bool) (names []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for name, owner := range w.byName {
		if matches(owner) {
			names = append(names, name)
		}
	}
	return names
}

// keepOnly forgets the owners that were seen before a time, but for those of some sorted names.
func (w *owners) keepOnly(names []string, before time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	maps.DeleteFunc(w.byName, func(name string, owner knownOwner) bool {
		_, kept := slices.BinarySearch(names, name)
		return !kept && owner.seen < before
	})
	// A Go map never shrinks.
	if len(w.byName) == 0 {
		w.byName = nil
	}
}

// doubtOwnerIfDamaged has the scanner look at a damaged copy, which it passes over while it trusts the owner. The copy must be open.
func (o *Object) doubtOwnerIfDamaged() {
	if o.copy.Member().Damaged {
		o.owners.set(o.name, knownOwner{})
	}
}

// unvoted has the objects whose last takeover on this node found too few voters, with the manifest's epoch then.
type unvoted struct {
	mu     sync.Mutex
	epochs map[string]protocol.Epoch
}

func (u *unvoted) add(name string, epoch protocol.Epoch) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.epochs == nil {
		u.epochs = map[string]protocol.Epoch{}
	}
	u.epochs[name] = epoch
}

func (u *unvoted) remove(name string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	delete(u.epochs, name)
}

func (u *unvoted) has(name string) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.epochs[name] != 0
}

func (u *unvoted) names() []string {
	u.mu.Lock()
	defer u.mu.Unlock()
	return slices.Sorted(maps.Keys(u.epochs))
}

// review removes an object that a manifest shows to have been taken over since.
func (u *unvoted) review(name string, m protocol.Manifest) (waits bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	epoch, waits := u.epochs[name]
	if waits = waits && epoch == m.Epoch && !m.Settled(); !waits {
		delete(u.epochs, name)
	}
	return waits
}

// Unvoted lists the objects that this node last found waiting for a vote (T8).
func (t *Table) Unvoted() []string { return t.unvoted.names() }

// StillUnvoted waits, and takes an object off that list if it has been opened since, or its owner is back.
func (t *Table) StillUnvoted(ctx context.Context, name string) bool {
	m, err := t.Archive.Manifest(ctx, name)
	if err != nil || !t.unvoted.review(name, m.Manifest) {
		return err != nil
	}
	if lease, err := t.Placement.Holder(ctx, name); err == nil && lease.Holder == m.Writer {
		if _, err := t.Order(ctx, m.Writer, &pb.Control{Kind: pb.Control_KIND_INSPECT}, name); err == nil {
			t.unvoted.remove(name)
		}
	}
	return t.unvoted.has(name)
}
