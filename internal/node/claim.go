package node

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/disk"
	"github.com/coveydb/covey/internal/owner"
	"github.com/coveydb/covey/internal/placement"
	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/wal"
)

var errPlacementDown = errors.New("etcd does not answer")

// locate finds an object's owner, and becomes it if there is none. The claim
// belongs to the node: it goes on if ctx ends.
func (n *Node) locate(ctx context.Context, object string, w wants) (*slot, error) {
	for first := true; ; first = false {
		s, fresh, err := n.slots.enter(object, w)
		if err != nil {
			return nil, err
		}
		if fresh {
			go n.occupy(s)
		}
		if err := await(ctx, s.ready); err != nil {
			return nil, err
		}
		// A claim that began before this call may have read the manifest before the object was made.
		if first && !fresh && call.HasCode(s.err, call.CodeNotFound) {
			continue
		}
		// Another caller's claim may have failed for want of what this one allows.
		if s.err == nil || (s.wants.create || !w.create) && (s.wants.acceptLoss || !w.acceptLoss) {
			return s, s.err
		}
	}
}

// occupy fills a slot, and keeps it for as long as the object is resident.
func (n *Node) occupy(s *slot) {
	s.location = n.claim(s)
	if s.resident == nil {
		n.vacate(s)
		close(s.ready)
		return
	}
	n.routes.setOwner(s.object, "")
	close(s.ready)
	// Only now, so that the replies to the first flight find the resident.
	s.resident.Start()
	// A fresh goroutine, because this one's stack has grown and there may be 10,000.
	go func() {
		<-s.resident.Done()
		n.vacate(s)
	}()
}

// vacate frees the lease before the slot, so that it cannot free a later claim's.
func (n *Node) vacate(s *slot) {
	if lease := s.lease.Load(); lease != nil && n.placement.Healthy() {
		ctx, cancel := context.WithTimeout(n.ctx, placementTimeout)
		// If this fails, calls come here, and the node claims the object again.
		_ = n.placement.Free(ctx, s.object, *lease)
		cancel()
	}
	n.slots.remove(s)
}

func (n *Node) claim(s *slot) location {
	if why := n.declines(); why != nil {
		return n.delegate(s, why)
	}
	if to, active := n.standingAsideFor(s.object); active {
		return location{node: to}
	}
	lease, err := n.takeLease(s.object)
	if err != nil {
		return n.lastOwner(s.object, err)
	}
	if lease.Holder != n.id {
		return location{node: lease.Holder}
	}
	s.lease.Store(&lease)
	select {
	case n.takeovers <- struct{}{}:
		defer func() { <-n.takeovers }()
	case <-n.ctx.Done():
		return location{err: errStopping}
	}
	claim := owner.Claim{Object: s.object, Create: s.wants.create, AcceptLoss: s.wants.acceptLoss}
	n.routes.holdOff(s.object, func(h *protocol.HoldOff) { claim.Unable = h.Unable() })
	return n.take(claim)
}

// declines says why the node will not claim one more object, if it will not.
func (n *Node) declines() error {
	// The slack lets calls go on while the idlest objects are sealed.
	if limit := n.settings.MaxResident; n.slots.count() > limit+max(limit/8, 2*maxTakeovers) {
		return fmt.Errorf("the node has reached NODE_MAX_RESIDENT (%d)", limit)
	}
	return n.cannotOwn()
}

// delegate names the holder, or else the best-ranked node that could claim the object.
func (n *Node) delegate(s *slot, why error) location {
	object := s.object
	var unable []protocol.NodeID
	n.routes.holdOff(object, func(h *protocol.HoldOff) { unable = h.Unable() })
	able := slices.DeleteFunc(protocol.Rank(object, n.members.Live()), func(id protocol.NodeID) bool {
		return id == n.id || !n.takesCalls(id) || slices.Contains(unable, id)
	})
	switch lease := n.lease(object); {
	case lease.Holder == n.id:
		// An earlier Free failed. Until one works, every node sends its calls here.
		s.lease.Store(&lease)
	case lease.Holder != "" && !n.network.Suspects(lease.Holder):
		return location{node: lease.Holder, declined: true}
	}
	if len(able) == 0 {
		// The next call tries every node again.
		n.routes.holdOff(object, (*protocol.HoldOff).SawHolder)
		return location{declined: true, err: call.Fail(call.CodeUnavailable, "no node can take %s: %v", object, why)}
	}
	return location{node: able[0], declined: true}
}

func (n *Node) takesCalls(id protocol.NodeID) bool {
	node, ok := n.members.node(id)
	return ok && !node.Draining && !n.network.Suspects(id)
}

// lease returns an object's lease: zero if it has none, or etcd does not say.
func (n *Node) lease(object string) placement.Lease {
	ctx, cancel := context.WithTimeout(n.ctx, placementTimeout)
	defer cancel()
	lease, _ := n.placement.Holder(ctx, object)
	return lease
}

