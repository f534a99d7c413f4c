package hrana

import (
	"bytes"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"

	"github.com/coveydb/covey/internal/call"
)

// What decoding and encoding will allocate, worked out beforehand so that it can be charged first.

// framingBytes is more than JSON puts around any value, column or error.
const framingBytes = 64

func (jsonCodec) decodedBytes(body []byte, shape proto.Message) int64 {
	if shape == nil { // the plain route, whose arguments are no objects
		return int64(len(body)) + int64(min(bytes.Count(body, []byte(",")), maxPlainArgs))*call.ValueBytes
	}
	// In a string, as of a JSON document that is an argument, a backslash follows the brace.
	objects := bytes.Count(body, []byte("{")) - bytes.Count(body, []byte(`{\`))
	return int64(len(body)) + int64(objects)*call.PartBytes
}

func (protoCodec) decodedBytes(body []byte, shape proto.Message) int64 {
	// Each part is decoded, and then converted.
	return 2 * (int64(len(body)) + int64(call.CountParts(body, shape))*call.PartBytes)
}

func (jsonCodec) encodingCopies() int64 { return 1 }

// A protobuf answer is converted, and then marshalled.
func (protoCodec) encodingCopies() int64 { return 3 }

// contentBytes is a quick measure of how much there is to encode.
func (r reply) contentBytes() int {
	size := r.result.SizeVT()
	for _, e := range r.entries {
		size += (&call.Rows{Values: e.row}).SizeVT()
	}
	return size
}

// encodedBytes is at least the length of a reply in JSON, and so in protobuf.
func (r reply) encodedBytes() int64 {
	size := resultBytes(r.result)
	for _, e := range r.entries {
		size += e.encodedBytes()
	}
	return size
}

func (e entry) encodedBytes() int64 {
	return 2*framingBytes + rowsBytes(e.rows) + valuesBytes(e.row) + textBytes(e.failure.GetMessage())
}

func resultBytes(r *call.Result) int64 {
	size := 5*framingBytes + textBytes(r.GetFailure().GetMessage()) + rowsBytes(r.GetRows()) + columnsBytes(r.GetDescription().GetColumns())
	for _, name := range r.GetDescription().GetParameters() {
		size += framingBytes + textBytes(name)
	}
	for _, step := range r.GetSteps() {
		size += resultBytes(step)
	}
	return size
}

func rowsBytes(rows *call.Rows) int64 {
	return columnsBytes(rows.GetColumns()) + valuesBytes(rows.GetValues())
}

func columnsBytes(columns []*call.Column) (size int64) {
	for _, c := range columns {
		size += framingBytes + textBytes(c.GetName()) + textBytes(c.GetDeclaredType())
	}
	return size
}

func valuesBytes(values []*call.Value) int64 {
	size := framingBytes * int64(len(values))
	for _, v := range values {
		if v.GetType() == call.Value_TYPE_TEXT {
			size += textBytes(v.GetBytes())
		} else {
			size += int64(len(v.GetBytes())) * 4 / 3
		}
	}
	return size
}

// escapeBytes is what JSON adds to each byte: nothing, a backslash, or the rest of \u00XX.
var escapeBytes = func() (extra [256]uint8) {
	for c := range ' ' {
		extra[c] = 5
	}
	extra['\n'], extra['"'], extra['\\'] = 1, 1, 1
	return extra
}()

func textBytes[T string | []byte](s T) int64 {
	size, high := int64(len(s)), int64(0)
	for i := range len(s) {
		size += int64(escapeBytes[s[i]])
		high += int64(s[i] >> 7)
	}
	if high > 0 && !validUTF8(s) {
		size += 2 * high // U+FFFD has three bytes
	}
	return size
}

func validUTF8(s any) bool {
	if text, ok := s.(string); ok {
		return utf8.ValidString(text)
	}
	return utf8.Valid(s.([]byte))
}
