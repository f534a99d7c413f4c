// Package govalue turns Go's values into SQLite's and back, alike for the driver and for methods.
package govalue

import (
	"database/sql"
	"database/sql/driver"
	"fmt"
	"strings"
	"time"

	"github.com/coveydb/covey/internal/call"
)

// Statement takes any argument that database/sql does, or a sql.NamedArg.
func Statement(text string, args []any) (*call.Statement, error) {
	s := &call.Statement{Sql: []byte(text), Args: make([]*call.Value, 0, len(args))}
	values := make([]call.Value, len(args))
	for i, arg := range args {
		value := &values[i]
		if named, ok := arg.(sql.NamedArg); ok {
			arg = named.Value
			s.NamedArgs = append(s.NamedArgs, &call.NamedArg{Name: named.Name, Value: value})
		} else {
			s.Args = append(s.Args, value)
		}
		if err := encode(value, arg); err != nil {
			return nil, call.Fail(call.CodeArgsInvalid, "argument %d: %v", i+1, err)
		}
	}
	return s, nil
}

// Args turns a driver's arguments into those of Statement.
func Args(args []driver.NamedValue) []any {
	native := make([]any, len(args))
	for i, arg := range args {
		if native[i] = arg.Value; arg.Name != "" {
			native[i] = sql.Named(arg.Name, arg.Value)
		}
	}
	return native
}

// timeLayout, in UTC, sorts as text in the order of time, also against SQLite's
// CURRENT_TIMESTAMP.
const timeLayout = "2006-01-02 15:04:05.999999999"

func encode(into *call.Value, arg any) error {
	converted, err := driver.DefaultParameterConverter.ConvertValue(arg)
	if err != nil {
		return err
	}
	switch v := converted.(type) {
	case nil:
	case int64:
		into.Type, into.Integer = call.Value_TYPE_INTEGER, v
	case bool:
		if into.Type = call.Value_TYPE_INTEGER; v {
			into.Integer = 1
		}
	case float64:
		into.Type, into.Real = call.Value_TYPE_REAL, v
	case string:
		into.Type, into.Bytes = call.Value_TYPE_TEXT, []byte(v)
	case []byte:
		if v != nil {
			into.Type, into.Bytes = call.Value_TYPE_BLOB, v
		}
	case time.Time:
		into.Type, into.Bytes = call.Value_TYPE_TEXT, v.UTC().AppendFormat(nil, timeLayout)
	default:
		return fmt.Errorf("unsupported type %T", arg)
	}
	return nil
}

// Decode returns nil, an int64, a float64, a string or a []byte.
func Decode(value *call.Value) any {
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

// DecodeTime is Decode, except that text that spells a time becomes one.
func DecodeTime(value *call.Value) any {
	decoded := Decode(value)
	if text, ok := decoded.(string); ok {
		for _, layout := range timeLayouts {
			if t, err := time.Parse(layout, text); err == nil {
				return t
			}
		}
	}
	return decoded
}

// TypeName is a declared type in upper case, and with no size.
func TypeName(declared string) string {
	name, _, _ := strings.Cut(declared, "(")
	return strings.ToUpper(strings.TrimSpace(name))
}

// IsTime reports whether a column with this TypeName holds times.
func IsTime(typeName string) bool {
	return typeName == "DATE" || typeName == "DATETIME" || typeName == "TIMESTAMP"
}

// DecodeAs decodes the value of a column with this TypeName.
func DecodeAs(typeName string, value *call.Value) any {
	if IsTime(typeName) {
		return DecodeTime(value)
	}
	return Decode(value)
}

// Result is a sql.Result.
type Result struct{ *call.Rows }

func (r Result) LastInsertId() (int64, error) { return r.GetLastInsertRowid(), nil }
func (r Result) RowsAffected() (int64, error) { return int64(r.GetAffected()), nil }
