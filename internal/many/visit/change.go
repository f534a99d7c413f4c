package visit

import (
	"context"
	"errors"
	"math/rand/v2"

	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/object"
	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/sql/scratch"
	"github.com/coveydb/covey/internal/storage/wal"
)

// An amendment fetches the whole object, and never folds. Past these bounds it is cheaper to wake it.
const (
	maxAmendedBaseBytes = 16 << 20
	maxAmendedWALBytes  = 4 << 20
)

// Change is work that may write to an object.
type Change struct {
	// Needless is nil unless the work is a migration. It spares a sealed object by its card.
	Needless func(*archive.Migration) bool
	// Work returns the summary for the card, or nil to leave that. After an error, what it has committed may or may not be kept.
	Work func(ctx context.Context, db call.Caller) (*archive.Migration, error)
}

func (c Change) spares(m *archive.Manifest) bool {
	return m.Sealed && c.Needless != nil && c.Needless(m.Card.Migration)
}

// Change is for a Job's work. It leaves a small sealed object sealed, and changes any other on its
// owner. It creates none. What Work has seen may be shown only if it returns nil.
func (v *Visitor) Change(ctx context.Context, name string, c Change) error {
	m, err := existing(v.node.Archive().Manifest(ctx, name))
	switch {
	case err != nil || c.spares(m):
		return err
	case c.Needless == nil && v.node.Objects().Behind(m):
	case m.Amendable() && m.Image.BaseBytes() <= maxAmendedBaseBytes && walBytes(m) <= maxAmendedWALBytes:
		return v.amend(ctx, m, c)
	}
	return v.OnOwner(ctx, name, func(r *object.Residency) error {
		summary, err := c.Work(ctx, object.Owned{Residency: r})
		if summary != nil {
			r.NoteMigration(summary)
		}
		return err
	})
}

// Rehearse is Change on a copy that is thrown away, and has every write that was acknowledged before.
func (v *Visitor) Rehearse(ctx context.Context, name string, c Change) error {
	m, err := existing(v.node.Flush(ctx, name))
	if err != nil || c.spares(m) {
		return err
	}
	db, err := v.node.Scratch().Copy(ctx, name, v.source(m))
	if err != nil {
		return unread(err)
	}
	defer db.Close()
	_, err = c.Work(ctx, db)
	return err
}

func existing(m *archive.Manifest, err error) (*archive.Manifest, error) {
	if err == nil && !m.Exists() {
		return nil, call.NoObject(m.Name)
	}
	return m, unread(err)
}

// unread tells damage from a key that has been collected meanwhile.
func unread(err error) error {
	if errors.Is(err, archive.ErrNewerFormat) || errors.Is(err, wal.ErrDamaged) && !errors.Is(err, bucket.ErrNotFound) {
		return call.Fail(call.CodeDamaged, "%v", err)
	}
	return err
}

// amend runs the work on a private copy, and swaps the manifest that the copy was made from (Q5).
func (v *Visitor) amend(ctx context.Context, m *archive.Manifest, c Change) error {
	db, err := v.node.Scratch().Record(ctx, m.Name, v.source(m), m.Image.LastCommit())
	if err != nil {
		return unread(err)
	}
	defer db.Close()
	summary, err := c.Work(ctx, db)
	if known := m.Card.Migration; err != nil || db.Length() == m.Lineage.Length && (summary == nil || known != nil && *known == *summary) {
		return err
	}
	next := m.Amended(db.Length(), v.node.ID(), rand.Uint64())
	err = v.node.Archive().Amend(ctx, m, archive.Amendment{Decided: next, Log: recorded{db, next.Lineage}, Used: db.Usage(), Migration: summary})
	if errors.Is(err, bucket.ErrOutcomeUnknown) {
		return call.Fail(call.CodeOutcomeUnknown, "the bucket did not answer, so the change may or may not take effect: %v", err)
	}
	return err
}

// recorded is a wal.Log.
type recorded struct {
	*scratch.DB
	lineage protocol.Lineage
}

func (r recorded) Lineage() protocol.Lineage { return r.lineage }

// OnOwner is for a Job's work. It wakes the object if need be, and as an orphan, so that it is sealed again unless a user calls.
func (v *Visitor) OnOwner(ctx context.Context, name string, work func(*object.Residency) error) error {
	o, err := v.node.Objects().Hold(name)
	if err != nil {
		return err
	}
	defer o.Release()
	var at object.Location
	if at.Node, err = o.Adopt(ctx); err == nil && at.Node == "" {
		at, err = o.Locate(ctx, object.Wants{})
	}
	switch {
	case err != nil:
		return err
	case at.Node != "":
		return elsewhere(at.Node)
	case at.Residency == nil:
		return errors.New("it is still being opened")
	}
	if err := at.Residency.AwaitPrepared(ctx); err != nil {
		return err
	}
	return work(at.Residency)
}
