package engine

import (
	"context"
	"errors"
	"fmt"

	"github.com/coveydb/covey/internal/call"
)

// stopped stands for a statement's failure when the whole call has ended.
var stopped = call.Fail(call.CodeInternal, "the call has stopped")

// outcome is what a call, or a group, has come to so far, and the ticket that its answer waits for.
type outcome struct {
	response *call.Response
	// fatal ends the call. With answerable it reflects what the call saw, and waits for the ticket.
	fatal      error
	answerable bool
	// lostTemp is set once a failure has taken the stream's TEMP objects with it.
	lostTemp bool
	// The call has started once it has resumed a session, committed, or emitted an entry.
	resumed, committed, emitted bool

	// ticket covers everything that the call has seen, but for a head that is
	// unobserved (R1). A later ticket covers what an earlier one did.
	ticketIsHead bool
	ticket       Ticket
	// unobserved is the owner, if the call has seen its head since the last ticket.
	unobserved WritableHost
}

// started reports whether the request can no longer run anew elsewhere.
func (o *outcome) started() bool { return o.resumed || o.committed || o.emitted }

// abort ends the call with an error that says nothing of the database.
func (o *outcome) abort(err error) *call.Failure {
	if o.fatal == nil {
		o.fatal = err
	}
	return stopped
}

func (o *outcome) aborted() bool { return o.fatal != nil && !o.answerable }

// refuse ends the call with an error that may tell of the database.
func (o *outcome) refuse(err error) *call.Failure {
	if o.fatal == nil {
		o.fatal, o.answerable = err, true
	}
	return stopped
}

// cover takes a ticket that covers the head.
func (o *outcome) cover(ticket Ticket) { o.ticket, o.ticketIsHead, o.unobserved = ticket, true, nil }

// observe gets a ticket for the head that the call has seen, unless nothing of it will be shown.
func (o *outcome) observe() {
	if o.unobserved != nil && !o.aborted() {
		o.cover(o.unobserved.Observe())
	}
}

// adopt gives a member its group's ticket, or its failure.
func (o *outcome) adopt(shared *outcome) {
	o.cover(shared.ticket)
	if o.committed = shared.committed; shared.fatal != nil {
		o.fatal, o.answerable = shared.fatal, shared.answerable
	}
}

// settle waits until everything that the call has seen is released, and the ownership confirmed (R1, R3).
func (o *outcome) settle(ctx context.Context) error {
	o.observe()
	ticket := o.ticket
	if o.ticket, o.ticketIsHead = nil, false; ticket == nil {
		return nil
	}
	return ticket.Wait(ctx)
}

// verdict words the call's error, so that Rerouted and UNAVAILABLE say only that it left no trace.
func (o *outcome) verdict(err error) error {
	reason := err.Error()
	if IsRerouted(err) {
		reason = "this node cannot go on serving it"
	}
	switch {
	case call.HasCode(err, call.CodeOutcomeUnknown):
	case o.committed:
		unknown := call.Fail(call.CodeOutcomeUnknown, "the call may have taken effect, wholly or in part: %s", reason)
		if IsRerouted(err) || errors.As(err, new(*call.Failure)) {
			return unknown
		}
		return fmt.Errorf("%w (%w)", unknown, err)
	case !o.started():
	case IsRerouted(err), call.HasCode(err, call.CodeUnavailable):
		return streamLost(reason)
	}
	return err
}

func streamLost(reason string) *call.Failure {
	return call.Fail(call.CodeStreamExpired, "the stream has expired, and nothing of its open transaction was committed: %s", reason)
}
