package object

import (
	"context"
	"time"
)

// looseEnds has the objects that a claim of this node may have left as orphans which nobody else
// would find: no node has a copy, or the node still has their lease (T12). Each has the time of that claim's end.
type looseEnds struct{ byName[time.Duration] }

// checked is told when a check began that found all well. It removes the object, unless the claim's
// last request, to etcd or the bucket, may have landed since.
func (l *looseEnds) checked(name string, began time.Duration) {
	l.removeIf(name, func(since time.Duration) bool { return began-since >= claimTime })
}

// followLooseEnd waits while it gives back a lease that the node has kept by accident, and follows the object as any stray.
func (s *scanner) followLooseEnd(ctx context.Context, o *Object) error {
	began := o.Clock.Now()
	lease, err := s.leaseOf(ctx, o)
	if err != nil {
		return err
	}
	if lease.Holder == o.Self {
		// Calls wait behind this claim, so it cannot free a later one's lease.
		c, fresh := o.join(Wants{}, func(c *claim) { c.lease, c.onlyFrees = lease, true })
		if !fresh {
			return nil
		}
		if err := o.Clock.Wait(ctx, c.ready); err != nil {
			return err
		}
	}
	if err = s.followStray(ctx, o); err == nil {
		o.looseEnds.checked(o.name, began)
	}
	return err
}
