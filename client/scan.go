package client

import (
	"bytes"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/sql/govalue"
)

var errNull = errors.New("the value is NULL: scan it into a sql.Null")

func scanValue(dest any, value *call.Value) error {
	switch d := dest.(type) {
	case *any:
		*d = govalue.Decode(value)
		return nil
	case *string:
		return convert(d, govalue.Decode(value))
	case *[]byte:
		if value.Type == call.Value_TYPE_NULL || value.Type == call.Value_TYPE_BLOB {
			blob, _ := govalue.Decode(value).([]byte)
			*d = bytes.Clone(blob)
			return nil
		}
		return convert(d, govalue.Decode(value))
	case *bool:
		return convert(d, govalue.Decode(value))
	case *int:
		return convert(d, govalue.Decode(value))
	case *int32:
		return convert(d, govalue.Decode(value))
	case *int64:
		return convert(d, govalue.Decode(value))
	case *uint64:
		return convert(d, govalue.Decode(value))
	case *float64:
		return convert(d, govalue.Decode(value))
	case *time.Time:
		return convert(d, govalue.DecodeTime(value))
	case *sql.NullTime:
		return d.Scan(govalue.DecodeTime(value))
	case *sql.Null[time.Time]:
		return d.Scan(govalue.DecodeTime(value))
	case sql.Scanner:
		return d.Scan(govalue.Decode(value))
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
