package client

import (
	"errors"

	"github.com/coveydb/covey/internal/call"
)

// Codes of an [Error]. SQLite's own, such as "SQLITE_CONSTRAINT", occur too, and
// a newer server may add more.
const (
	// CodeUnavailable means that the retries ran out, and nothing was written.
	CodeUnavailable = "UNAVAILABLE"
	// CodeOutcomeUnknown means that the retries ran out or the context ended, and
	// the write may have been made, or may yet be: once at most.
	CodeOutcomeUnknown = "OUTCOME_UNKNOWN"
	// CodeTransactionLost means that an open transaction ended with its node or
	// connection. It committed nothing, and can be run again from the start.
	CodeTransactionLost = "TRANSACTION_LOST"
	// CodeTransactionAborted means that an earlier error rolled the transaction back.
	CodeTransactionAborted = "TRANSACTION_ABORTED"
	// CodeTransactionTimeout means that a transaction was open for too long, and
	// was rolled back.
	CodeTransactionTimeout = "TRANSACTION_TIMEOUT"
	// CodeStreamExpired means that a session's TEMP objects are gone. The
	// statement did not run, and the session goes on without them.
	CodeStreamExpired = "STREAM_EXPIRED"
	// CodeUnauthorized means that the token is missing, invalid, expired or revoked.
	CodeUnauthorized = "UNAUTHORIZED"
	// CodeForbidden means that the token does not allow the call.
	CodeForbidden = "FORBIDDEN"
	// CodeBlocked means that an operator has blocked the object or its writes, or has
	// protected it. Nothing was written, and the driver does not try again.
	CodeBlocked = "BLOCKED"
	// CodeRateLimited means that the object stayed past its max_calls_per_sec until the
	// retries ran out or the context ended. The call did not run.
	CodeRateLimited = "RATE_LIMITED"
	// CodeCancelled means that an operator ended the call or its transaction, which was rolled back.
	CodeCancelled = "CANCELLED"
	// CodeNotFound means that there is no such object.
	CodeNotFound = "NOT_FOUND"
	// CodeInvalidName means that no object can have the name.
	CodeInvalidName = "INVALID_NAME"
	// CodeLimitExceeded means that the call passed a limit, which the message names.
	CodeLimitExceeded = "LIMIT_EXCEEDED"
	// CodeArgsInvalid means that the arguments do not fit the statement.
	CodeArgsInvalid = "ARGS_INVALID"
	// CodeBadRequest means that the call, or the client's settings, make no sense.
	CodeBadRequest = "BAD_REQUEST"
	// CodeMethodNotFound means that the node which has the object lacks the method.
	CodeMethodNotFound = "METHOD_NOT_FOUND"
	// CodeMethodFailed means that the method returned an error, and was rolled back.
	CodeMethodFailed = "METHOD_FAILED"
	// CodePositionGone means that the history no longer reaches back to a position.
	CodePositionGone = "POSITION_GONE"
	// CodeClosed means that the client or the session has been closed.
	CodeClosed = "CLOSED"
)

var (
	errClientClosed  = &call.Failure{Code: CodeClosed, Message: "the client is closed"}
	errSessionClosed = &call.Failure{Code: CodeClosed, Message: "the session is closed"}
)

// Error is an error from SQLite, from the cluster or from the driver.
type Error struct {
	// Code is for programs, and Message for people.
	Code    string
	Message string
	// ExtendedCode is SQLite's extended result code, such as 2067 for a UNIQUE
	// constraint, or zero.
	ExtendedCode int

	cause error
	// forGORM gives the error the JSON that GORM's SQLite dialector translates.
	forGORM bool
}

func (e *Error) Error() string { return e.Code + ": " + e.Message }

// Unwrap returns the context's error, if that is what ended the call.
func (e *Error) Unwrap() error { return e.cause }

// ErrorCode returns the code of the [Error] in err's chain, or "" if there is none.
func ErrorCode(err error) string {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Code
	}
	return ""
}

// publicError turns a failure of Covey's own packages into an [Error], and leaves other errors alone.
// All that this package returns has been through it.
func publicError(err error) error {
	if f, ok := errors.AsType[*call.Failure](err); ok {
		return &Error{Code: f.Code, Message: f.Message, ExtendedCode: int(f.ExtendedCode)}
	}
	return err
}

// message is err's text without its code.
func message(err error) string {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Message
	}
	return err.Error()
}
