package wire

import (
	"github.com/coveydb/covey/internal/call"
)

const (
	maxParts = 1 << 20
	// harmlessBytes cannot hold enough nesting or parts to matter.
	harmlessBytes = 2 << 10
)

// ParseCall reads the payload of a call frame. An error is a *call.Failure.
func ParseCall(payload []byte, into *Call) error {
	if len(payload) > harmlessBytes {
		if err := call.CheckShape(payload, into, maxParts); err != nil {
			return err
		}
	}
	if err := into.UnmarshalVT(payload); err != nil {
		return call.Fail(call.CodeBadRequest, "the call is malformed: %v", err)
	}
	if into.Request == nil {
		return call.Fail(call.CodeBadRequest, "the call has no request")
	}
	if into.Request.Stream != nil {
		return call.Fail(call.CodeBadRequest, "a stream's state travels only as a baton")
	}
	return nil
}
