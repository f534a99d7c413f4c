package hrana

import (
	"bytes"
	"encoding/base64"
	"errors"
	"io"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/go-faster/jx"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/tenant/cpu"
)

// jsonReader reads one JSON body straight into a call's messages.
type jsonReader struct {
	d jx.Decoder
	// text holds every string that is kept, so that they cost one allocation.
	text []byte
	// badField is the innermost field that could not be read.
	badField string
}

// readJSON calls field for each member of the object in body that is not null.
func (r *jsonReader) readJSON(body []byte, field func(key []byte) error) error {
	r.d.ResetBytes(body)
	r.text = cpu.Buffer(len(body))
	err := r.object(field)
	if err == nil {
		if !errors.Is(r.d.Skip(), io.EOF) {
			return badRequest("the request is not valid JSON: something follows its closing brace")
		}
		return nil
	}
	if failure, ok := errors.AsType[*call.Failure](err); ok {
		return failure
	}
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	if r.badField != "" {
		return badRequest("the request's JSON is not valid in field %.40q: %v", r.badField, err)
	}
	return badRequest("the request is not a valid JSON object: %v", err)
}

// object treats a null member as absent, as the Rust client expects.
func (r *jsonReader) object(field func(key []byte) error) error {
	return r.d.ObjBytes(func(d *jx.Decoder, key []byte) error {
		if d.Next() == jx.Null {
			return d.Null()
		}
		err := field(key)
		if err != nil && r.badField == "" {
			r.badField = string(key)
		}
		return err
	})
}

func readList[T any](r *jsonReader, element func() (T, error)) (list []T, err error) {
	err = r.d.Arr(func(*jx.Decoder) error {
		e, err := element()
		list = append(list, e)
		return err
	})
	return list, err
}

// keptString reads a string into memory that outlives the body.
func (r *jsonReader) keptString() ([]byte, error) {
	s, err := r.d.StrBytes()
	start := len(r.text)
	r.text = append(r.text, s...)
	return slices.Clip(r.text[start:]), err
}

// blob reads base64, padded or not.
func (r *jsonReader) blob() ([]byte, error) {
	s, err := r.d.StrBytes()
	if err != nil {
		return nil, err
	}
	start := len(r.text)
	if r.text, err = base64.RawStdEncoding.AppendDecode(r.text, bytes.TrimRight(s, "=")); err != nil {
		return nil, badRequest("a blob is not base64: %v", err)
	}
	return slices.Clip(r.text[start:]), nil
}

// number returns the digits of a number, to be parsed without a detour through float64.
func (r *jsonReader) number() ([]byte, error) {
	if r.d.Next() != jx.Number {
		return nil, errors.New("a number is expected")
	}
	digits, err := r.d.Raw()
	return bytes.TrimSpace(digits), err
}

func parseInteger(digits []byte) (*call.Value, error) {
	n, err := strconv.ParseInt(string(digits), 10, 64)
	if err != nil {
		return nil, badRequest("%.40q is not a 64-bit integer", digits)
	}
	return &call.Value{Type: call.Value_TYPE_INTEGER, Integer: n}, nil
}

// parseReal takes a number out of range, such as 1e999, as an infinity.
func parseReal(digits []byte) (*call.Value, error) {
	f, err := strconv.ParseFloat(string(digits), 64)
	if err != nil && !errors.Is(err, strconv.ErrRange) {
		return nil, badRequest("%.40q is not a number", digits)
	}
	return &call.Value{Type: call.Value_TYPE_REAL, Real: f}, nil
}

func namedArg(name string, value *call.Value) (*call.NamedArg, error) {
	if name == "" || !utf8.ValidString(name) || value == nil {
		return nil, badRequest("a named argument needs a name in UTF-8, and a value")
	}
	return &call.NamedArg{Name: name, Value: value}, nil
}
