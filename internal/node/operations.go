package node

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/owner"
	"github.com/coveydb/covey/internal/peer/pb"
	"github.com/coveydb/covey/internal/placement"
	"github.com/coveydb/covey/internal/protocol"
)

// Flush returns a manifest that holds every write acknowledged before the
// call. It does not wake an object that is sealed, or hold up its writers.
func (n *Node) Flush(ctx context.Context, object string) (*archive.Manifest, error) {
	m, err := n.archive.Manifest(ctx, object)
	if err != nil || m.Settled() {
		return m, err
	}
	if _, err := n.route(ctx, n.newWork(object, nil, nil)); err != nil && !call.HasCode(err, call.CodeNotFound) {
		return nil, err
	}
	return n.archive.Manifest(ctx, object)
}

// Recover gives an object an owner even if too few members are left for a
// vote: the operator's order of T8. It accepts no loss that it need not.
func (n *Node) Recover(ctx context.Context, object string) error {
	w := n.newWork(object, nil, nil)
	w.wants.acceptLoss = true
	// A dead holder's lease may have to lapse first.
	w.gate = w.gate.Add(n.settings.NodeTTL)
	_, err := n.route(ctx, w)
	return err
}

// WhileSealed seals an object, and holds its lease while change runs, so that
// calls wait. change gets a settled manifest, which is empty if the object has
// never existed. Only its CAS against that revision makes a change safe.
func (n *Node) WhileSealed(ctx context.Context, object string, change func(*archive.Manifest) error) error {
	s, before, err := n.slots.reserve(object)
	if err != nil {
		return call.Fail(call.CodeUnavailable, "%v", err)
	}
	// The reservation cannot be withdrawn, so the wait for it is not the caller's to cancel.
	if before != nil {
		_ = n.evict(context.WithoutCancel(ctx), before)
		<-before.gone
	}
	defer close(s.ready)
	defer n.vacate(s)

	gate := time.Now().Add(n.settings.AckGate)
	for {
		m, err := n.settle(ctx, s)
		if err == nil {
			return change(m)
		}
		if _, final := errors.AsType[*call.Failure](err); final {
			return err
		}
		if time.Now().After(gate) || n.ctx.Err() != nil || !pause(ctx, lastRoutePause) {
			return call.Fail(call.CodeUnavailable, "%s could not be sealed: %v", object, err)
		}
	}
}

// settle takes the lease from whoever has it, and has the object sealed.
func (n *Node) settle(ctx context.Context, s *slot) (*archive.Manifest, error) {
	held, err := n.placement.Claim(ctx, s.object, placement.Lease{})
	lease := held
	if err == nil && held.Holder != n.id {
		lease, err = n.placement.Claim(ctx, s.object, held)
	}
	if err != nil {
		return nil, err
	}
	if lease.Holder != n.id {
		return nil, errors.New("its lease keeps changing hands")
	}
	s.lease.Store(&lease)

	gated, cancel := context.WithTimeout(ctx, n.settings.AckGate)
	defer cancel()
	if held.Holder != n.id && !n.network.Suspects(held.Holder) {
		// If the holder does not seal, the takeover below fences it.
		_ = n.control(gated, held.Holder, pb.Control_KIND_SEAL, s.object, nil)
	}
	m, err := n.archive.Manifest(ctx, s.object)
	if err != nil || m.Settled() {
		return m, err
	}
	taken := n.take(owner.Claim{Object: s.object, Unable: n.members.Live()})
	if taken.resident == nil {
		return nil, fmt.Errorf("take it over: %w", taken.err)
	}
	taken.resident.Seal(gated)
	return nil, errors.New("it had to be taken over first")
}

// Discard tells every node that an object's copies have been replaced or
// deleted. Each checks the manifest for itself; one that misses this finds out
// when it next looks over its copies.
func (n *Node) Discard(ctx context.Context, object string) {
	for _, node := range n.members.current.Load().nodes {
		n.network.Send(node.ID, &pb.Message{Object: object, Body: &pb.Message_Forget{Forget: &pb.Forget{}}})
	}
	n.replica.ForgetIfCovered(ctx, object)
}

// NodeName is the name that a node goes by, or its short id if this node never saw it.
func (n *Node) NodeName(id protocol.NodeID) string { return n.members.NodeName(id) }
