package wire

import (
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/coveydb/covey/internal/call"
)

// The generated decoder recurses without limit, which would overflow the stack
// and end the process, and it turns two bytes into a struct of a hundred.
const (
	maxDepth = 100
	maxParts = 1 << 20
	// harmlessBytes cannot hold enough nesting or parts to matter.
	harmlessBytes = 2 << 10
)

// ParseCall reads the payload of a call frame. An error is a *call.Failure.
func ParseCall(payload []byte, into *Call) error {
	if len(payload) > harmlessBytes {
		parts := 0
		if err := checkShape(payload, into.ProtoReflect().Descriptor(), 0, &parts); err != nil {
			return err
		}
	}
	if err := into.UnmarshalVT(payload); err != nil {
		return malformed(err)
	}
	if into.Request == nil {
		return call.Fail(call.CodeBadRequest, "the call has no request")
	}
	if into.Request.Stream != nil {
		return call.Fail(call.CodeBadRequest, "a stream's state travels only as a baton")
	}
	return nil
}

func checkShape(data []byte, message protoreflect.MessageDescriptor, depth int, parts *int) error {
	if *parts++; *parts > maxParts {
		return call.Fail(call.CodeLimitExceeded, "the call has more than %d statements, arguments and conditions", maxParts)
	}
	if depth > maxDepth {
		return call.Fail(call.CodeLimitExceeded, "the call is nested more than %d deep", maxDepth)
	}
	for len(data) > 0 {
		number, kind, size := protowire.ConsumeField(data)
		if size < 0 {
			return malformed(protowire.ParseError(size))
		}
		field := message.Fields().ByNumber(number)
		if kind == protowire.BytesType && field != nil && field.Message() != nil {
			_, _, tagSize := protowire.ConsumeTag(data)
			inner, _ := protowire.ConsumeBytes(data[tagSize:])
			if err := checkShape(inner, field.Message(), depth+1, parts); err != nil {
				return err
			}
		}
		data = data[size:]
	}
	return nil
}

func malformed(err error) error {
	return call.Fail(call.CodeBadRequest, "the call is malformed: %v", err)
}
