// Package visit does a piece of work on each of many objects. The node that leads a
// [Tour] hands each object to the node that ranks first for it, or to its owner, at a
// bounded rate, and tries again when a node dies. So all work must be safe to repeat.
package visit

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/clock"
	"github.com/coveydb/covey/internal/format"
	"github.com/coveydb/covey/internal/node"
	"github.com/coveydb/covey/internal/object"
	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/sql/engine"
)

const (
	// The pause between tries at one object grows from the first to the last.
	firstPause, lastPause = 5 * time.Millisecond, 500 * time.Millisecond
	// watchInterval is how often a slow visit checks on the node that has it.
	watchInterval = 250 * time.Millisecond
	// busyTime is how long after a user's call the cluster counts as busy.
	busyTime = 2 * time.Second
)

// Visitor is one node's part in all tours.
type Visitor struct {
	node *node.Node
	// busyUntil, and when this node last began a visit, are times of clock.Real.
	busyUntil, worked atomic.Int64
}

// New returns the Visitor of a node.
func New(n *node.Node) *Visitor { return &Visitor{node: n} }

// Names lists the objects under a prefix, in order.
func (v *Visitor) Names(ctx context.Context, prefix string) (all []string, err error) {
	if err := v.node.Objects().Level.Require(format.Packed, "work on many objects"); err != nil {
		return nil, err
	}
	for more, after := true, ""; more; after = all[len(all)-1] {
		var page []string
		if page, more, err = v.node.Archive().Names(bucket.For(ctx, bucket.Visiting), prefix, after, 0); err != nil {
			return nil, call.Fail(call.CodeUnavailable, "the objects could not be listed: %v", err)
		}
		if all = append(all, page...); len(page) == 0 {
			break
		}
	}
	return all, nil
}

// First is the node that ranks first for a key among those that take calls, or this one if none does.
func (v *Visitor) First(key string) protocol.NodeID {
	members := v.node.Objects().Members
	for _, id := range protocol.Rank(key, members.Live()) {
		if members.TakesCalls(id) {
			return id
		}
	}
	return v.node.ID()
}

// Working reports whether this node has visited an object lately.
func (v *Visitor) Working() bool {
	last := time.Duration(v.worked.Load())
	return last != 0 && clock.Real.Now()-last < busyTime
}

func (v *Visitor) busy() bool {
	return int64(clock.Real.Now()) < v.busyUntil.Load() || v.node.CalledWithin(busyTime)
}

// Job is one kind of work, which takes a Q and gives an A. Both travel as JSON.
type Job[Q, A any] struct {
	visitor *Visitor
	topic   string
	// patience is how long an object may stay unavailable.
	patience time.Duration
	writes   bool
}

// Writing is the same job for work that writes. After a try that may have written, it passes on no refusal as one (F8).
func (j Job[Q, A]) Writing() Job[Q, A] {
	j.writes = true
	return j
}

type order[Q any] struct {
	Object   string `json:"object"`
	Question Q      `json:"question"`
}

type report[A any] struct {
	Answer A `json:"answer"`
	// Elsewhere is the node that owns the object, if the work must be done there.
	Elsewhere protocol.NodeID `json:"elsewhere,omitempty"`
	// Busy is set if users have called the node lately.
	Busy bool `json:"busy,omitempty"`
}

// elsewhere is the error of work that belongs on another node.
type elsewhere protocol.NodeID

func (elsewhere) Error() string { return "its owner keeps changing" }

// NewJob has this node do some work whenever a tour asks. Every node must have the same jobs.
func NewJob[Q, A any](v *Visitor, topic string, patience time.Duration, work func(ctx context.Context, object string, question Q) (A, error)) Job[Q, A] {
	v.node.Answer(topic, node.Answering(func(ctx context.Context, o order[Q]) (r report[A], err error) {
		if !call.IsObjectName(o.Object) {
			return r, call.Fail(call.CodeInvalidName, "%q is no object's name", o.Object)
		}
		v.worked.Store(int64(clock.Real.Now()))
		r.Answer, err = work(bucket.For(ctx, bucket.Visiting), o.Object, o.Question)
		r.Busy = v.node.CalledWithin(busyTime)
		if owner, moved := errors.AsType[elsewhere](err); moved {
			r.Elsewhere, err = protocol.NodeID(owner), nil
		}
		return r, worded(err)
	}))
	return Job[Q, A]{visitor: v, topic: topic, patience: patience}
}

