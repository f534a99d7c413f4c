package hrana

import "github.com/coveydb/covey/internal/call"

// This file lends the values of the plain route to the other faces.

// PlainStatement returns a statement with arguments in plain JSON, which may be absent.
func PlainStatement(sql string, args []byte) (*call.Statement, error) {
	body := appendString([]byte(`{"sql":`), sql)
	if len(args) > 0 {
		body = append(append(body, `,"args":`...), args...)
	}
	return decodePlainStatement(append(body, '}'))
}

// AppendPlainRows appends a list of rows, each a list of so many values in plain JSON.
func AppendPlainRows(dst []byte, values []*call.Value, width int) []byte {
	return appendRows(dst, &call.Rows{Columns: make([]*call.Column, width), Values: values}, appendPlainValue)
}

// AppendPlainResult appends the plain route's whole answer.
func AppendPlainResult(dst []byte, rows *call.Rows) []byte { return appendPlainRows(dst, rows) }

// AppendPlainValue appends one value.
func AppendPlainValue(dst []byte, v *call.Value) []byte { return appendPlainValue(dst, v) }

// AppendString appends text as the plain route does.
func AppendString(dst []byte, text string) []byte { return appendString(dst, text) }
