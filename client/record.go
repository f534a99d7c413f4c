package client

import (
	"encoding/json"

	"github.com/coveydb/covey/internal/sql/govalue"
)

// Record is a row by column name. A value is nil, an int64, a float64, a string or a []byte. Its JSON is that of the HTTP routes.
type Record map[string]any

// MarshalJSON implements [json.Marshaler].
func (r Record) MarshalJSON() ([]byte, error) {
	if r == nil {
		return json.Marshal(nil)
	}
	plain := make(map[string]plainValue, len(r))
	for name, value := range r {
		s, err := govalue.Statement("", []any{value})
		if err != nil {
			return nil, publicError(err)
		}
		plain[name] = plainValue{s.GetArgs()[0]}
	}
	return json.Marshal(plain)
}

// UnmarshalJSON implements [json.Unmarshaler].
func (r *Record) UnmarshalJSON(text []byte) error {
	var plain map[string]plainValue
	if err := json.Unmarshal(text, &plain); err != nil || plain == nil {
		*r = nil
		return err
	}
	*r = make(Record, len(plain))
	for name, value := range plain {
		(*r)[name] = govalue.Decode(value.get())
	}
	return nil
}
