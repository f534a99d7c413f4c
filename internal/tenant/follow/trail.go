package follow

import (
	"cmp"
	"context"
	"errors"
	"io"
	"time"

	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/clock"
	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/storage/wal"
	"github.com/coveydb/covey/internal/tenant/share"
)

const (
	firstPause, lastPause = 5 * time.Millisecond, 500 * time.Millisecond
	// ownerlessTime is longer than a seal takes. After it, an object that is not sealed is given an owner.
	ownerlessTime = time.Second
	// sealedTrust bounds the delay of a swap that landed after its node had died.
	sealedTrust = 10 * time.Minute
	// maxUnreadable is how often damage is met before it is believed: collection looks the same.
	maxUnreadable = 3
)

// Note is a commit's, as the WAL has it.
type Note = io.Reader

// Visitor is shown an object's history, in order. Note and Frame may be nil. An error ends the trail.
// If a source fails within a commit, that commit is shown again from its start.
type Visitor struct {
	// Note is given the mark that the commit begins at.
	Note   func(start Mark, committed time.Time, note Note) error
	Frame  func(wal.Frame) error
	Commit func(end Mark, committed time.Time) error
	Reset  func(Reset) error
	// Pause, unless nil, comes whenever the trail has caught up with an owner or a seal.
	Pause func(at Mark) error
}

// Reset is a step in the history that no commit describes.
type Reset struct {
	At    Mark
	Time  time.Time
	Cause archive.Cause
}

// CauseLoss is an accepted loss (T8).
const CauseLoss archive.Cause = "loss"

// Trail is one reader's place in an object's history. Its errors are the visitor's, the context's, or a *call.Failure.
type Trail struct {
	// Memory, unless nil, is charged for the WAL that is being read.
	Memory *share.Lease

	follower *Follower
	object   string
	visitor  Visitor
	at       Mark
	// owner is the node to ask next, if any.
	owner protocol.NodeID
	// moved is set once a commit has been read, so that at is known to lie between two.
	moved bool
	// stuck is since when no step has reached the present, and unreadable how many in a row have met damage.
	stuck      time.Time
	unreadable int
}

// Trail begins after a mark, or with the zero Mark at the oldest that is kept.
func (f *Follower) Trail(object string, after Mark, v Visitor) *Trail {
	t := &Trail{follower: f, object: object, visitor: v, at: after}
	if f.node.Objects().Residency(object) != nil && after != (Mark{}) {
		t.owner = f.node.ID()
	}
	return t
}

// CatchUp shows at least every write that was acknowledged before the call.
func (t *Trail) CatchUp(ctx context.Context) error {
	var enough Mark
	for steps := 1; ; steps++ {
		present, err := t.step(ctx, nil)
		if present || err != nil {
			return err
		}
		// A reader that is slower than the writers would never reach the present.
		if steps > 2 && enough == (Mark{}) {
			enough = t.follower.Look(ctx, t.object)
		}
		if enough != (Mark{}) && !t.at.Before(enough) {
			return t.pause()
		}
	}
}

// Follow shows each commit once it is released, until an error.
func (t *Trail) Follow(ctx context.Context) (err error) {
	for err == nil {
		err = t.stepOrWait(ctx)
	}
	return err
}

func (t *Trail) stepOrWait(ctx context.Context) error {
	// Before the look, so that no swap falls between the two.
	unswapped, cancel := t.follower.listener.until(ctx, t.object)
	defer cancel()
	present, err := t.step(ctx, unswapped)
	if present && err == nil && t.owner == "" {
		clock.Sleep(unswapped, clock.Real, sealedTrust)
	}
	// The news may be of another owner, of which the old one knows nothing.
	if unswapped.Err() != nil {
		t.owner = ""
	}
	return err
}

// step reads what one source has, and reports whether that was the present. With waiting, an owner has until that ends to release more.
func (t *Trail) step(ctx, waiting context.Context) (present bool, err error) {
	before, asksOwner := t.at, t.owner != ""
	if asksOwner {
		if present, err = t.readOwner(ctx, waiting); err != nil {
			t.owner = ""
		}
	} else {
		present, err = t.readBucket(ctx)
	}
	failure, fromSource := errors.AsType[unread](err)
	switch {
	case ctx.Err() != nil:
		return false, ctx.Err()
	case err != nil && !fromSource:
		return false, err
	case present:
		t.stuck, t.unreadable = time.Time{}, 0
		return true, t.pause()
	case t.at != before || t.stuck.IsZero():
		t.stuck = time.Now()
		return false, nil
	case err == nil:
		return false, nil
	}
	return false, t.recover(ctx, failure.cause, asksOwner)
}

func (t *Trail) pause() error {
	if t.visitor.Pause == nil {
		return nil
	}
	return t.visitor.Pause(t.at)
}

// recover readies another try after a source has failed, or gives up.
func (t *Trail) recover(ctx context.Context, cause error, ofOwner bool) error {
	f, stuck := t.follower, time.Since(t.stuck)
	switch {
	case !ofOwner && archive.Unreadable(cause):
		if t.unreadable++; t.unreadable >= maxUnreadable {
			return call.Fail(call.CodeDamaged, "the history of %s cannot be read after position %v: %v", t.object, t.at, cause)
		}
	case stuck > f.Patience():
		return call.Fail(call.CodeUnavailable, "the changes of %s cannot be read for now: %v", t.object, cause)
	case !ofOwner && t.at != Mark{}:
		// An owner needs no bucket.
		t.owner = f.holder(ctx, t.object)
	case ofOwner && stuck > ownerlessTime:
		// It also has the bucket take all that an owner would give which this node cannot reach.
		_, _ = f.node.Flush(bucket.For(ctx, bucket.Following), t.object)
	}
	clock.Sleep(ctx, clock.Real, min(max(stuck/2, firstPause), lastPause))
	return nil
}

// unread is the failure of a source, for which another try or another source may do.
type unread struct{ cause error }

func (u unread) Error() string { return u.cause.Error() }

func (t *Trail) readOwner(ctx, waiting context.Context) (present bool, _ error) {
	f := t.follower
	first, err := f.ask(cmp.Or(waiting, ctx), t.owner, question{Object: t.object, From: t.at, Confirm: waiting == nil, Wait: waiting != nil && t.stuck.IsZero()})
	if err != nil {
		return false, unread{err}
	}
	if first.Released.Before(t.at) {
		return false, t.noSuchPosition()
	}
	err = t.read(ctx, first.Released.Length, first.WAL, func(from uint64) (uint64, func() ([]byte, error)) {
		return pieceBytes, func() ([]byte, error) {
			next, err := f.ask(ctx, t.owner, question{Object: t.object, From: Mark{t.at.Epoch, from}})
			return next.WAL, err
		}
	})
	return err == nil, err
}

func (t *Trail) noSuchPosition() error {
	return call.Fail(call.CodeBadRequest, "%v is no position in the changes of %s", t.at, t.object)
}
