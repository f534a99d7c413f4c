package object

import (
	"context"

	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/sql/engine"
)

// Preparer brings an object up to its prefix's schema before a residency shows it to anyone.
type Preparer interface {
	// Wants is given the manifest's summary, which is stale if the last owner did not seal. It does not wait.
	Wants(object string, known *archive.Migration, stale bool) bool
	// Behind reports whether a sealed object lacks what all others under its prefix have, and so must be woken to be read. It does not wait.
	Behind(object string, known *archive.Migration) bool
	// Prepare returns once it has done what it can, or ctx has ended.
	Prepare(ctx context.Context, object Owned)
}

// Owned is an object as the cluster's own work sees it on the owner: its calls wait for no Preparer.
type Owned struct{ *Residency }

// Call implements call.Caller.
func (w Owned) Call(ctx context.Context, request *call.Request, emit call.Emit) (*call.Response, error) {
	return w.sql.Call(ctx, request, emit)
}

// Behind is the Preparer's, for a sealed manifest.
func (w *World) Behind(m *archive.Manifest) bool {
	return w.Preparer != nil && w.Preparer.Behind(m.Name, m.Card.Migration)
}

// beginPreparing holds calls back while the Preparer works, if it has anything to do.
func (r *Residency) beginPreparing(stale bool) {
	o := r.o
	if o.Preparer == nil || !o.Preparer.Wants(o.name, r.migration, stale) {
		return
	}
	prepared := make(chan struct{})
	r.prepared = prepared
	o.task(func() {
		defer close(prepared)
		o.Preparer.Prepare(r.ctx, Owned{r})
	})
}

// preparing needs no handler.
func (r *Residency) preparing() bool {
	select {
	case <-r.prepared:
		return false
	default:
		return r.prepared != nil
	}
}

// AwaitPrepared waits until the residency takes calls. If it has ended, the error is engine.NotOwner.
func (r *Residency) AwaitPrepared(ctx context.Context) error {
	switch {
	case !r.preparing():
		return nil
	case !r.o.Clock.WaitFor(ctx, r.o.Settings.AckGate, r.prepared):
		return call.Fail(call.CodeUnavailable, "%s is still being brought up to the schema of its prefix", r.o.name)
	case r.Ended():
		return engine.NotOwner{}
	}
	return nil
}

// NoteMigration enters a handler, and gives the card of the next manifest a new summary.
func (r *Residency) NoteMigration(m *archive.Migration) { r.o.handle(func() { r.migration = m }) }

// Migration enters a handler, and returns that summary.
func (r *Residency) Migration() (m *archive.Migration) {
	r.o.handle(func() { m = r.migration })
	return m
}

// Note is that of the node's Failures, for a step that does not count as failed if the residency has ended.
func (w Owned) Note(step string, err error) {
	if err == nil || !w.Ended() {
		w.o.Failures.Note(step, w.Name(), err)
	}
}
