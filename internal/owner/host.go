package owner

import (
	"context"
	"errors"
	"time"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/disk"
	"github.com/coveydb/covey/internal/engine"
	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/store"
	"github.com/coveydb/covey/internal/wal"
)

// host is a Resident as the engine uses it.
type host struct{ *Resident }

func (h host) Released(context.Context) (wal.View, engine.Ticket, error) {
	h.mu.Lock()
	view, err := h.view(h.machine.Watermark())
	if err != nil {
		h.mu.Unlock()
		return nil, nil, err
	}
	return view, h.confirmAndUnlock(""), nil
}

func (h host) Head(ctx context.Context) (wal.View, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.machine.MayWrite() {
		if err := h.awaitRoom(ctx); err != nil {
			return nil, err
		}
	}
	return h.view(h.machine.Head())
}

// awaitRoom is the push-back of F1.
func (h host) awaitRoom(ctx context.Context) error {
	gated, cancel := context.WithTimeout(ctx, h.role.AckGate)
	defer cancel()
	for !h.ended && !h.machine.MayWrite() {
		switch {
		case h.machine.Backlogged() && h.bucketErr != nil:
			return call.Fail(call.CodeUnavailable, "%s has reached OBJECT_BACKLOG_MB, and the bucket is failing: %v", h.name, h.bucketErr)
		case h.awaitProgress(gated) == nil:
		case ctx.Err() != nil:
			return ctx.Err()
		case h.machine.Backlogged():
			return call.Fail(call.CodeUnavailable, "%s has reached OBJECT_BACKLOG_MB, because the bucket is not keeping up", h.name)
		default:
			return call.Fail(call.CodeUnavailable, "earlier writes to %s are still waiting for a quorum or the bucket", h.name)
		}
	}
	return nil
}

func (h host) Commit(changes wal.Changes) (wal.View, engine.Ticket, error) {
	h.appending.Lock()
	defer h.appending.Unlock()
	if !h.serving() {
		return nil, nil, engine.NotOwner{}
	}
	head, changed, err := h.copy.Commit(h.epoch, changes, time.Now())
	if err != nil {
		return nil, nil, h.commitFailed(err)
	}

	// Not under the lock: the first view of a large transaction reads all of it.
	view, err := h.copy.View(head.Length)
	h.mu.Lock()
	view, err = h.ownView(view, err)
	switch {
	case !changed && err != nil:
		h.mu.Unlock()
		return nil, nil, err
	case !changed:
		h.mu.Unlock()
		return view, h.Observe(), nil
	case err != nil:
		// The transaction is in the copy, where the next owner may find it.
		h.end("its own copy could not be read")
		h.mu.Unlock()
		unknown := call.Fail(call.CodeOutcomeUnknown, "the owner of %s stopped during the write; it may or may not have been kept", h.name)
		return lostView{head.Length, changes.Pages()}, settled{unknown}, nil
	}
	t := h.tickets.releases.add(head.Length, true, h.role.Now())
	h.stepAndUnlock(protocol.Committed{Length: head.Length})
	return view, t, nil
}

func (h host) commitFailed(err error) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.copyIsOurs() || errors.Is(err, store.ErrFenced) {
		h.end("another node has fenced it")
		return engine.NotOwner{}
	}
	return call.Fail(call.CodeUnavailable, "the owner of %s cannot store the write: %v", h.name, disk.Cause(err))
}

func (h host) Observe() engine.Ticket {
	h.mu.Lock()
	release := granted
	if head := h.machine.Head().Length; h.machine.Watermark().Length < head && !h.ended {
		release = h.tickets.releases.add(head, false, h.role.Now())
	}
	return both{release, h.confirmAndUnlock("")}
}

// view returns the view at p, unless the residency may no longer serve. The caller holds mu.
func (r *Resident) view(p protocol.Position) (wal.View, error) {
	if r.ended || !r.machine.Serving() {
		return nil, engine.NotOwner{}
	}
	return r.ownView(r.copy.View(p.Length))
}

// ownView passes on a view that has just been taken, if it is this epoch's. The caller holds mu.
func (r *Resident) ownView(view wal.View, err error) (wal.View, error) {
	switch ours := r.copyIsOurs(); {
	case ours && err == nil:
		return ownerView{view, r}, nil
	case ours:
		return nil, err
	case err == nil:
		view.Release()
	}
	return nil, engine.NotOwner{}
}

// ownerView ends the residency when it finds the copy damaged, so that the call
// goes on to an owner with a sound one (M3).
type ownerView struct {
	wal.View
	resident *Resident
}

func (v ownerView) ReadPage(n uint32, page []byte) error {
	err := v.View.ReadPage(n, page)
	if errors.Is(err, wal.ErrDamaged) && !v.resident.stillOurs() {
		return engine.NotOwner{}
	}
	return err
}

// confirmAndUnlock returns the ticket for R3, for a read that has already arrived.
func (r *Resident) confirmAndUnlock(asker protocol.NodeID) engine.Ticket {
	if r.ended {
		r.mu.Unlock()
		return elsewhere
	}
	now, t := r.role.Now(), granted
	round, effects, admitted := r.machine.Read(now, r.copy.Member().Fence, asker)
	switch {
	case !admitted:
		t = elsewhere
	case round != 0:
		t = r.tickets.rounds.add(uint64(round), false, now)
	}
	r.applyAndUnlock(effects)
	return t
}

func (r *Resident) serving() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return !r.ended && r.machine.Serving()
}

// lostView stands for a head that this node can no longer read.
type lostView struct {
	length uint64
	pages  uint32
}

func (v lostView) Pages() uint32               { return v.pages }
func (v lostView) Length() uint64              { return v.length }
func (lostView) ReadPage(uint32, []byte) error { return engine.NotOwner{} }
func (lostView) Release()                      {}
