package covey

import (
	"bytes"
	"encoding/json"
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/sql/method"
)

// Method is a function that takes an A and gives an R, both as JSON.
type Method[A, R any] struct {
	method.Defined
	name string
}

// NewMethod defines one, to be given to [Main]. A name has 1 to 64 letters, digits, '.', '_' and '-'.
//
// The transaction commits if run returns no error, and is rolled back after an error or a panic.
// run may be called again after a rollback, so it should change nothing outside the transaction.
func NewMethod[A, R any](name string, run func(tx *Tx, argument A) (R, error)) *Method[A, R] {
	m := &Method[A, R]{name: name}
	m.Defined = method.Define(method.Definition{
		Name:  name,
		Check: func(encoded []byte) error { _, err := m.decode(encoded, true); return err },
		Run: func(inner *method.Tx, encoded []byte, strict bool) ([]byte, error) {
			argument, err := m.decode(encoded, strict)
			if err != nil {
				return nil, err
			}
			tx := newTx(inner)
			defer tx.close()
			result, err := run(tx, argument)
			if err != nil {
				return nil, err
			}
			return encode("result", result)
		},
	})
	return m
}

// Name is the one that it is called by.
func (m *Method[A, R]) Name() string { return m.name }

// Schedule has the method called on an object, which may be the transaction's own, at or after a time.
// If the transaction commits the call takes effect exactly once, and otherwise never. The zero time means now.
func (m *Method[A, R]) Schedule(tx *Tx, object string, at time.Time, argument A) error {
	encoded, err := encode("argument", argument)
	if err != nil {
		return err
	}
	return tx.inner.Schedule(m.name, object, at, encoded)
}

// decode is lenient with a scheduled call, which another build may have made.
func (m *Method[A, R]) decode(encoded []byte, strict bool) (argument A, _ error) {
	if encoded = bytes.TrimSpace(bytes.TrimPrefix(encoded, []byte("\ufeff"))); len(encoded) == 0 {
		return argument, nil
	}
	// The decoder would replace what is not.
	if !utf8.Valid(encoded) {
		return argument, call.Fail(call.CodeArgsInvalid, "the argument of %s is not UTF-8", m.name)
	}
	decoder := json.NewDecoder(bytes.NewReader(encoded))
	if strict {
		decoder.DisallowUnknownFields()
	}
	if err := decoder.Decode(&argument); err != nil {
		return argument, call.Fail(call.CodeArgsInvalid, "the argument does not fit %s: %v", m.name, err)
	}
	if end := decoder.InputOffset(); end < int64(len(encoded)) {
		return argument, call.Fail(call.CodeArgsInvalid, "the argument of %s is one JSON value, and more follows it after byte %d", m.name, end)
	}
	return argument, nil
}

func encode(what string, value any) ([]byte, error) {
	encoded, err := json.Marshal(value)
	if err != nil {
		return nil, fmt.Errorf("the %s has no JSON: %w", what, err)
	}
	return encoded, nil
}
