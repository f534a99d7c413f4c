package rescue

import (
	"context"
	"time"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/node"
	"github.com/coveydb/covey/internal/router"
)

const (
	firstPause = 100 * time.Millisecond
	// patience is how long a node at NODE_MAX_CALLS or NODE_MAX_RESIDENT has to make room.
	patience = 5 * time.Second
	// recently is how long a loss is named again, since the run that accepted it may have been cut short.
	recently = 24 * time.Hour
)

// rescuer is what the objects of one rescue have in common.
type rescuer struct {
	Cluster
	acceptDamage bool
	lanes        lanes
}

// outcome is what became of one object.
type outcome struct {
	takenOver bool
	loss      *client.Loss
	// earlier is a recent loss that the object had before this rescue.
	earlier *client.Loss
}

// rescue gives one object an owner, if it needs one.
func (r *rescuer) rescue(ctx context.Context, name string) (outcome, error) {
	before, err := r.look(ctx, name)
	if err != nil || !orphaned(before) {
		return compare(before, before), err
	}
	claimant, canVote := plan(name, before.Manifest.Set, r.Nodes())
	leave, err := r.lanes.enter(ctx, claimant)
	if err != nil {
		return outcome{}, err
	}
	defer leave()
	// An owner that gave no answer may have been slow, or have just sealed the object.
	after, err := r.look(ctx, name)
	if err != nil || !orphaned(after) {
		return compare(before, after), err
	}

	how := router.Recovery{AcceptDamage: r.acceptDamage, Claimant: claimant, NeedsVote: canVote}
	failure := r.order(ctx, name, how)
	if failure != nil && how.NeedsVote && ctx.Err() == nil {
		how.NeedsVote = false
		failure = r.order(ctx, name, how)
	}
	// Even an order that failed may have taken effect.
	after, err = r.look(ctx, name)
	switch result := compare(before, after); {
	case err != nil && failure == nil:
		return result, call.Fail(call.CodeOutcomeUnknown, "it is open, but whether a loss was accepted could not be read; inspect it: %s", call.AsFailure(err).GetMessage())
	case failure == nil || err == nil && !orphaned(after):
		return result, nil
	case result.loss != nil:
		cause := call.AsFailure(failure)
		return result, call.Fail(cause.GetCode(), "a loss was accepted, but it is not open; inspect it: %s", cause.GetMessage())
	}
	return outcome{}, failure
}

// look neither wakes nor flushes. An object that has been deleted has no manifest.
func (r *rescuer) look(ctx context.Context, name string) (node.ObjectStatus, error) {
	status, err := r.Inspect(ctx, name)
	switch {
	case err == nil || call.HasCode(err, call.CodeNotFound):
		return status, nil
	case archive.Unreadable(err):
		return status, call.Fail(call.CodeDamaged, "%v", err)
	}
	return status, call.Fail(call.CodeUnavailable, "its manifest could not be read: %v", err)
}

// orphaned trusts only an owner's own answer, since a dead node keeps its leases for a while.
func orphaned(s node.ObjectStatus) bool {
	return s.Manifest != nil && !s.Manifest.Settled() && s.Progress == nil
}

func compare(before, after node.ObjectStatus) outcome {
	if after.Manifest == nil {
		return outcome{}
	}
	result := outcome{takenOver: after.Manifest.Epoch > before.Manifest.Epoch, loss: LossSince(before.Manifest, after.Manifest)}
	if earlier := LastLoss(before.Manifest); earlier != nil && time.Since(earlier.Time) < recently {
		result.earlier = earlier
	}
	return result
}

// order tries again after a prompt refusal. One that took a whole gate has had its tries.
func (r *rescuer) order(ctx context.Context, name string, how router.Recovery) error {
	for began, pause := time.Now(), firstPause; ; pause *= 2 {
		err := r.Recover(ctx, name, how)
		if !call.HasCode(err, call.CodeUnavailable) || time.Since(began)+pause > patience {
			return err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
