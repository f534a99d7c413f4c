package object

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/clock"
	"github.com/coveydb/covey/internal/cluster/peer/pb"
	"github.com/coveydb/covey/internal/cluster/placement"
	"github.com/coveydb/covey/internal/protocol"
)

const (
	// confirmGrace is how long any seal waits for the reads that have run to be confirmed.
	confirmGrace   = 500 * time.Millisecond
	settleInterval = 100 * time.Millisecond
)

// fullGrace leaves the bucket its share of the gate, which bounds the whole seal.
func (s *shared) fullGrace() time.Duration { return min(s.Settings.SealGrace, s.Settings.AckGate/2) }

// seal ends the residency with everything in the bucket (T10), and reports
// whether it did. If that has not happened when ctx ends, or within the gate,
// the residency ends all the same, and the next owner needs a vote. Running calls and
// open transactions get a grace. One of zero also cuts short that of a seal under way.
func (r *Residency) seal(ctx context.Context, grace time.Duration) (sealed bool) {
	o := r.o
	o.handle(func() {
		if r.ended {
			return
		}
		if !r.sealing {
			r.beginSeal(grace)
		}
		if grace == 0 {
			r.endGrace()
		}
	})
	o.Clock.WaitFor(ctx, o.Settings.AckGate, r.ctx.Done())
	o.handle(func() {
		r.end("the seal did not reach the bucket in time")
		sealed = r.machine.Manifest().Sealed
	})
	return sealed
}

func (r *Residency) beginSeal(within time.Duration) {
	o := r.o
	grace, cancel := o.Clock.WithTimeout(r.ctx, within)
	r.sealing, r.endGrace = true, cancel
	o.task(func() {
		defer cancel()
		r.sql.Drain(grace)
		r.awaitConfirmations()
		o.handle(func() {
			r.sealOrdered = o.Clock.Now()
			r.step(protocol.Seal{})
		})
	})
}

// awaitConfirmations lets the reads that have run get their answers. The seal
// releases every commit, but would send these to the next owner to run again.
func (r *Residency) awaitConfirmations() {
	o := r.o
	var last *ticket
	o.handle(func() {
		if rounds := r.tickets.rounds; len(rounds) > 0 {
			last = rounds[len(rounds)-1]
		}
	})
	if last != nil {
		o.Clock.WaitFor(r.ctx, confirmGrace, last.done)
	}
}

// compact rotates ahead of a seal, if the next owner would else have much WAL to
// fetch before it could serve (Q2). It reports whether the seal should wait for that.
func (r *Residency) compact() bool {
	r.step(protocol.Compact{})
	return r.compacting()
}

func (r *Residency) compacting() bool {
	return r.serving() && !r.sealing && r.shipper.err == nil && r.machine.Compacting()
}

// awaitRotation waits until compact has done its work, the bucket fails, or ctx ends.
func (r *Residency) awaitRotation(ctx context.Context) {
	for {
		var progress <-chan struct{}
		r.o.handle(func() {
			if r.compacting() {
				progress = r.progress.next()
			}
		})
		if progress == nil || r.o.Clock.Wait(ctx, progress) != nil {
			return
		}
	}
}

// Seal waits until the claim that is under way, if any, is over, and seals its residency to that end.
// The object is about to be replaced, so running statements and open transactions end at once.
func (o *Object) Seal(ctx context.Context) error { return o.seal(ctx, 0) }

func (o *Object) seal(ctx context.Context, grace time.Duration) error {
	var c *claim
	o.handle(func() {
		if len(o.claims) > 0 {
			c = o.claims[0]
		}
	})
	if c == nil {
		return nil
	}
	return c.seal(ctx, grace)
}

func (c *claim) seal(ctx context.Context, grace time.Duration) error {
	o := c.o
	if err := cmp.Or(ctx.Err(), o.Clock.Wait(ctx, c.ready)); err != nil {
		return err
	}
	// A seal that has begun goes on without its caller.
	sealed := c.found.Residency == nil || c.found.Residency.seal(o.ctx, grace)
	if _ = o.Clock.Wait(context.Background(), c.gone); !sealed {
		return fmt.Errorf("%s could not be sealed", o.name)
	}
	return nil
}

// WhileSealed seals the object, and holds its lease while change runs, so that
// calls wait. change gets a settled manifest, which is empty if the object has
// never existed. Only its CAS against that revision makes a change safe.
func (o *Object) WhileSealed(ctx context.Context, change func(*archive.Manifest) error) error {
	var c, before *claim
	o.handle(func() {
		if n := len(o.claims); n > 0 {
			before = o.claims[n-1]
		}
		c = o.newClaim(Wants{})
		c.reserved = true
	})
	// The reservation cannot be withdrawn, so the wait for it is not the caller's to cancel.
	// If that seal fails, settle takes the object over.
	if before != nil {
		_ = before.seal(context.Background(), 0)
	}
	defer close(c.ready)
	defer c.giveUp()

	for gate := o.Clock.Now() + o.Settings.AckGate; ; {
		m, err := c.settle(ctx)
		if err == nil {
			return change(m)
		}
		if _, final := errors.AsType[*call.Failure](err); final {
			return err
		}
		if o.Clock.Now() > gate || o.ctx.Err() != nil || !clock.Sleep(ctx, o.Clock, settleInterval) {
			return call.Fail(call.CodeUnavailable, "%s could not be sealed: %v", o.name, err)
		}
	}
}

// settle takes the lease from whoever has it, and has the object sealed.
func (c *claim) settle(ctx context.Context) (*archive.Manifest, error) {
	o := c.o
	held, err := c.claimLease(ctx, placement.Lease{})
	lease := held
	if err == nil && held.Holder != o.Self {
		lease, err = c.claimLease(ctx, held)
	}
	if err != nil {
		return nil, err
	}
	if lease.Holder != o.Self {
		return nil, errors.New("its lease keeps changing hands")
	}

	gated, cancel := o.Clock.WithTimeout(ctx, o.Settings.AckGate)
	defer cancel()
	m, err := c.askToSeal(ctx, gated, held.Holder)
	// An owner may have lost its lease, as to an order that was abandoned.
	if err == nil && !m.Settled() && m.Writer != held.Holder && o.Members.Has(m.Writer) {
		m, err = c.askToSeal(ctx, gated, m.Writer)
	}
	if err != nil || m.Settled() {
		return m, err
	}
	// The owner did not seal, so it is fenced.
	taken, err := c.takeOver(o.Members.Live())
	if taken.Residency == nil {
		return nil, fmt.Errorf("take it over: %w", err)
	}
	// The wait for that owner may have used up the gate, so this seal has one of its own.
	taken.Residency.seal(ctx, 0)
	if m, err = c.readManifest(ctx); err == nil && !m.Settled() {
		return nil, errors.New("it was taken over, but the seal did not land")
	}
	return m, err
}

// askToSeal gives another node until gated ends to seal the object, and returns the manifest as it then stands.
func (c *claim) askToSeal(ctx, gated context.Context, node protocol.NodeID) (*archive.Manifest, error) {
	o := c.o
	if node != o.Self && !o.Members.Suspects(node) {
		_, err := o.Order(gated, node, &pb.Control{Kind: pb.Control_KIND_SEAL}, o.name)
		o.Failures.Note("have the owner seal", o.name, err)
	}
	return c.readManifest(ctx)
}

func (c *claim) readManifest(ctx context.Context) (*archive.Manifest, error) {
	o := c.o
	m, err := o.Archive.Manifest(ctx, o.name)
	if err == nil {
		o.handle(func() { c.traceless = m.Settled() })
	}
	return m, err
}
