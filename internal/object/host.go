package object

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/sql/engine"
	"github.com/coveydb/covey/internal/storage/disk"
	"github.com/coveydb/covey/internal/storage/store"
	"github.com/coveydb/covey/internal/storage/wal"
)

// host is a Residency as SQL uses it: an engine.WritableHost. Its methods run on
// a call's goroutine, and use the disk only between handlers.
type host struct{ r *Residency }

func (h host) Released(context.Context) (wal.View, engine.Ticket, error) {
	r, confirmed := h.r, notOwner
	var watermark protocol.Position
	if r.o.handle(func() { watermark, confirmed = r.machine.Watermark(), r.confirm("") }); confirmed == notOwner {
		return nil, nil, engine.NotOwner{}
	}
	view, err := r.o.viewAt(watermark, engine.NotOwner{})
	return view, confirmed, err
}

// Head holds a writer back while too much is unreleased, or has not reached the bucket (F1).
func (h host) Head(ctx context.Context) (wal.View, error) {
	r, o := h.r, h.r.o
	for gate := o.Clock.Now() + o.Settings.AckGate; ; {
		var head protocol.Position
		var progress <-chan struct{}
		var refusal error = engine.NotOwner{}
		o.handle(func() {
			switch {
			case !r.serving():
			case r.machine.MayWrite():
				head = r.machine.Head()
			case !r.machine.Backlogged():
				progress, refusal = r.progress.next(), call.Fail(call.CodeUnavailable, "earlier writes to %s are still waiting for a quorum or the bucket", o.name)
			case r.shipper.err == nil:
				progress, refusal = r.progress.next(), call.Fail(call.CodeUnavailable, "%s has reached OBJECT_BACKLOG_MB, because the bucket is not keeping up", o.name)
			default:
				refusal = call.Fail(call.CodeUnavailable, "%s has reached OBJECT_BACKLOG_MB, and the bucket is failing: %v", o.name, r.shipper.err)
			}
		})
		switch {
		case !head.IsZero():
			return o.viewAt(head, engine.NotOwner{})
		case progress != nil && o.Clock.WaitFor(ctx, gate-o.Clock.Now(), progress):
		case ctx.Err() != nil:
			return nil, ctx.Err()
		default:
			return nil, refusal
		}
	}
}

func (h host) Commit(changes wal.Changes) (view wal.View, t engine.Ticket, err error) {
	r, o, admitted := h.r, h.r.o, false
	if o.handle(func() { admitted = r.serving(); r.committing = admitted }); !admitted {
		return nil, nil, engine.NotOwner{}
	}
	defer o.contain(&err)
	head, changed, err := o.copy.Commit(r.epoch, changes)
	if err == nil {
		view, err = o.viewAt(head, engine.NotOwner{})
	} else if errors.Is(err, store.ErrFenced) {
		o.handle(func() { r.end(fencedReason) })
	} else {
		err = call.Fail(call.CodeUnavailable, "the owner of %s cannot store the write: %v", o.name, disk.Cause(err))
	}
	o.handle(func() {
		r.committing = false
		switch {
		case changed && err != nil:
			r.end("its own copy could not be read")
		case !r.checkCopy():
			err = engine.NotOwner{}
		case changed:
			r.pages, r.committedAt = view.Pages(), o.Clock.Now()
			t = r.tickets.await(&r.tickets.releases, head.Length, true)
			r.step(protocol.Committed{Length: head.Length})
		case err == nil:
			t = r.observe()
		}
		if r.rotationPutOff {
			r.apply([]protocol.Effect{protocol.Rotate{}})
		}
	})
	if t != nil {
		return view, t, nil
	}
	if view != nil {
		view.Release()
	}
	if !changed {
		return nil, nil, cmp.Or[error](err, engine.NotOwner{})
	}
	// The transaction is in the copy, where the next owner may find it.
	unknown := call.Fail(call.CodeOutcomeUnknown, "the owner of %s stopped during the write; it may or may not have been kept", o.name)
	return lostView{head.Length, changes.Pages()}, finished{unknown}, nil
}

func (h host) Observe() engine.Ticket {
	t := notOwner
	h.r.o.handle(func() { t = h.r.observe() })
	return t
}

// observe returns the ticket for an answer that saw the head and committed nothing (R1, R3).
func (r *Residency) observe() engine.Ticket {
	release := granted
	if head := r.machine.Head().Length; r.machine.Watermark().Length < head && !r.ended {
		release = r.tickets.await(&r.tickets.releases, head, false)
	}
	return both{release, r.confirm("")}
}

// confirm returns the ticket that a read which has already arrived waits for, so
// that an owner which has been replaced cannot answer it (R3). asker is a
// replica that had no higher fence after the read arrived, or is empty.
func (r *Residency) confirm(asker protocol.NodeID) engine.Ticket {
	if r.ended {
		return notOwner
	}
	t := granted
	round, effects, admitted := r.machine.Read(r.o.Clock.Now(), r.o.copy.Member().Fence, asker)
	switch {
	case !admitted:
		t = notOwner
	case round != 0:
		t = r.tickets.await(&r.tickets.rounds, uint64(round), false)
	}
	r.apply(effects)
	return t
}

// vouch answers a replica that had no fence above epoch when its read arrived
// (R2). answer gets the watermark, or zero if this owner will not vouch.
func (r *Residency) vouch(replica protocol.NodeID, epoch protocol.Epoch, answer func(watermark protocol.Position)) {
	if epoch != r.epoch || !r.machine.Manifest().Set.Has(replica) || r.preparing() {
		answer(protocol.Position{})
		return
	}
	r.o.called()
	if !slices.Contains(r.account.readers, replica) {
		r.account.readers = append(r.account.readers, replica)
	}
	watermark, confirmed := r.machine.Watermark(), r.confirm(replica)
	if confirmed == granted {
		answer(watermark)
		return
	}
	r.o.task(func() {
		if confirmed.Wait(r.ctx) != nil {
			watermark = protocol.Position{}
		}
		answer(watermark)
	})
}
