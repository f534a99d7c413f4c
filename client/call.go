package client

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/coveydb/covey/internal/call"
)

// Call runs a method that the nodes were built with, as one transaction. The argument and
// the result travel as JSON, and result may be nil. Like any write, it runs once through retries.
func (o *Object) Call(ctx context.Context, method string, argument, result any) error {
	encoded, err := json.Marshal(argument)
	if err != nil {
		return &Error{Code: CodeArgsInvalid, Message: "the argument has no JSON: " + err.Error()}
	}
	op := &call.Op{Kind: call.Op_KIND_METHOD, Invocation: &call.Invocation{Method: method, Argument: encoded}}
	x := exchange{repeat: repeatKeyed}
	x.message.Request = &call.Request{Ops: []*call.Op{op}, Close: true}
	if err := o.send(ctx, &x); err != nil {
		return err
	}
	answer := resultAt(x.reply.GetResponse().GetResults(), 0)
	switch {
	case answer.Failure != nil:
		return publicError(answer.Failure)
	case result == nil:
		return nil
	}
	if err := json.Unmarshal(answer.Returned, result); err != nil {
		return fmt.Errorf("%s has run, but its result does not fit: %w", method, err)
	}
	return nil
}
