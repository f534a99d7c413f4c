package client

import (
	"database/sql"
	"database/sql/driver"
	"fmt"
	"strings"
	"time"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/sql/sqltext"
)

// effect is what a statement may do, as far as its first words tell.
type effect int

const (
	writes effect = iota
	reads
	// vacuums cannot run in a transaction, so it can have no key, and needs none.
	vacuums
	begins
	saves
	releases
	rewinds
	commits
	rollsBack
)

func effectOf(text string) effect {
	switch sqltext.Verb(text) {
	case "SELECT", "VALUES", "EXPLAIN":
		return reads
	case "VACUUM":
		return vacuums
	case "BEGIN":
		return begins
	case "SAVEPOINT":
		return saves
	case "RELEASE":
		return releases
	case "COMMIT", "END":
		return commits
	case "ROLLBACK":
		for l := sqltext.NewLexer(text); l.Peek().Kind != sqltext.End; {
			if l.Next().Is("TO") {
				return rewinds
			}
		}
		return rollsBack
	}
	return writes
}

func (e effect) opens() bool     { return e == begins || e == saves }
func (e effect) mayCommit() bool { return e == commits || e == releases }

// isScript reports whether text has more than one statement.
func isScript(text string) bool {
	if !strings.Contains(text, ";") {
		return false
	}
	_, rest, _ := sqltext.Cut(text)
	second, _, _ := sqltext.Cut(rest)
	return second != ""
}

// statement is one statement with its arguments.
type statement struct {
	*call.Statement
	effect effect
}

func newStatement(text string, args []any) (statement, error) {
	if isScript(text) {
		return statement{}, &Error{Code: call.CodeManyStatements, Message: "the SQL has several statements, which only an Exec with no arguments can run"}
	}
	s := statement{&call.Statement{Sql: []byte(text), Args: make([]*call.Value, 0, len(args))}, effectOf(text)}
	values := make([]call.Value, len(args))
	for i, arg := range args {
		value := &values[i]
		if named, ok := arg.(sql.NamedArg); ok {
			arg = named.Value
			s.NamedArgs = append(s.NamedArgs, &call.NamedArg{Name: named.Name, Value: value})
		} else {
			s.Args = append(s.Args, value)
		}
		if err := encodeValue(value, arg); err != nil {
			return statement{}, &Error{Code: CodeArgsInvalid, Message: fmt.Sprintf("argument %d: %v", i+1, err)}
		}
	}
	return s, nil
}

// control returns one of the driver's own statements.
func control(text string) statement {
	return statement{&call.Statement{Sql: []byte(text)}, effectOf(text)}
}

// timeLayout, in UTC, sorts as text in the order of time, also against SQLite's
// CURRENT_TIMESTAMP.
const timeLayout = "2006-01-02 15:04:05.999999999"

func encodeValue(into *call.Value, arg any) error {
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
