package archive

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/format"
	"github.com/coveydb/covey/internal/protocol"
)

const (
	maxPublishTries = 4
	publishTimeout  = 30 * time.Second
	publishPause    = 50 * time.Millisecond
	// maxThrottledTries, as the bucket paces them, outlast a store that takes one write to a key each second.
	maxThrottledTries = 7
)

// Replacement is what an operation makes of an object.
type Replacement struct {
	Writer protocol.NodeID
	Pages  uint32
	Chunks Chunks
	// Delete leaves no object, and Purge no history either.
	Delete, Purge bool
	// Restore is set if it is the same object as before, even if that was deleted.
	Restore bool
	// Import is set if the content is a user's file.
	Import bool
	// RestoredTo and Parent are for the image. The card takes the first, and Parent and Expires if the object is a new one.
	RestoredTo, Expires time.Time
	Parent              string
}

// Publish replaces a settled manifest, as a new step in the history. After
// bucket.ErrConflict it may be tried over a newer one. Unless the error is
// bucket.ErrOutcomeUnknown, nothing has changed.
func (o *Operation) Publish(ctx context.Context, settled *Manifest, r Replacement) error {
	if !settled.Settled() {
		return fmt.Errorf("refusing to replace %s, which is not sealed", o.name)
	}
	if !r.Expires.IsZero() && o.archive.writeLevel() < format.Packed {
		return fmt.Errorf("refusing to give %s an expiry, which format level %d would drop", o.name, o.archive.writeLevel())
	}
	next := o.successor(settled, r)
	if err := next.Image.check(next.Lineage); err != nil {
		return fmt.Errorf("refusing to write the manifest of %s: %w", o.name, err)
	}
	if err := o.renew(ctx, next.Epoch); err != nil {
		return err
	}
	// A purge too writes a record, which nothing names: should it get no
	// further, the new key makes collection look at the object.
	if !settled.Lineage.Empty() {
		if err := o.archive.retire(ctx, next, settled.Record()); err != nil {
			return err
		}
		next.Earlier[0].Operation = o.number
		next.LastReplaced = &next.Earlier[0]
	}
	if r.Purge {
		next.Past, next.Purged = Past{}, next.Lineage.Base().Generation
	}
	if err := o.land(ctx, settled, next); err != nil {
		return err
	}
	o.publishedAt = next.Image.Since
	published := make(map[Chunk]bool, len(r.Chunks))
	for _, c := range r.Chunks {
		published[c] = true
	}
	o.unnamed = slices.DeleteFunc(o.unnamed, func(c Chunk) bool { return published[c] })
	return nil
}

// PublishedAt is when the object's new state began, once Publish has succeeded.
func (o *Operation) PublishedAt() time.Time { return o.publishedAt }

func (o *Operation) successor(settled *Manifest, r Replacement) *Manifest {
	next := *settled
	next.Manifest = settled.Replaced(r.Writer, rand.Uint64())
	// Strictly after the last commit, or a restore could not get back to that.
	since := latest(now(), settled.Image.LastCommit().Add(time.Microsecond))
	next.Image = Image{Pages: r.Pages, Chunks: r.Chunks, Since: since}
	next.Operation, next.Deleted = o.number, r.Delete
	if r.Delete {
		next.Transition, next.InlineTransitions, next.Loss, next.LastDeletion = nil, nil, nil, next.Epoch
	}
	if r.Purge || settled.Deleted && !r.Restore {
		next.Usage = call.Usage{}
	}
	if o.archive.writeLevel() >= format.Packed {
		next.Card, next.LastReplacement, next.Image.Cause = r.card(settled, since), next.Epoch, r.cause()
		next.Image.RestoredTo, next.Image.Parent = r.RestoredTo.UTC(), r.Parent
	}
	return &next
}

func (r Replacement) cause() Cause {
	switch {
	case r.Delete:
		return CauseDelete
	case r.Restore:
		return CauseRestore
	case r.Parent != "":
		return CauseFork
	case r.Import:
		return CauseImport
	}
	return CauseCreate
}

// card is that of the object which replaces settled at a time.
func (r Replacement) card(settled *Manifest, at time.Time) Card {
	card := settled.cardAfter(at)
	switch {
	case r.Purge:
		card = Card{}
	case r.Delete:
		card.Expires = time.Time{}
	case r.Restore && settled.Deleted:
		card = settled.Card
		card.Expires = time.Time{}
	case !settled.Exists():
		card.Parent, card.Expires = r.Parent, r.Expires.UTC()
	}
	card.RestoredTo, card.Migration = r.RestoredTo.UTC(), nil
	return card
}

// land swaps the manifest, and settles a swap that had no answer (B3).
func (o *Operation) land(ctx context.Context, settled, next *Manifest) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	// To be cancelled from here on would only leave the outcome unknown.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), publishTimeout)
	defer cancel()
	first := o.archive.swap(ctx, next, settled.Revision)
	for try := 1; try < maxThrottledTries && errors.Is(first, bucket.ErrThrottled); try++ {
		first = o.archive.swap(ctx, next, settled.Revision)
	}
	if !errors.Is(first, bucket.ErrOutcomeUnknown) {
		return first
	}
	for try := range maxPublishTries {
		time.Sleep(publishPause * time.Duration(try))
		switch m, err := o.archive.Manifest(ctx, o.name); {
		case err != nil:
		case m.Operation == o.number:
			return nil
		case m.Revision == settled.Revision:
			if o.archive.swap(ctx, next, settled.Revision) == nil {
				return nil
			}
		case m.Operation == settled.Operation:
			return bucket.ErrConflict
		}
	}
	o.inDoubt = true
	return first
}
