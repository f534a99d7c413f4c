package object

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/cluster/placement"
	"github.com/coveydb/covey/internal/protocol"
)

// unfitTime is how long others have to take an object that this node has failed with (T13).
const unfitTime = 3 * time.Second

// Wants is what a claim is allowed to do.
type Wants struct {
	// Create allows an object that does not exist.
	Create bool
	// AcceptLoss goes on without a vote, if too few members answer (T8).
	AcceptLoss bool
	// AcceptDamage gives up the writes from any damage in a pack on. Only an operator's order sets it.
	AcceptDamage bool
	// Spread lets a crowded node pass an object that has no owner to a lighter one (S7).
	Spread bool
	// Insist is for a move's heir, which does not leave the object to a node that would have less to do (T5, T13).
	Insist bool
}

// covers reports whether w allows all that other does.
func (w Wants) covers(other Wants) bool {
	return (w.Create || !other.Create) && (w.AcceptLoss || !other.AcceptLoss) && (w.AcceptDamage || !other.AcceptDamage)
}

// Location is where an object's calls go: to a residency here, or to a node. If
// it has neither, look again.
type Location struct {
	Residency *Residency
	Node      protocol.NodeID
	// Declined says why this node would not claim the object, if that is so.
	Declined error
	// Passed is set if Node is no owner, but only lighter than this one.
	Passed bool
}

// claim is one search for an object's owner, which may end with this node as
// the owner. It lasts for as long as it has the lease.
type claim struct {
	o     *Object
	wants Wants
	// ready closes once found and err are set, and gone once the claim is over.
	ready, gone chan struct{}
	found       Location
	err         error
	lease       placement.Lease
	// early has read the manifest on the way to the lease, which spares the takeover that read. It belongs to the search.
	early Writer
	// orphan is set if the object was claimed only so that it can be sealed (T12).
	orphan bool
	// reserved is set if the claim holds the object sealed, and so outlives any residency.
	reserved bool
	heritage heritage
	// onlyFrees is set if the claim is there to give back a lease that an earlier one could not.
	onlyFrees bool
	// counted is set while the claim is among the node's owned.
	counted bool
	// traceless is set while the claim need leave no dead lease: it knows that the object is
	// settled, or it has replaced no lease and done nothing yet.
	traceless bool
}

// reluctance is why, for a while, this node leaves an object to others.
type reluctance struct {
	// holdOff follows a vote in which the node stood aside (T5).
	holdOff protocol.HoldOff
	// unfit is why the node last failed to take the object or to keep it, for a
	// cause that may be its own (T13).
	unfit      error
	unfitUntil time.Duration
}

func (r *reluctance) active(now time.Duration) bool {
	_, holdsOff := r.holdOff.Active(now)
	return holdsOff || now < r.unfitUntil
}

func (o *Object) markUnfit(cause error) {
	o.reluctant.unfit, o.reluctant.unfitUntil = cause, o.Clock.Now()+unfitTime
}

// Peek returns the residency if there is one, and whether any claim is under way. It never waits.
func (o *Object) Peek() (at Location, claimed bool) {
	o.handle(func() {
		if claimed = len(o.claims) > 0; claimed {
			at.Residency = o.claims[0].found.Residency
		}
	})
	return at, claimed
}

// Staging reports whether a copy that is being staged has grown lately, so that a call has reason to wait on.
func (o *Object) Staging() bool {
	last := time.Duration(o.lastStaged.Load())
	return last != 0 && o.Clock.Now()-last < patience
}

// CannotTake records that another node has declined the object.
func (o *Object) CannotTake(node protocol.NodeID) {
	o.handle(func() { o.reluctant.holdOff.CannotTake(node) })
}

// Locate finds the object's owner, and becomes it if there is none. The claim
// belongs to the node: it goes on if ctx ends. An error that is no *call.Failure may pass.
func (o *Object) Locate(ctx context.Context, wants Wants) (Location, error) {
	for first := true; ; first = false {
		c, fresh := o.join(wants, func(*claim) {})
		if err := o.Clock.Wait(ctx, c.ready); err != nil {
			return Location{}, err
		}
		// A claim that began before this call may have read the manifest before the object was made.
		if first && !fresh && call.HasCode(c.err, call.CodeNotFound) {
			continue
		}
		if c.found.Passed && !wants.Spread {
			continue
		}
		// Another caller's claim may have failed for want of what this one allows.
		if c.err == nil || c.wants.covers(wants) {
			return c.found, c.err
		}
	}
}

// Adopt claims an orphan so as to seal it, or names the node that should (T12). It
// never accepts a loss: nobody is waiting, and the absent members may yet return.
func (o *Object) Adopt(ctx context.Context) (other protocol.NodeID, err error) {
	c, fresh := o.join(Wants{}, func(c *claim) { c.orphan = true })
	if !fresh {
		return "", nil
	}
	if err := o.Clock.Wait(ctx, c.ready); err != nil {
		return "", err
	}
	return c.found.Node, c.err
}

// join enters a handler, and returns the current claim. If there is none, it starts one that adjust has seen.
func (o *Object) join(wants Wants, adjust func(*claim)) (c *claim, fresh bool) {
	o.handle(func() {
		if fresh = len(o.claims) == 0; fresh {
			started := o.newClaim(wants)
			adjust(started)
			o.task(started.run)
		}
		c = o.claims[0]
	})
	return c, fresh
}

func (o *Object) newClaim(wants Wants) *claim {
	c := &claim{o: o, wants: wants, ready: make(chan struct{}), gone: make(chan struct{})}
	o.claims = append(o.claims, c)
	o.holds.Add(1)
	o.shared.claims.Add(1)
	return c
}

