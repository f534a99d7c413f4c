package method

import (
	"context"
	"errors"
	"time"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/sql/engine"
)

const (
	// The pause after a failure doubles from the first to the last.
	firstBackoff, lastBackoff = time.Second, time.Hour
	// A call that cannot be tried waits for a quarter of its delay so far, up to longestWait.
	longestWait = time.Minute
)

// Courier makes one object's calls, during one residency.
type Courier struct {
	Library *Library
	Object  string
	Epoch   protocol.Epoch
	// Self reaches that residency and no other. Cluster reaches any object.
	Self, Cluster call.Caller
	// Tries is how often a call may fail before it is set aside.
	Tries int
	// Tried is told of each try, and whether the call is now set aside.
	Tried func(c Call, err error, setAside bool)
}

// Take returns some calls that are due, but for those to busy targets. It waits for every transaction before it.
func (c *Courier) Take(ctx context.Context, busy []string) (Due, error) {
	return take.call(ctx, c.Self, c.Object, taking{int64(c.Epoch), busy})
}

// Make tries some taken calls, all to one target, in order. After an error they can be taken again.
func (c *Courier) Make(ctx context.Context, taken []Call) error {
	var outcomes []outcome
	var unreachable error
	for _, made := range taken {
		o, err := outcome{ID: made.ID, Attempt: made.Attempt, Failures: made.Failures}, unreachable
		if err == nil {
			o.Refused, err = c.try(ctx, made)
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		switch now := c.Library.Now(); {
		case err == nil:
		case Waits(err):
			o.Error, o.Due = errorText(err), now.Add(min(max(now.Sub(made.At)/4, firstBackoff), longestWait))
			if !call.HasCode(err, call.CodeNoMethod) {
				unreachable = err
			}
		default:
			if o.Error, o.Failures = errorText(err), made.Failures+1; o.Failures < c.Tries && !call.HasCode(err, codeRestored) {
				o.Due = now.Add(min(firstBackoff<<min(made.Failures, 20), lastBackoff))
			}
		}
		if c.Tried(made, err, err != nil && o.Due.IsZero()); err != nil || made.Target != c.Object {
			outcomes = append(outcomes, o)
		}
	}
	if outcomes == nil {
		return nil
	}
	_, err := settle.call(ctx, c.Self, c.Object, outcomes)
	return err
}

// try reports whether the target has recorded the failure.
func (c *Courier) try(ctx context.Context, made Call) (refused bool, _ error) {
	if made.Target == c.Object {
		_, err := runLocal.call(ctx, c.Self, c.Object, made.ID)
		return false, err
	}
	d := delivery{Sender: c.Object, Attempt: made.Attempt, Floor: made.Floor, Method: made.Method, Argument: made.Argument}
	recorded, err := deliver.call(ctx, c.Cluster, made.Target, d)
	// A missing method may be missing for long, and an attempt with no outcome keeps the target from forgetting later ones.
	if err != nil && (!Waits(err) || call.HasCode(err, call.CodeNoMethod)) {
		// Until the target has this, a late copy of the attempt could yet succeed.
		d.Refusal, d.Argument = errorText(err), nil
		var unrecorded error
		if recorded, unrecorded = deliver.call(ctx, c.Cluster, made.Target, d); unrecorded != nil {
			return false, err
		}
	} else if err != nil {
		return false, err
	}
	if recorded == "" {
		return false, nil
	}
	return true, failureOf(recorded)
}

// Waits reports whether an error is no fault of the call, and so does not count against it.
func Waits(err error) bool {
	f, worded := errors.AsType[*call.Failure](err)
	switch f.GetCode() {
	case call.CodeUnavailable, call.CodeOutcomeUnknown, call.CodeRateLimited, call.CodeBlocked, call.CodeNoMethod, call.CodeStreamExpired:
		return true
	}
	return !worded || engine.IsRerouted(err)
}

// NextDue is when an object's first call is due, or zero if it has none but those that are set aside.
func NextDue(ctx context.Context, content call.Caller, object string) (time.Time, error) {
	return next.call(ctx, content, object, struct{}{})
}
