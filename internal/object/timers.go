package object

import (
	"context"
	"time"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/sql/engine"
	"github.com/coveydb/covey/internal/storage/wal"
)

// Timers sees to it that an object's scheduled calls are made. It is told only of objects that may have some.
type Timers interface {
	// Inherited is told of a residency whose last owner did not seal, and so has left no alarm (C2). It does not wait.
	Inherited(*Residency)
	// SetAlarm has the object woken for the first call in content, and removes the last alarm. It returns the new one, if any (C1).
	SetAlarm(ctx context.Context, object string, content call.Caller, last string) (key string, err error)
}

// inheritCalls waits for the pages of the schema.
func (r *Residency) inheritCalls() {
	head := r.Status().Head
	view, err := r.o.viewAt(head, engine.NotOwner{})
	if err == nil {
		defer view.Release()
	}
	if err != nil || engine.MayHaveCalls(r.ctx, view) {
		r.o.Timers.Inherited(r)
	}
}

// setAlarm comes before the swap that seals. It goes by the content, and not by what the residency has seen of it.
func (s *shipper) setAlarm(sealed wal.Snapshot) error {
	r, o := s.r, s.r.o
	view, err := o.copy.ViewOf(sealed)
	if err != nil {
		return err
	}
	defer view.Release()
	// Whatever the level: this node may not have heard of its rise.
	if !engine.MayHaveCalls(r.ctx, view) {
		return nil
	}
	content := o.OpenSQL(o.name, sealedHost{o, sealed})
	defer content.Close()
	key, err := o.Timers.SetAlarm(r.ctx, o.name, content, s.alarm)
	if err == nil {
		s.alarm = key
		s.writer.NoteAlarm(key)
	}
	return err
}

// NoteCalls says that the object may have scheduled calls, for its status.
func (r *Residency) NoteCalls() { r.schedules.Store(true) }

// StayAwake keeps the object from counting as idle for so long.
func (r *Residency) StayAwake(d time.Duration) { r.awakeUntil.Store(int64(r.o.Clock.Now() + d)) }

// Context ends with the residency.
func (r *Residency) Context() context.Context { return r.ctx }
