package object

import (
	"context"
	"errors"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/sql/engine"
	"github.com/coveydb/covey/internal/storage/disk"
	"github.com/coveydb/covey/internal/storage/wal"
)

// viewAt waits for the database as of p, or of the base if a fold has passed p
// (R2). If the copy is damaged, or is no longer of p's epoch, it fails with why.
func (o *Object) viewAt(p protocol.Position, why engine.Rerouted) (view wal.View, err error) {
	defer o.contain(&err)
	for before := o.copy.Member(); ; {
		length, reached := before.ReadPoint(p)
		if !reached {
			return nil, o.lostCopy(why)
		}
		view, err = o.copy.View(length)
		// A newer epoch, or a fold, may have changed the copy between the two steps.
		after := o.copy.Member()
		_, stillReached := after.ReadPoint(p)
		switch {
		case err == nil && stillReached:
			return checkedView{view, o, why}, nil
		case err == nil:
			view.Release()
		case stillReached && after.Lineage.Base() == before.Lineage.Base():
			return nil, err
		}
		before = after
	}
}

// lostCopy enters a handler, so that an owner whose copy is lost knows it before its caller does.
func (o *Object) lostCopy(why engine.Rerouted) error {
	o.handle(func() {
		if o.residency != nil {
			o.residency.checkCopy()
		}
	})
	o.doubtOwnerIfDamaged()
	return why
}

// checkedView sends a call that finds the copy damaged on to a node with a sound one (M3).
type checkedView struct {
	wal.View
	object *Object
	why    engine.Rerouted
}

// The engine finds the method by a type assertion, which would fail silently.
var _ wal.Interruptible = checkedView{}

// PageVersion implements wal.Versioned.
func (v checkedView) PageVersion(n uint32) (version wal.Version) {
	if versioned, ok := v.View.(wal.Versioned); ok {
		version = versioned.PageVersion(n)
	}
	return version
}

func (v checkedView) ReadPage(n uint32, page []byte) error {
	return v.ReadPageUntil(context.Background(), n, page)
}

// ReadPageUntil implements wal.Interruptible.
func (v checkedView) ReadPageUntil(ctx context.Context, n uint32, page []byte) (err error) {
	defer v.object.contain(&err)
	if err = wal.ReadPageUntil(ctx, v.View, n, page); err == nil {
		return nil
	}
	if errors.Is(err, wal.ErrNoRoom) {
		err = unfetched{call.Fail(call.CodeUnavailable, "part of %s is not on this node yet, and its disk did not take it: %v", v.object.name, disk.Cause(err))}
	}
	if _, missing := errors.AsType[unfetched](err); missing && (v.why != engine.NotOwner{}) {
		return v.why
	}
	// An owner whose copy has since dropped the damaged file stays the owner, so there the call fails.
	if errors.Is(err, wal.ErrDamaged) && (v.why != engine.NotOwner{} || v.object.copy.Member().Damaged) {
		return v.object.lostCopy(v.why)
	}
	return err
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