// standingAsideFor returns where calls go during a hold-off (T5).
func (n *Node) standingAsideFor(object string) (to protocol.NodeID, active bool) {
	n.routes.holdOff(object, func(h *protocol.HoldOff) {
		if to, active = h.Active(n.owner.Now()); active && !n.takesCalls(to) {
			h.CannotTake(to)
			active = false
		}
	})
	if !active {
		return "", false
	}
	if holder := n.lease(object).Holder; holder != "" && holder != n.id {
		n.routes.holdOff(object, (*protocol.HoldOff).SawHolder)
		return holder, true
	}
	return to, true
}

// takeLease returns the lease as it stands after a try to take it.
func (n *Node) takeLease(object string) (placement.Lease, error) {
	if !n.placement.Healthy() {
		return placement.Lease{}, errPlacementDown
	}
	ctx, cancel := context.WithTimeout(n.ctx, placementTimeout)
	defer cancel()
	lease, err := n.placement.Claim(ctx, object, placement.Lease{})
	if err != nil || lease.Holder == n.id {
		return lease, err
	}
	if _, known := n.members.node(lease.Holder); !known {
		_ = n.placement.Refresh(ctx)
	}
	if n.mayTakeEarly(ctx, object, lease.Holder) {
		return n.placement.Claim(ctx, object, lease)
	}
	return lease, nil
}

// mayTakeEarly is T11.
func (n *Node) mayTakeEarly(ctx context.Context, object string, holder protocol.NodeID) bool {
	if n.members.current.Load().replaced[holder] {
		return true
	}
	if !n.accusedByTwo(holder) {
		return false
	}
	m, err := n.archive.Manifest(ctx, object)
	if err != nil {
		return false
	}
	set := m.Set
	if m.Settled() {
		// The holder died before it named a set, or after it needed one.
		set = protocol.PickSet(object, holder, n.members.Live(), n.settings.Replicas)
	}
	return set.MayTakeEarly(holder, func(member protocol.NodeID) bool { return n.network.Accuses(member, holder) })
}

// accusedByTwo is the least that T11 needs, and costs no request to check.
func (n *Node) accusedByTwo(id protocol.NodeID) bool {
	if _, known := n.members.node(id); !known || n.settings.Suspect == 0 {
		return false
	}
	accusers := 0
	for _, witness := range n.members.current.Load().nodes {
		if witness.ID != id && n.network.Accuses(witness.ID, id) {
			accusers++
		}
	}
	return accusers >= 2
}

// lastOwner keeps resident objects reachable while the placement store is down.
func (n *Node) lastOwner(object string, cause error) location {
	m, err := n.archive.Manifest(n.ctx, object)
	if err == nil && !m.Settled() && m.Writer != n.id && !n.network.Suspects(m.Writer) {
		return location{node: m.Writer}
	}
	return location{err: fmt.Errorf("the placement store is needed to find it an owner: %w", cause)}
}

// take runs a takeover under the lease. An error that is no *call.Failure may pass.
func (n *Node) take(claim owner.Claim) location {
	c, err := n.replica.Copy(claim.Object)
	if err != nil {
		return location{err: err}
	}
	resident, last, err := n.owner.Take(n.ctx, claim, c)
	n.routes.holdOff(claim.Object, func(h *protocol.HoldOff) { h.Observe(n.owner.Now(), last, n.settings.NodeTTL) })
	if resident != nil {
		return location{resident: resident}
	}
	c.Release()
	switch e := last.(type) {
	case protocol.StandAside:
		return location{node: e.To}
	case protocol.Missed:
		err = n.quorumMiss(claim.Object, e)
	}
	if errors.Is(err, wal.ErrDamaged) || errors.Is(err, archive.ErrNewerFormat) {
		n.log.Error("an object cannot be opened", "object", claim.Object, "error", err)
		err = call.Fail(call.CodeDamaged, "%s cannot be opened: %v", claim.Object, err)
	}
	return location{err: disk.Cause(err)}
}

// quorumMiss fails the call at once, unless an absent member may be about to return (T8).
func (n *Node) quorumMiss(object string, e protocol.Missed) error {
	var names []string
	registered := false
	for _, id := range e.Absent {
		_, live := n.members.node(id)
		names, registered = append(names, n.members.NodeName(id)), registered || live
	}
	cause := fmt.Sprintf("only %d of the %d members needed for a vote answered (absent: %s); bring one back, or run `covey recover %s --accept-loss`",
		e.Verdict.Answers, e.Verdict.Required, strings.Join(names, ", "), object)
	if registered {
		return errors.New(cause)
	}
	return call.Fail(call.CodeUnavailable, "%s has no owner: %s", object, cause)
}
