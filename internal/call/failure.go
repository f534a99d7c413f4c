package call

import (
	"errors"
	"fmt"
)

// Codes of a Failure, beside SQLite's own such as SQLITE_CONSTRAINT.
const (
	// CodeUnavailable promises that the call did not run.
	CodeUnavailable = "UNAVAILABLE"
	// CodeOutcomeUnknown says that the call may have run.
	CodeOutcomeUnknown = "OUTCOME_UNKNOWN"

	// CodeBlocked and CodeRateLimited say that an operator's setting kept the call, or the statement, from running.
	CodeBlocked     = "BLOCKED"
	CodeRateLimited = "RATE_LIMITED"
	// CodeCancelled says that an operator ended the call, or its transaction.
	CodeCancelled = "CANCELLED"

	// CodeNoMethod says that the node which was to run a method lacks it.
	CodeNoMethod = "METHOD_NOT_FOUND"
	// CodeMethodFailed is for an error that a method has returned.
	CodeMethodFailed = "METHOD_FAILED"
	// CodeGone is for a position that the history no longer reaches.
	CodeGone = "POSITION_GONE"

	CodeBadRequest         = "BAD_REQUEST"
	CodeInvalidName        = "INVALID_NAME"
	CodeNotFound           = "NOT_FOUND"
	CodeExists             = "ALREADY_EXISTS"
	CodeUnauthorized       = "UNAUTHORIZED"
	CodeForbidden          = "FORBIDDEN"
	CodeLimitExceeded      = "LIMIT_EXCEEDED"
	CodeDamaged            = "DATA_DAMAGED"
	CodeInternal           = "INTERNAL"
	CodeParse              = "SQL_PARSE_ERROR"
	CodeNoStatement        = "SQL_NO_STATEMENT"
	CodeManyStatements     = "SQL_MANY_STATEMENTS"
	CodeArgsInvalid        = "ARGS_INVALID"
	CodeTransactionTimeout = "TRANSACTION_TIMEOUT"
	CodeStreamExpired      = "STREAM_EXPIRED"
	CodeKeyReused          = "IDEMPOTENCY_KEY_REUSED"
)

// Fail returns a Failure with a formatted message.
func Fail(code, format string, args ...any) *Failure {
	return &Failure{Code: code, Message: fmt.Sprintf(format, args...)}
}

// NoObject is the failure for a name that no object has.
func NoObject(name string) *Failure { return Fail(CodeNotFound, "there is no object named %q", name) }

func (f *Failure) Error() string { return f.GetMessage() }

// AsFailure returns the Failure in err's chain, or err as an internal one.
func AsFailure(err error) *Failure {
	if f, ok := errors.AsType[*Failure](err); ok {
		return f
	}
	return &Failure{Code: CodeInternal, Message: err.Error()}
}

// HasCode reports whether err's chain holds a Failure with the code.
func HasCode(err error, code string) bool {
	f, ok := errors.AsType[*Failure](err)
	return ok && f.GetCode() == code
}

// SaysNotRun reports whether a caller would take the failure to mean that nothing was written.
func (f *Failure) SaysNotRun() bool {
	switch f.GetCode() {
	case CodeUnavailable, CodeBlocked, CodeRateLimited, CodeCancelled, CodeLimitExceeded, CodeNotFound, CodeNoMethod:
		return true
	}
	return false
}
