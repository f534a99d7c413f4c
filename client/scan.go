package client

import (
	"bytes"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/coveydb/covey/internal/call"
)

var errNull = errors.New("the value is NULL: scan it into a sql.Null")

func decodeValue(value *call.Value) any {
	switch value.Type {
	case call.Value_TYPE_INTEGER:
		return value.Integer
	case call.Value_TYPE_REAL:
		return value.Real
	case call.Value_TYPE_TEXT:
		return string(value.Bytes)
	case call.Value_TYPE_BLOB:
		if value.Bytes == nil {
			return []byte{}
		}
		return value.Bytes
	}
	return nil
}

// timeLayouts are SQLite's. A fraction may follow the seconds of any.
var timeLayouts = []string{
	time.DateTime, time.RFC3339, "2006-01-02 15:04:05Z07:00", "2006-01-02T15:04:05",
	"2006-01-02 15:04", "2006-01-02T15:04", time.DateOnly,
}

// decodeTime is decodeValue, except that text that spells a time becomes one.
func decodeTime(value *call.Value) any {
	decoded := decodeValue(value)
	if text, ok := decoded.(string); ok {
		for _, layout := range timeLayouts {
			if t, err := time.Parse(layout, text); err == nil {
				return t
			}
		}
	}
	return decoded
}

func scanValue(dest any, value *call.Value) error {
	switch d := dest.(type) {
	case *any:
		*d = decodeValue(value)
		return nil
	case *string:
		return convert(d, decodeValue(value))
	case *[]byte:
		if value.Type == call.Value_TYPE_NULL || value.Type == call.Value_TYPE_BLOB {
			blob, _ := decodeValue(value).([]byte)
			*d = bytes.Clone(blob)
			return nil
		}
		return convert(d, decodeValue(value))
	case *bool:
		return convert(d, decodeValue(value))
	case *int:
		return convert(d, decodeValue(value))
	case *int32:
		return convert(d, decodeValue(value))
	case *int64:
		return convert(d, decodeValue(value))
	case *uint64:
		return convert(d, decodeValue(value))
	case *float64:
		return convert(d, decodeValue(value))
	case *time.Time:
		return convert(d, decodeTime(value))
	case *sql.NullTime:
		return d.Scan(decodeTime(value))
	case *sql.Null[time.Time]:
		return d.Scan(decodeTime(value))
	case sql.Scanner:
		return d.Scan(decodeValue(value))
	}
	return fmt.Errorf("cannot scan into a %T: use a sql.Null of that type", dest)
}

// convert borrows database/sql's conversions, which sql.Null exposes.
func convert[T any](dest *T, value any) error {
	if exact, ok := value.(T); ok {
		*dest = exact
		return nil
	}
	if value == nil {
		return errNull
	}
	var converted sql.Null[T]
	if err := converted.Scan(value); err != nil {
		return err
	}
	*dest = converted.V
	return nil
}
