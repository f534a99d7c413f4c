// Package bulk deletes, restores or exports the objects of a prefix, a few at a time.
//
// It keeps no record of an order. Each object shows by itself whether its turn has
// come, so an order that was cut short is resumed by giving it again, on any node.
package bulk

import (
	"context"
	"errors"
	"iter"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/background"
	"github.com/coveydb/covey/internal/call"
)

// parallelLooks is for a dry run, which only reads a few small keys of each object.
const parallelLooks = 16

// Order selects objects.
type Order struct {
	// DryRun reports what would be done, and does nothing.
	DryRun bool
	prefix string
	names  []string
}

// NewOrder selects every object of a prefix or, unless names is nil, exactly those.
func NewOrder(prefix string, names []string, dryRun bool) (Order, error) {
	prefix, err := call.NamePrefix(prefix)
	if err != nil {
		return Order{}, err
	}
	names = slices.Clone(names)
	for i := range names {
		if names[i], err = call.ObjectName(names[i]); err != nil {
			return Order{}, err
		}
		if !strings.HasPrefix(names[i], prefix) {
			return Order{}, call.Fail(call.CodeBadRequest, "%q is among the names, but does not begin with %q", names[i], prefix)
		}
	}
	slices.Sort(names)
	return Order{dryRun, prefix, slices.Compact(names)}, nil
}

// Named reports whether the order names its objects. Then each of them has an outcome.
func (o Order) Named() bool { return o.names != nil }

// Task is what an order does with each object.
type Task struct {
	// Check refuses an object, in a dry run too.
	Check func(ctx context.Context, name string) error

	parallel int
	// withDeleted has the listing take in the names of deleted objects.
	withDeleted bool
	// examine is spared for an object that a listing of those in use has just shown.
	examine func(ctx context.Context, name string) (finding, error)
	do      func(ctx context.Context, name string) (client.Outcome, error)
}

// finding says what is to be done with a name.
type finding int

const (
	wanted finding = iota
	// absent: it has no object, and the order gives it none. That is worth a word only if it was named.
	absent
	// newer: its object was not there at the order's time.
	newer
	restored
	// reused: a new object has taken the name of a deleted one.
	reused
)

func (f finding) skipped() client.Outcome {
	switch f {
	case restored:
		return skipped(client.ReasonRestored)
	case reused:
		return skipped(client.ReasonReused)
	default:
		return skipped(client.ReasonAbsent)
	}
}

// Totals counts outcomes by their state.
type Totals struct {
	Planned int `json:"planned"`
	Done    int `json:"done"`
	Skipped int `json:"skipped"`
	Failed  int `json:"failed"`
}

func (t *Totals) count(o client.Outcome) {
	switch o.State {
	case client.StatePlanned:
		t.Planned++
	case client.StateDone:
		t.Done++
	case client.StateSkipped:
		t.Skipped++
	default:
		t.Failed++
	}
}

// Run reports each object's outcome as it comes, one at a time. One that fails
// stops no other. An error means that some objects have not had their turn.
func (o Order) Run(ctx context.Context, a *archive.Archive, failures *background.Failures, task Task, report func(client.Outcome)) (totals Totals, err error) {
	var workers errgroup.Group
	if workers.SetLimit(task.parallel); o.DryRun {
		workers.SetLimit(parallelLooks)
	}
	var reporting sync.Mutex
	for name, unlisted := range o.each(ctx, a, task) {
		if unlisted != nil {
			err = call.Fail(call.CodeUnavailable, "the objects of %s could not all be listed: %v", o.prefix, unlisted)
		}
		if unlisted != nil || ctx.Err() != nil {
			break
		}
		workers.Go(func() error {
			outcome, matters := client.Outcome{}, true
			if err := failures.Contain("carry out an order", name, func() error { outcome, matters = o.attend(ctx, task, name); return nil }); err != nil {
				outcome = failed(name, err)
			}
			if matters {
				reporting.Lock()
				defer reporting.Unlock()
				totals.count(outcome)
				report(outcome)
			}
			return nil
		})
	}
	_ = workers.Wait() // Failures are outcomes.
	if ctx.Err() != nil {
		err = ctx.Err()
	}
	return totals, err
}

func (o Order) each(ctx context.Context, a *archive.Archive, task Task) iter.Seq2[string, error] {
	if !o.Named() {
		return a.EachName(ctx, o.prefix, task.withDeleted)
	}
	return func(yield func(string, error) bool) {
		for _, name := range o.names {
			if !yield(name, nil) {
				return
			}
		}
	}
}

func (o Order) attend(ctx context.Context, task Task, name string) (outcome client.Outcome, matters bool) {
	found, err := wanted, ctx.Err()
	if err == nil && (o.Named() || task.withDeleted) {
		found, err = task.examine(ctx, name)
	}
	if err == nil && found == wanted {
		err = task.Check(ctx, name)
	}
	switch {
	case err != nil:
	case found != wanted:
		outcome = found.skipped()
	case o.DryRun:
		outcome.State = client.StatePlanned
	default:
		outcome, err = task.do(ctx, name)
	}
	if err != nil {
		return failed(name, err), true
	}
	outcome.Name = name
	return outcome, found != absent || o.Named()
}

func failed(name string, err error) client.Outcome {
	failure := explain(err)
	return client.Outcome{Name: name, State: client.StateFailed, Code: failure.GetCode(), Message: failure.GetMessage()}
}

// explain words an error for the user.
func explain(err error) *call.Failure {
	if errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		return call.Fail(call.CodeOutcomeUnknown, "the order was cut short: %v", err)
	}
	return call.AsFailure(err)
}

func skipped(reason string) client.Outcome {
	return client.Outcome{State: client.StateSkipped, Reason: reason}
}
