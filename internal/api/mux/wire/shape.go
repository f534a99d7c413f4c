package wire

import (
	"strings"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/coveydb/covey/internal/call"
)

const (
	maxParts = 1 << 20
	// harmlessBytes cannot hold enough nesting or parts to matter.
	harmlessBytes = 2 << 10
	// uncountedBytes cannot decode to much more than any call is charged.
	uncountedBytes = 512
)

// PartsBytes bounds what decoding a call allocates, beside a copy of its payload.
func PartsBytes(payload []byte) int64 {
	if len(payload) <= uncountedBytes {
		return 0
	}
	return int64(min(call.CountParts(payload, (*Call)(nil)), maxParts)) * call.PartBytes
}

// PeekObject returns the object's name from the start of a call's payload, where encoders put it. It is empty if that has none.
func PeekObject(start []byte) string {
	const firstField = 1<<3 | byte(protowire.BytesType)
	if len(start) == 0 || start[0] != firstField {
		return ""
	}
	_, n := protowire.ConsumeVarint(start[1:])
	if n < 0 || len(start) <= 1+n || start[1+n] != firstField {
		return ""
	}
	name, _ := protowire.ConsumeString(start[2+n:])
	return name
}

// ParseCall reads the payload of a call frame. An error is a *call.Failure. The call
// refers to the payload if that is large, as a Reader then gives it memory of its own.
func ParseCall(payload []byte, into *Call) error {
	if len(payload) > harmlessBytes {
		if err := call.CheckShape(payload, into, maxParts); err != nil {
			return err
		}
	}
	unmarshal := into.UnmarshalVT
	if len(payload) > bufferBytes {
		// Go cannot preempt a copy, and one of many megabytes into fresh memory would hold up the node.
		unmarshal = into.UnmarshalVTUnsafe
	}
	if err := unmarshal(payload); err != nil {
		return call.Fail(call.CodeBadRequest, "the call is malformed: %v", err)
	}
	if into.Request == nil {
		return call.Fail(call.CodeBadRequest, "the call has no request")
	}
	into.Request.Object = strings.Clone(into.Request.Object) // it outlives the call
	if into.Request.Stream != nil {
		return call.Fail(call.CodeBadRequest, "a stream's state travels only as a baton")
	}
	return nil
}
