// Package follow tells when an object changes. Nothing here wakes the object, or keeps it awake.
package follow

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/clock"
	"github.com/coveydb/covey/internal/node"
	"github.com/coveydb/covey/internal/protocol"
)

const (
	topic = "follow"
	// lookTime bounds a look, for which an ordinary call can stand in.
	lookTime = 2 * time.Second
	// longestWait also bounds the delay of a change that has no owner: an amendment (Q5).
	longestWait = 30 * time.Second
	// pause follows a wait that has told nothing, as while an object changes hands.
	pause = 250 * time.Millisecond
	// blindPause follows a look that has told nothing, as while etcd is down. Each is followed by a call.
	blindPause = 2 * time.Second
)

// Mark names a released state of an object. Equal marks mean equal content, but the zero Mark names none.
type Mark struct {
	Epoch  protocol.Epoch `json:"epoch"`
	Length uint64         `json:"length"`
}

func markOf(p protocol.Position) Mark { return Mark{p.Epoch, p.Length} }

// Follower is one node's part in following objects.
type Follower struct {
	node  *node.Node
	waits singleflight.Group
}

type question struct {
	Object string `json:"object"`
	// Past, unless it is zero, has the owner wait until it has released more.
	Past Mark `json:"past,omitzero"`
}

// New returns the Follower of a node.
func New(n *node.Node) *Follower {
	f := &Follower{node: n}
	n.Answer(topic, node.Answering(f.answer))
	return f
}

func (f *Follower) answer(ctx context.Context, q question) (Mark, error) {
	r := f.node.Objects().Residency(q.Object)
	if r == nil {
		return Mark{}, call.Fail(call.CodeUnavailable, "this node does not own %s", q.Object)
	}
	if q.Past.Epoch == r.Epoch() {
		ctx, cancel := context.WithTimeout(ctx, longestWait)
		defer cancel()
		if r.AwaitRelease(ctx, q.Past.Length); r.Ended() {
			return Mark{}, call.Fail(call.CodeUnavailable, "this node no longer owns %s", q.Object)
		}
		return Mark{}, nil
	}
	watermark, err := r.Watermark(ctx)
	return markOf(watermark), err
}

// owner is empty if the object has none.
func (f *Follower) owner(ctx context.Context, object string) (protocol.NodeID, error) {
	if f.node.Objects().Residency(object) != nil {
		return f.node.ID(), nil
	}
	lease, err := f.node.Placement().Holder(ctx, object)
	return lease.Holder, err
}

// Look returns a mark that has every write acknowledged before the call (R3, Q4). It is zero if only a call could tell.
func (f *Follower) Look(ctx context.Context, object string) (mark Mark) {
	ctx, cancel := context.WithTimeout(ctx, lookTime)
	defer cancel()
	if owner, _ := f.owner(ctx, object); owner != "" && f.node.Ask(ctx, owner, topic, question{Object: object}, &mark) == nil {
		return mark
	}
	if m, err := f.node.Archive().Manifest(ctx, object); err == nil && m.Exists() && m.Sealed {
		return markOf(m.Position())
	}
	return Mark{}
}

// Wait returns once the object may have moved on from a mark, or ctx has ended. Only a Look can tell whether it has.
func (f *Follower) Wait(ctx context.Context, object string, past Mark) {
	select {
	case <-ctx.Done():
	case <-f.waits.DoChan(fmt.Sprint(object, " ", past), func() (any, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), longestWait)
		defer cancel()
		if past == (Mark{}) {
			clock.Sleep(ctx, clock.Real, blindPause)
		} else if f.wait(ctx, question{object, past}) != nil {
			clock.Sleep(ctx, clock.Real, pause)
		}
		return nil, nil
	}):
	}
}

// wait listens to the owner, if there is one, and to the lease.
func (f *Follower) wait(ctx context.Context, q question) error {
	if f.node.Objects().Residency(q.Object) != nil {
		_, err := f.answer(ctx, q)
		return err
	}
	owner, changed, err := f.node.Placement().WatchLease(ctx, q.Object)
	if err != nil {
		return err
	}
	told := make(chan error, 1)
	if owner != "" {
		go func() { told <- f.node.Ask(ctx, owner, topic, q, nil) }()
	} else if f.Look(ctx, q.Object) != q.Past {
		return nil // It was woken, written and sealed again since the caller looked.
	}
	select {
	case err = <-told:
	case <-changed:
	case <-ctx.Done():
	}
	return err
}
