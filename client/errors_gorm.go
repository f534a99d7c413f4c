package client

import (
	"encoding/json"
	"errors"
)

// GORM's SQLite dialector knows no driver's error type. It marshals an error to
// JSON and looks up ExtendedCode, but gives up unless Code is a number. Only the
// errors that it translates take that form, and only through database/sql. They
// stay an *Error, since applications assert that type to find a duplicate key.

// SQLite's result codes.
const (
	sqliteConstraint           = 19
	sqliteConstraintForeignKey = 787
	sqliteConstraintPrimaryKey = 1555
	sqliteConstraintUnique     = 2067
)

// errorFields is an Error without its methods.
type errorFields Error

type gormError struct {
	Code              int
	CodeName, Message string
	ExtendedCode      int
}

// MarshalJSON gives an error's fields. For a duplicate key or a violated foreign
// key that came through database/sql, Code is SQLite's number, as GORM needs it,
// and CodeName has the name.
func (e *Error) MarshalJSON() ([]byte, error) {
	if e.forGORM {
		return json.Marshal(gormError{sqliteConstraint, e.Code, e.Message, e.ExtendedCode})
	}
	return json.Marshal((*errorFields)(e))
}

// translatable returns err in a form that GORM's TranslateError recognizes.
func translatable(err error) error {
	e, ok := errors.AsType[*Error](err)
	if !ok || e.ExtendedCode != sqliteConstraintForeignKey && e.ExtendedCode != sqliteConstraintPrimaryKey && e.ExtendedCode != sqliteConstraintUnique {
		return err
	}
	marked := *e
	marked.forGORM = true
	if errors.Unwrap(err) == nil {
		return &marked
	}
	return scriptError{err, &marked}
}

// scriptError names the statement of a script, and has the JSON of that statement's error.
type scriptError struct {
	error
	json.Marshaler
}

func (e scriptError) Unwrap() error { return e.error }
