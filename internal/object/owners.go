package object

import (
	"context"
	"slices"
	"time"

	"github.com/coveydb/covey/internal/cluster/peer/pb"
	"github.com/coveydb/covey/internal/protocol"
)

// owners remembers who owns each of the node's copies, so that a node's departure
// costs requests only for the copies that were its own (T12).
type owners struct{ byName[knownOwner] }

// knownOwner is zero while it is in doubt.
type knownOwner struct {
	id           protocol.NodeID
	registration int64
	// seen is when a flight began its epoch here, or etcd named it.
	seen time.Duration
	// unproven is set while it may be a claimant that has yet to fail.
	unproven bool
}

// forget is for the owner of a sealed object. It keeps a new one that has been seen meanwhile.
func (w *owners) forget(name string, was knownOwner) {
	w.removeIf(name, func(owner knownOwner) bool { return owner == was })
}

// keepOnly forgets the owners that were seen before a time, but for those of some sorted names.
func (w *owners) keepOnly(names []string, before time.Duration) {
	w.removeAll(func(name string, owner knownOwner) bool {
		_, kept := slices.BinarySearch(names, name)
		return !kept && owner.seen < before
	})
}

// doubtOwnerIfDamaged has the scanner look at a damaged copy, which it passes over while it trusts the owner. The copy must be open.
func (o *Object) doubtOwnerIfDamaged() {
	if o.copy.Member().Damaged {
		o.owners.set(o.name, knownOwner{})
	}
}

// unvoted has the objects whose last takeover on this node found too few voters, with the manifest's epoch then.
type unvoted struct{ byName[protocol.Epoch] }

// review removes an object that a manifest shows to have been taken over since.
func (u *unvoted) review(name string, m protocol.Manifest) (waits bool) {
	return u.removeIf(name, func(epoch protocol.Epoch) bool { return epoch != m.Epoch || m.Settled() })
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