// run waits for the search. Only a residency keeps the claim after it.
func (c *claim) run() {
	var found Location
	err := errors.New("the search for an owner panicked")
	defer func() {
		if found.Residency == nil {
			c.giveUp()
		}
		c.o.handle(func() { c.found, c.err = found, err })
		close(c.ready)
	}()
	if c.onlyFrees {
		err = nil
		return
	}
	found, err = c.search()
}

// giveUp waits while it frees the lease, and only then makes way, so that it
// cannot free a later claim's.
func (c *claim) giveUp() {
	o := c.o
	defer o.handle(func() {
		if i := slices.Index(o.claims, c); i >= 0 {
			o.claims = slices.Delete(o.claims, i, i+1)
			if o.shared.claims.Add(-1); c.counted {
				o.owned.Add(-1)
			}
			o.Release()
			close(c.gone)
		}
	})
	c.freeLease()
}

// search waits while it decides who should own the object, and takes it over if that is this node.
func (c *claim) search() (Location, error) {
	o := c.o
	if why := o.declines(); why != nil {
		if to := c.delegate(); to != "" {
			return Location{Node: to, Declined: why}, nil
		}
		return Location{Declined: why}, call.Fail(call.CodeUnavailable, "no node can take %s: %v", o.name, why)
	}
	var reluctant reluctance
	o.handle(func() {
		if c.wants.Insist {
			o.reluctant = reluctance{}
		}
		reluctant = o.reluctant
	})
	// An adoption is tried again later by the node that asked, so it must not be passed round.
	if o.Clock.Now() < reluctant.unfitUntil && !c.orphan {
		// If no other node can do better, this one tries again.
		if to := c.delegate(); to != "" {
			return Location{Node: to, Declined: reluctant.unfit}, nil
		}
	}
	if to := c.standingAsideFor(); to != "" {
		return Location{Node: to}, nil
	}
	if to := c.passOn(); to != "" {
		o.Metrics.Passes.Inc()
		return Location{Node: to, Passed: true}, nil
	}
	// Before the lease, or every claim of a burst would find the node light.
	o.handle(func() { c.counted = true })
	o.owned.Add(1)
	holder, err := c.takeLease()
	switch {
	case err != nil && c.heritage.from != "":
		return Location{}, fmt.Errorf("the placement store did not give its lease: %w", err)
	case err != nil:
		return c.lastOwner(err)
	case holder != o.Self:
		return Location{Node: holder}, nil
	}
	if c.heritage.from != "" {
		c.awaitHandOver()
	}
	unable := o.Members.Live()
	if !c.wants.Insist {
		o.handle(func() { unable = o.reluctant.holdOff.Unable() })
	}
	return c.takeOver(unable)
}

// passOn waits for etcd, and names the node that should open the object, if this one is crowded and it has no owner (S7).
func (c *claim) passOn() protocol.NodeID {
	o := c.o
	if !c.wants.Spread || !o.Placement.Healthy() {
		return ""
	}
	lighter := o.Members.Lighter(o.name, int(o.owned.Load()))
	if len(lighter) == 0 {
		return ""
	}
	if holder := o.lease().Holder; holder != "" && !o.Members.SurelyDead(holder) {
		return ""
	}
	return lighter[0]
}

// declines says why the node will not claim one more object, if it will not.
func (s *shared) declines() error {
	// The slack lets calls go on while the idlest objects are sealed.
	if limit := s.Settings.MaxResident; int(s.claims.Load()) > limit+max(limit/8, 2*maxStagings) {
		return fmt.Errorf("the node has reached NODE_MAX_RESIDENT (%d)", limit)
	}
	return s.cannotOwn()
}

// delegate waits for etcd, and names the lease's holder, or else the best-ranked
// node that has not declined the object.
func (c *claim) delegate() (to protocol.NodeID) {
	o := c.o
	lease := o.lease()
	if lease.Holder != "" && lease.Holder != o.Self && !o.Members.Suspects(lease.Holder) {
		return lease.Holder
	}
	o.handle(func() {
		if lease.Holder == o.Self {
			// An earlier Free failed. Until one works, every node sends its calls here.
			c.lease = lease
		}
		unable := o.reluctant.holdOff.Unable()
		if able := slices.DeleteFunc(o.Members.Others(o.name), func(id protocol.NodeID) bool { return slices.Contains(unable, id) }); len(able) > 0 {
			to = able[0]
		} else {
			// The next call tries every node again.
			o.reluctant.holdOff.SawHolder()
		}
	})
	return to
}

// standingAsideFor waits for etcd, and returns where calls go during a hold-off (T5).
func (c *claim) standingAsideFor() (to protocol.NodeID) {
	o, holdOff := c.o, &c.o.reluctant.holdOff
	o.handle(func() {
		if to, _ = holdOff.Active(o.Clock.Now()); to != "" && !o.Members.TakesCalls(to) {
			holdOff.CannotTake(to)
			to = ""
		}
	})
	if to == "" {
		return ""
	}
	if holder := o.lease().Holder; holder != "" && holder != o.Self {
		o.handle(holdOff.SawHolder)
		return holder
	}
	return to
}

// lastOwner waits for the manifest, which keeps resident objects reachable while etcd is down.
func (c *claim) lastOwner(cause error) (Location, error) {
	o := c.o
	ctx, cancel := o.Clock.WithTimeout(o.ctx, patience)
	defer cancel()
	m, err := o.Archive.Manifest(ctx, o.name)
	if err == nil && !m.Settled() && m.Writer != o.Self && !o.Members.Suspects(m.Writer) {
		return Location{Node: m.Writer}, nil
	}
	return Location{}, fmt.Errorf("the placement store is needed to find it an owner: %w", cause)
}
