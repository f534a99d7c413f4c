package object

import (
	"cmp"
	"context"
	"time"

	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/sql/engine"
)

// Call runs a request. If the residency is ending, the error is engine.NotOwner.
func (r *Residency) Call(ctx context.Context, request *call.Request, emit call.Emit) (*call.Response, error) {
	// A look at the scheduled calls, as by inspect, must not keep the object awake.
	if ops := request.GetOps(); !request.GetReadOnly() || len(ops) != 1 || !ops[0].GetInvocation().GetOwn() {
		r.o.called()
	}
	if err := r.AwaitPrepared(ctx); err != nil {
		return nil, err
	}
	return r.sql.Call(ctx, request, emit)
}

// Name is the object's.
func (r *Residency) Name() string { return r.o.name }

// Epoch is the residency's.
func (r *Residency) Epoch() protocol.Epoch { return r.epoch }

// DeletedSince reports whether the object of an epoch is gone, and this is another of its name.
func (r *Residency) DeletedSince(epoch protocol.Epoch) bool { return r.lastDeletion > epoch }

// SealedAfter reports whether a seal that was ordered after a time has landed. If so, nobody had replaced this owner by then.
func (r *Residency) SealedAfter(at time.Duration) (sealed bool) {
	r.o.handle(func() { sealed = r.machine.Manifest().Sealed && r.sealOrdered >= at })
	return sealed
}

// Flush returns once the bucket holds every write that was acknowledged before the call.
func (r *Residency) Flush(ctx context.Context) error {
	o := r.o
	// An owner that has been replaced has nothing to ship, and would succeed.
	if err := (host{r}).Observe().Wait(ctx); err != nil {
		return err
	}
	ctx, cancel := o.Clock.WithTimeout(ctx, o.Settings.AckGate)
	defer cancel()
	var head protocol.Position
	o.handle(func() {
		head = r.machine.Head()
		r.step(protocol.Flush{})
	})
	for {
		var progress <-chan struct{}
		var shipping error
		var outcome error = engine.NotOwner{}
		o.handle(func() {
			if !r.machine.Manifest().Position().Before(head) {
				outcome = nil
			} else if !r.ended {
				progress, shipping = r.progress.next(), r.shipper.err
			}
		})
		if progress == nil {
			return outcome
		}
		if err := o.Clock.Wait(ctx, progress); err != nil {
			return call.Fail(call.CodeUnavailable, "the newest writes to %s have not reached the bucket: %v", o.name, cmp.Or(shipping, err))
		}
	}
}

// Watermark returns a position with every write that was acknowledged before the call (R3). It does not count as a call.
func (r *Residency) Watermark(ctx context.Context) (watermark protocol.Position, err error) {
	if err := r.AwaitPrepared(ctx); err != nil {
		return watermark, err
	}
	confirmed := notOwner
	r.o.handle(func() { watermark, confirmed = r.machine.Watermark(), r.confirm("") })
	return watermark, confirmed.Wait(ctx)
}

// AwaitRelease waits until more than a length of WAL is released, or the residency or ctx has ended.
func (r *Residency) AwaitRelease(ctx context.Context, length uint64) {
	for {
		var progress <-chan struct{}
		r.o.handle(func() {
			if !r.ended && r.machine.Watermark().Length <= length {
				progress = r.progress.next()
			}
		})
		if progress == nil || r.o.Clock.Wait(ctx, progress) != nil {
			return
		}
	}
}

// ReadReleased returns the length of the watermark, and up to so many of the WAL's bytes between from and that.
func (r *Residency) ReadReleased(from, maxBytes uint64) (data []byte, released uint64, err error) {
	r.o.handle(func() { released = r.machine.Watermark().Length })
	if from < released {
		data, err = r.o.copy.ReadWAL(from, min(released, from+maxBytes))
	}
	// A newer epoch may have replaced the bytes.
	r.o.handle(func() {
		if !r.checkCopy() {
			err = engine.NotOwner{}
		}
	})
	return data, released, err
}

// Ended reports whether the residency is over.
func (r *Residency) Ended() bool { return r.ctx.Err() != nil }

// AwaitEnd waits until the residency is over, and the object can be located again.
func (r *Residency) AwaitEnd(ctx context.Context) error { return r.o.Clock.Wait(ctx, r.claim.gone) }

// Status is a residency's progress.
type Status struct {
	Head      protocol.Position `json:"head"`
	Watermark protocol.Position `json:"watermark"`
	// Bucket counts packs: it is what would be kept if every member were lost.
	Bucket  protocol.Position `json:"bucket"`
	Members []MemberStatus    `json:"members"`
	Quorum  int               `json:"quorum,omitempty"`
	// PackedCommit is the time of the last commit in a pack. Pages is nil from a node too old to send it.
	PackedCommit time.Time `json:"packed_commit,omitzero"`
	Pages        *uint32   `json:"pages,omitempty"`
	// Usage counts from the object's creation.
	Usage call.Usage `json:"usage,omitzero"`
	// Schedules is set if it may have scheduled calls.
	Schedules bool `json:"schedules,omitempty"`
	// Migration may be ahead of the manifest's.
	Migration *archive.Migration `json:"migration,omitempty"`
}

// MemberStatus is what one member has acknowledged.
type MemberStatus struct {
	ID       protocol.NodeID   `json:"id"`
	Position protocol.Position `json:"position"`
	// InStep is false while it is silent, or is being laid.
	InStep bool `json:"in_step,omitempty"`
}

// Status reports the residency's progress.
func (r *Residency) Status() (s Status) {
	r.o.handle(func() {
		m := r.machine.Manifest()
		s = Status{Head: r.machine.Head(), Watermark: r.machine.Watermark(), Bucket: r.machine.Kept(), PackedCommit: r.packedCommit, Pages: new(r.pages), Usage: r.used(), Quorum: m.Set.Quorum}
		s.Migration = r.migration
		s.Schedules = r.schedules.Load()
		for _, id := range m.Set.Members {
			s.Members = append(s.Members, MemberStatus{id, r.machine.Acknowledged(id), r.machine.InStep(id)})
		}
	})
	return s
}
