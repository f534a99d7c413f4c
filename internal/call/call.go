// Package call defines a call to an object, its answer and its errors. The
// messages are generated from proto/covey/v1/call.proto.
package call

import "context"

// Caller runs calls on any object of a cluster.
type Caller interface {
	// Call runs a request. Errors in SQL are part of the response; an error
	// here is a *Failure of the call as a whole, or the context's. The request
	// must not change afterwards either, since it may still be on its way to another node.
	//
	// With a nil emit, the results are collected in the response. Otherwise the
	// request is a cursor: it has one op, a batch, whose results go to emit as
	// they are produced, in bounded memory. An error from emit ends the call.
	Call(ctx context.Context, request *Request, emit Emit) (*Response, error)
}

// Emit receives a cursor's entries in order, and may keep them.
type Emit func(*Entry) error