// worded makes UNAVAILABLE of any error that is not meant for a user, such as the end of a residency.
func worded(err error) error {
	if _, is := errors.AsType[*call.Failure](err); is || err == nil {
		return err
	}
	if engine.IsRerouted(err) {
		return call.Fail(call.CodeUnavailable, "its owner has changed")
	}
	return call.Fail(call.CodeUnavailable, "%v", err)
}

// MayPass reports whether another try could fare better.
func MayPass(err error) bool {
	switch call.AsFailure(worded(err)).GetCode() {
	case call.CodeUnavailable, call.CodeOutcomeUnknown, call.CodeRateLimited, call.CodeStreamExpired:
		return true
	case call.CodeTransactionTimeout:
		// The work leaves no transaction idle, so its node was frozen.
		return strings.Contains(err.Error(), "LIMIT_TRANSACTION_IDLE_SECS")
	}
	return false
}

// isRefusal reports whether an error speaks only of the try that met it. An object that is not found has no write either way.
func isRefusal(err error) bool {
	return err != nil && !call.HasCode(err, call.CodeOutcomeUnknown) && !call.HasCode(err, call.CodeNotFound) && (MayPass(err) || call.AsFailure(err).SaysNotRun())
}

// Do has the work done on one object. Its error is ctx's, or a *call.Failure.
func (j Job[Q, A]) Do(ctx context.Context, object string, question Q) (answer A, err error) {
	var at protocol.NodeID
	var giveUp time.Time
	var doubt error
	for pause := firstPause; ; pause = min(2*pause, lastPause) {
		var r report[A]
		if err = j.ask(ctx, at, order[Q]{object, question}, &r); r.Busy {
			j.visitor.busyUntil.Store(int64(clock.Real.Now() + busyTime))
		}
		if j.writes && doubt == nil && call.HasCode(err, call.CodeOutcomeUnknown) {
			doubt = err
		}
		redirected := at == "" && r.Elsewhere != ""
		if at = r.Elsewhere; at != "" {
			err = worded(elsewhere(at))
		}
		if giveUp.IsZero() {
			giveUp = time.Now().Add(j.patience)
		}
		switch {
		case ctx.Err() != nil:
			return answer, ctx.Err()
		case err != nil && MayPass(err) && !time.Now().After(giveUp):
			if !redirected {
				clock.Sleep(ctx, clock.Real, pause)
			}
		case doubt != nil && isRefusal(err):
			return answer, call.Fail(call.CodeOutcomeUnknown, "%v; and at the last try: %v", doubt, err)
		default:
			return r.Answer, err
		}
	}
}

// ask goes to a node, or with none to the one that ranks first. It does not wait for one that has gone silent.
func (j Job[Q, A]) ask(ctx context.Context, at protocol.NodeID, o order[Q], r *report[A]) error {
	n := j.visitor.node
	members := n.Objects().Members
	if at == "" {
		at = j.visitor.First(o.Object)
	}
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	watcher := time.AfterFunc(watchInterval, func() {
		for !members.Suspects(at) && clock.Sleep(ctx, clock.Real, watchInterval) {
		}
		giveUp(fmt.Errorf("node %s does not answer", members.Name(at)))
	})
	defer watcher.Stop()
	err := n.Ask(ctx, at, j.topic, o, r)
	lost := object.Unanswered(err)
	if err != nil && ctx.Err() != nil {
		lost, err = true, context.Cause(ctx)
	}
	if lost && j.writes {
		return call.Fail(call.CodeOutcomeUnknown, "the change may or may not have been made: %v", err)
	}
	return worded(err)
}
