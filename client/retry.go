package client

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/coveydb/covey/internal/api/mux/link"
	"github.com/coveydb/covey/internal/api/mux/wire"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/sql/receipt"
)

const (
	firstPause = 2 * time.Millisecond
	maxPause   = 250 * time.Millisecond
	// An object that is past its rate is asked less often, since each try adds to its load.
	firstLimitedPause = 32 * time.Millisecond
	maxLimitedPause   = time.Second
	// maxKeyAge is well inside the time for which a server remembers a key. An
	// older write that may have run is not sent again, or it could run twice.
	maxKeyAge = 5 * time.Minute
)

// backoff spaces out the tries at something.
type backoff struct {
	limit             time.Duration
	failures, limited int
	firstFailure      time.Time
}

// pause waits before the next try, and reports whether there should be one.
func (b *backoff) pause(ctx context.Context) bool {
	b.failures++
	return b.wait(ctx, min(firstPause<<min(b.failures-1, 16), maxPause))
}

// pauseAfter is pause for a call. A rate limit is no failure of the node, so the next try stays with it.
func (b *backoff) pauseAfter(ctx context.Context, err error) bool {
	if !call.HasCode(err, call.CodeRateLimited) {
		return b.pause(ctx)
	}
	b.limited++
	return b.wait(ctx, min(firstLimitedPause<<min(b.limited-1, 16), maxLimitedPause))
}

func (b *backoff) wait(ctx context.Context, longest time.Duration) bool {
	if b.firstFailure.IsZero() {
		b.firstFailure = time.Now()
	}
	if time.Since(b.firstFailure) > b.limit || ctx.Err() != nil {
		return false
	}
	select {
	case <-time.After(longest/2 + rand.N(longest/2)):
		return true
	case <-ctx.Done():
		return false
	}
}

// repeat says when a call that may have run can be sent again.
type repeat int

const (
	// repeatFreely is for a call that commits nothing, or nothing that matters twice.
	repeatFreely repeat = iota
	// repeatKeyed is for a call that commits.
	repeatKeyed
	// repeatNever is for a statement in an open transaction.
	repeatNever
)

// exchange is a call and its tries, up to its first reply.
type exchange struct {
	message wire.Call
	repeat  repeat
	// link is the one to try first, if any, and then the one that answered.
	link *link.Link
	// bound says that the link has the call's open transaction.
	bound bool

	call  *link.Call
	reply *wire.Reply
	// inDoubt is set once a try may have run.
	inDoubt bool
	// id is the write's since keyedAt, unless that is zero.
	id      receipt.ID
	keyedAt time.Time
}

// send tries a call until it is answered. An error is an *Error or the context's.
func (o *Object) send(ctx context.Context, x *exchange) error {
	if o.nameErr != nil {
		return o.nameErr
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	x.message.Request.Object = o.name
	defer o.dropKey(x)
	retries := backoff{limit: o.client.retryFor}
	for {
		again, err := o.try(ctx, x, retries.failures)
		if err == nil {
			return nil
		}
		if !again || !retries.pauseAfter(ctx, err) || x.repeat == repeatKeyed && x.inDoubt && time.Since(x.keyedAt) > maxKeyAge {
			return x.giveUp(ctx, err)
		}
	}
}

func (o *Object) try(ctx context.Context, x *exchange, failures int) (again bool, err error) {
	// The server rolls a transaction back when its connection ends, so only a
	// COMMIT that was sent has any business on another.
	stay := x.bound && !x.inDoubt
	if !stay && (failures > 0 || x.link == nil || !x.link.Ready()) {
		l, err := o.client.pick(ctx, o.client.route(o.hash)+failures)
		if err != nil {
			return call.HasCode(err, call.CodeUnavailable), err
		}
		x.link = l
	}
	// Only now, since a dial begins another session.
	if x.repeat == repeatKeyed && !x.inDoubt {
		o.dropKey(x)
		// The wall clock, because the monotonic one stops in a suspended machine.
		x.keyedAt = time.Now().Round(0)
		x.id = o.client.keys.begin(o.name, x.keyedAt)
		x.message.Request.IdempotencyKey = x.id.Key()
	}
	if x.call, err = x.link.Start(&x.message); err != nil {
		return !stay && errors.Is(err, link.ErrNotSent), err
	}
	x.reply, err = x.call.Next(ctx)
	if err == nil {
		if x.reply.Failure == nil {
			o.learn(x.link, x.reply)
			return false, nil
		}
		if err = x.reply.Failure; x.reply.Failure.Code != call.CodeOutcomeUnknown {
			return x.reply.Failure.Code == call.CodeUnavailable || x.reply.Failure.Code == call.CodeRateLimited, err
		}
	}
	x.inDoubt = true
	return x.repeat != repeatNever, err
}

func (o *Object) dropKey(x *exchange) {
	if !x.keyedAt.IsZero() {
		o.client.keys.end(o.name, x.id)
	}
}

func (o *Object) learn(via *link.Link, reply *wire.Reply) {
	if reply.Response != nil {
		o.client.learn(o.hash, via, reply.Response)
	}
}

// giveUp turns the last try's error into one whose code keeps its promise.
func (x *exchange) giveUp(ctx context.Context, last error) error {
	failure, answered := errors.AsType[*call.Failure](last)
	code := failure.GetCode()
	// A server looks a key up before it finds the stream gone, so these two say
	// that no try committed. No other error speaks for the earlier tries.
	settled := code == call.CodeStreamExpired || code == call.CodeTransactionTimeout
	switch {
	case x.repeat == repeatKeyed && x.inDoubt && !settled:
		return &Error{Code: CodeOutcomeUnknown, Message: "the write may have been made: " + last.Error(), cause: ctx.Err()}
	case code == call.CodeRateLimited:
		return &Error{Code: CodeRateLimited, Message: failure.GetMessage(), cause: ctx.Err()}
	case answered && code != call.CodeUnavailable && code != call.CodeOutcomeUnknown:
		return publicError(failure)
	case errors.Is(last, ctx.Err()):
		return last
	}
	return &Error{Code: CodeUnavailable, Message: last.Error(), cause: ctx.Err()}
}
