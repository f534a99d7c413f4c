// Package follow reads an object's released commits, from any node, and waits for more. Nothing
// here wakes a sealed object, or keeps one awake.
//
// A [Trail] is one reader's place. It gets the WAL of the present epoch from the owner, and
// all else from the bucket. While there is no owner it waits for news of a swap of the
// manifest, which each node gives of its own. So nothing polls etcd or the bucket.
package follow

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/background"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/clock"
	"github.com/coveydb/covey/internal/node"
	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/storage/wal"
)

const (
	// lookTime bounds a look, for which an ordinary call can stand in.
	lookTime = 2 * time.Second
	// longestWait bounds one question to another node that waits for something to happen.
	longestWait = 30 * time.Second
	// blindPause follows a look that has told nothing, as while etcd is down. Each is followed by a call.
	blindPause = 2 * time.Second
	// maxManifestReads spreads the looks of thousands of trails, when a node has left.
	maxManifestReads = 32
	manifestTimeout  = 10 * time.Second
)

// Follower is one node's part in following objects.
type Follower struct {
	node          *node.Node
	listener      listener
	manifestReads clock.Slots
	waits         singleflight.Group
}

// New returns the Follower of a node. Call it once.
func New(n *node.Node) *Follower {
	f := &Follower{node: n, listener: listener{node: n}, manifestReads: clock.NewSlots(maxManifestReads)}
	swaps := newSwapLog()
	n.Archive().WatchSwaps(swaps.add)
	n.Answer(swapsTopic, node.Answering(swaps.answer))
	n.Answer(ownerTopic, node.Answering(f.answer))
	return f
}

// Patience is how long a reader may be behind before it is told, so that it can go on at another node.
func (f *Follower) Patience() time.Duration { return f.node.Objects().Settings.AckGate }

// Failures is the node's, for those who follow on goroutines of their own.
func (f *Follower) Failures() *background.Failures { return f.node.Failures() }

// holder is empty if the object has no owner, or etcd does not say.
func (f *Follower) holder(ctx context.Context, object string) protocol.NodeID {
	if f.node.Objects().Residency(object) != nil {
		return f.node.ID()
	}
	ctx, cancel := context.WithTimeout(ctx, lookTime/2)
	defer cancel()
	lease, _ := f.node.Placement().Holder(ctx, object)
	return lease.Holder
}

func (f *Follower) manifest(ctx context.Context, object string) (*archive.Manifest, error) {
	if err := clock.Real.Wait(ctx, f.manifestReads); err != nil {
		return nil, err
	}
	defer f.manifestReads.Free()
	ctx, cancel := context.WithTimeout(bucket.For(ctx, bucket.Following), manifestTimeout)
	defer cancel()
	return f.node.Archive().Manifest(ctx, object)
}

// Look returns a mark that has every write acknowledged before the call (R3, Q4). It is zero if only a call could tell.
func (f *Follower) Look(ctx context.Context, object string) Mark {
	ctx, cancel := context.WithTimeout(ctx, lookTime)
	defer cancel()
	if owner := f.holder(ctx, object); owner != "" {
		if p, err := f.ask(ctx, owner, question{Object: object, Confirm: true}); err == nil {
			return p.Released
		}
	}
	if m, err := f.manifest(ctx, object); err == nil && m.Exists() && m.Sealed {
		return MarkOf(m.Position())
	}
	return Mark{}
}

// Present is Look for a caller that needs a mark. Where a look cannot tell, it has the owner ship its writes.
func (f *Follower) Present(ctx context.Context, object string) (Mark, error) {
	if mark := f.Look(ctx, object); mark != (Mark{}) {
		return mark, nil
	}
	m, err := f.node.Flush(bucket.For(ctx, bucket.Following), object)
	switch _, worded := errors.AsType[*call.Failure](err); {
	case worded:
		return Mark{}, err
	case err != nil:
		return Mark{}, call.Fail(call.CodeUnavailable, "the changes of %s cannot be read for now: %v", object, err)
	case !m.Exists():
		return Mark{}, call.NoObject(object)
	}
	return MarkOf(m.Position()), nil
}

var errMovedOn = errors.New("the object has changed")

// Wait returns once the object may have moved on from a mark, or ctx has ended. Only a Look can tell whether it has.
func (f *Follower) Wait(ctx context.Context, object string, past Mark) {
	select {
	case <-ctx.Done():
	case <-f.waits.DoChan(fmt.Sprint(object, " ", past), func() (any, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), longestWait)
		defer cancel()
		var err error
		if past != (Mark{}) {
			trail := f.Trail(object, past, Visitor{
				Note:   func(Mark, time.Time, Note) error { return errMovedOn },
				Frame:  func(wal.Frame) error { return errMovedOn },
				Commit: func(Mark, time.Time) error { return errMovedOn },
				Reset:  func(Reset) error { return errMovedOn },
			})
			err = f.Failures().Contain("wait for a commit", object, func() error { return trail.Follow(ctx) })
		}
		if !errors.Is(err, errMovedOn) && !call.HasCode(err, call.CodeNotFound) {
			clock.Sleep(ctx, clock.Real, blindPause)
		}
		return nil, nil
	}):
	}
}
