package call

import (
	"math"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// maxDepth is above any nesting of conditions that a call may have.
const maxDepth = 200

// ErrTooDeep is how CheckShape refuses a message for its nesting.
var ErrTooDeep = Fail(CodeLimitExceeded, "the call is nested more than %d deep", maxDepth)

// CheckShape refuses an encoded message that is nested too deeply, or has more
// than maxParts messages in it. The generated decoders recurse without limit,
// which would end the process, and turn two bytes into a struct of a hundred.
func CheckShape(data []byte, message proto.Message, maxParts int) error {
	return (&shape{maxParts: maxParts}).check(data, message.ProtoReflect().Descriptor(), 0)
}

// CountParts counts the messages in an encoded one, as far as it is well formed.
func CountParts(data []byte, message proto.Message) int {
	s := shape{maxParts: math.MaxInt}
	_ = s.check(data, message.ProtoReflect().Descriptor(), 0) // decoding stops there too
	return s.parts
}

type shape struct{ parts, maxParts int }

func (s *shape) check(data []byte, message protoreflect.MessageDescriptor, depth int) error {
	if s.parts++; s.parts > s.maxParts {
		return Fail(CodeLimitExceeded, "the call has more than %d statements, arguments and conditions", s.maxParts)
	}
	if depth > maxDepth {
		return ErrTooDeep
	}
	for len(data) > 0 {
		number, kind, size := protowire.ConsumeField(data)
		if size < 0 {
			return Fail(CodeBadRequest, "the call is malformed: %v", protowire.ParseError(size))
		}
		field := message.Fields().ByNumber(number)
		if kind == protowire.BytesType && field != nil && field.Message() != nil {
			_, _, tagSize := protowire.ConsumeTag(data)
			inner, _ := protowire.ConsumeBytes(data[tagSize:])
			if err := s.check(inner, field.Message(), depth+1); err != nil {
				return err
			}
		}
		data = data[size:]
	}
	return nil
}
