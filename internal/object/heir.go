package object

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/clock"
	"github.com/coveydb/covey/internal/cluster/peer/pb"
	"github.com/coveydb/covey/internal/protocol"
)

// This file is the side of the node that an object moves to (S6). All of it waits.

const (
	maxMoveTries = 5
	// moveRetryPause lets an owner that is ending its residency finish.
	moveRetryPause = 5 * firstMovePoll
)

// Take makes this node the owner, and returns the one that it took the object from, if any.
func (o *Object) Take(ctx context.Context, move Move) (from protocol.NodeID, err error) {
	move.Heir = o.Self
	if !o.BucketTakesWrites(ctx) {
		return "", o.noBucket()
	}
	for try := range maxMoveTries {
		if why := o.declines(); why != nil {
			return "", call.Fail(call.CodeUnavailable, "%s cannot take %s: %v", o.Settings.Name, o.name, why)
		}
		at := Location{Node: move.Owner}
		if move.Owner == "" {
			if at, err = o.Locate(ctx, Wants{Insist: true}); err != nil {
				return "", o.notMoved(err)
			}
		}
		if r := at.Residency; r != nil {
			if r.keepAwake() {
				return "", nil
			}
			if err := r.AwaitEnd(ctx); err != nil {
				return "", o.notMoved(err)
			}
			continue
		}
		if at.Node == "" {
			continue
		}
		if err = o.takeFrom(ctx, at.Node, move); err == nil {
			o.Metrics.Moves.Inc()
			return at.Node, nil
		}
		if !call.HasCode(err, call.CodeNotFound) || move.Owner != "" || !clock.Sleep(ctx, o.Clock, moveRetryPause<<(2*try)) {
			return "", o.notMoved(err)
		}
	}
	return "", call.Fail(call.CodeUnavailable, "%s was not moved: it keeps changing hands", o.name)
}

// keepAwake enters a handler, and counts a move as a call, unless the residency is ending already.
func (r *Residency) keepAwake() (awake bool) {
	r.o.called()
	r.o.handle(func() { awake = !r.sealing && !r.ended })
	return awake
}

func (o *Object) notMoved(err error) error {
	if _, worded := errors.AsType[*call.Failure](err); worded || err == nil {
		return err
	}
	return call.Fail(call.CodeUnavailable, "%s was not moved: %v", o.name, err)
}

// takeFrom fails as NOT_FOUND if owner is the owner no longer.
func (o *Object) takeFrom(ctx context.Context, owner protocol.NodeID, move Move) error {
	answer, err := o.Order(ctx, owner, move.As(pb.Control_KIND_PREPARE), o.name)
	if call.HasCode(err, call.CodeBadRequest) {
		return call.Fail(call.CodeBadRequest, "%s is owned by %s, whose release cannot hand it over: upgrade that node", o.name, o.Members.Name(owner))
	} else if err != nil {
		return err
	}
	heritage := heritage{from: owner}
	if err := json.Unmarshal(answer, &heritage.members); err != nil {
		return err
	}
	for {
		c, fresh := o.join(Wants{Insist: true}, func(c *claim) { c.heritage = heritage })
		switch err := o.Clock.Wait(ctx, c.ready); {
		case err != nil:
			return err
		case c.found.Residency != nil:
			return nil
		case !fresh:
			// That was a caller's search for the owner.
		case c.err != nil:
			return c.err
		case c.found.Declined != nil:
			return c.found.Declined
		default:
			return call.Fail(call.CodeNotFound, "%s has gone to %s meanwhile", o.name, o.Members.Name(c.found.Node))
		}
	}
}

// heritage is what a move lets a claim do: take the lease from one holder, and prefer some members.
type heritage struct {
	from    protocol.NodeID
	members []protocol.NodeID
}

// awaitHandOver has the last owner seal. If it does not, the takeover fences it, and holds a vote.
func (c *claim) awaitHandOver() {
	o := c.o
	ctx, cancel := o.Clock.WithTimeout(o.ctx, o.Settings.AckGate)
	defer cancel()
	// Calls wait behind this claim, so an owner that has frozen must not keep it for the whole gate.
	o.Clock.Go(func() {
		defer cancel()
		for !o.Members.Suspects(c.heritage.from) && clock.Sleep(ctx, o.Clock, lastMovePoll) {
		}
	})
	_, err := o.Order(ctx, c.heritage.from, &pb.Control{Kind: pb.Control_KIND_HAND_OVER}, o.name)
	o.Failures.Note("have the owner hand over", o.name, err)
}
