package hrana

import "github.com/coveydb/covey/internal/call"

// This file lends the values of the plain route to the admin routes that run SQL.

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
