package object

import (
	"context"
	"errors"

	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/cluster/placement"
	"github.com/coveydb/covey/internal/protocol"
)

// Everything in this file waits for etcd.

var errPlacementDown = errors.New("etcd does not answer")

// lease returns the object's lease: zero if it has none, or etcd does not say.
func (o *Object) lease() placement.Lease {
	ctx, cancel := o.Clock.WithTimeout(o.ctx, placementTimeout)
	defer cancel()
	lease, err := o.Placement.Holder(ctx, o.name)
	o.Failures.Note("read a lease", "", err)
	return lease
}

// claimLease takes the lease if it is free, dead, or still from, and returns it as it then stands.
func (c *claim) claimLease(ctx context.Context, from placement.Lease) (placement.Lease, error) {
	o := c.o
	lease, err := o.Placement.Claim(ctx, o.name, from)
	if err != nil {
		// It may have been taken all the same.
		o.looseEnds.set(o.name, o.Clock.Now())
	} else if lease.Holder == o.Self {
		o.handle(func() {
			if c.lease.Holder == "" {
				c.traceless = lease.First && !o.looseEnds.has(o.name)
			}
			c.lease = lease
		})
	}
	return lease, err
}

// takeLease tries to take the lease, and returns who then holds it.
func (c *claim) takeLease() (protocol.NodeID, error) {
	o := c.o
	if !o.Placement.Healthy() {
		return "", errPlacementDown
	}
	ctx, cancel := o.Clock.WithTimeout(o.ctx, placementTimeout)
	defer cancel()
	lease, err := c.claimLease(ctx, placement.Lease{})
	if err != nil || lease.Holder == o.Self {
		return lease.Holder, err
	}
	if !o.Members.Has(lease.Holder) {
		o.Failures.Note("list the nodes", "", o.Placement.Refresh(ctx))
	}
	if lease.Holder == c.heritage.from || c.mayTakeEarly(ctx, lease.Holder) {
		lease, err = c.claimLease(ctx, lease)
	}
	return lease.Holder, err
}

// mayTakeEarly reports whether enough members suspect a holder for its lease to
// be taken before it lapses (T11).
func (c *claim) mayTakeEarly(ctx context.Context, holder protocol.NodeID) bool {
	o := c.o
	if o.Members.Replaced(holder) {
		return true
	}
	if !o.Members.AccusedByTwo(holder) {
		return false
	}
	writer := o.Archive.Writer(o.name)
	m, err := writer.Read(bucket.For(ctx, bucket.Opening))
	if o.Failures.Note(readManifest, o.name, err); err != nil {
		return false
	}
	c.early = writer
	set := m.Set
	if m.Settled() {
		// The holder died before it named a set, or after it needed one.
		set = protocol.PickSet(o.name, holder, o.Members.Fleet(), o.Settings.Replicas)
	}
	return set.MayTakeEarly(holder, func(member protocol.NodeID) bool { return o.Members.Accuses(member, holder) })
}

func (c *claim) retakeLease() {
	ctx, cancel := c.o.Clock.WithTimeout(c.o.ctx, placementTimeout)
	defer cancel()
	_, err := c.claimLease(ctx, placement.Lease{})
	c.o.Failures.Note("take a lease again", "", err)
}

// passLease, which needs a handler and does not wait, notes that an heir has the lease.
func (c *claim) passLease() { c.lease = placement.Lease{} }

// freeLease leaves a loose end if it fails, or if the object may not be sealed.
func (c *claim) freeLease() {
	o := c.o
	var lease placement.Lease
	var traceless bool
	if o.handle(func() { lease, traceless = c.lease, c.traceless }); lease.Holder == "" {
		return
	}
	free, err := o.Placement.Free, errPlacementDown
	if !traceless {
		// A dead lease is the one trace of an orphan of which no live node has a copy.
		free = o.Placement.Forsake
	}
	if o.Placement.Healthy() {
		ctx, cancel := o.Clock.WithTimeout(o.ctx, placementTimeout)
		defer cancel()
		err = free(ctx, o.name, lease)
		o.Failures.Note("free a lease", "", err)
	}
	if err != nil || !traceless {
		o.looseEnds.set(o.name, o.Clock.Now())
	}
}
