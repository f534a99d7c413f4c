// Package httpx holds what the HTTP faces share. It is the one place where an
// error becomes a status and a body.
package httpx

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"

	"github.com/coveydb/covey/internal/call"
)

const (
	// ServedByHeader names the node that ran a call, and its role.
	ServedByHeader = "Covey-Served-By"
	// PositionHeader says where in the change feed an export was taken.
	PositionHeader = "Covey-Position"
	// IdempotencyKeyHeader makes a repeated request run once.
	IdempotencyKeyHeader = "Idempotency-Key"
	// CreateHeader, if it is "false", keeps a request from creating its object.
	CreateHeader = "Covey-Create"
	// ContentTypeJSON has no charset: with one, libSQL's JavaScript client
	// would not read an error's body.
	ContentTypeJSON = "application/json"
	// CodeMethodNotAllowed is the code for a known route and the wrong method.
	CodeMethodNotAllowed = "METHOD_NOT_ALLOWED"
)

// ErrorBody is the JSON form of an error.
type ErrorBody struct {
	Message string `json:"message"`
	Code    string `json:"code"`
	// Error repeats both for libsql-client-go, which reads nothing else.
	Error string `json:"error"`
}

// NewErrorBody returns the JSON form of a failure.
func NewErrorBody(f *call.Failure) ErrorBody {
	return ErrorBody{Message: f.GetMessage(), Code: f.GetCode(), Error: f.GetCode() + ": " + f.GetMessage()}
}

// UpgradeDropped is the failure for a handshake that arrived with no Upgrade header.
func UpgradeDropped(protocol string) error {
	return call.Fail(call.CodeBadRequest,
		`the request came without "Upgrade: %s", so a proxy on the way dropped it: have the proxy use HTTP/1.1 and pass Upgrade and Connection on, or connect to a node directly`, protocol)
}

// Failure returns the failure that a client is shown for err.
func Failure(err error) *call.Failure {
	if f, ok := errors.AsType[*call.Failure](err); ok {
		return f
	}
	if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return call.Fail(call.CodeLimitExceeded, "the request is larger than %d bytes (LIMIT_REQUEST_MB)", tooLarge.Limit)
	}
	if errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		return call.Fail(call.CodeOutcomeUnknown, "the call was cut short, and may have run: %v", err)
	}
	return call.AsFailure(err)
}

// Status returns the HTTP status for err.
func Status(err error) int {
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return http.StatusRequestEntityTooLarge
	}
	switch Failure(err).GetCode() {
	case call.CodeUnavailable, call.CodeOutcomeUnknown:
		return http.StatusServiceUnavailable
	case call.CodeUnauthorized:
		return http.StatusUnauthorized
	case call.CodeRateLimited:
		return http.StatusTooManyRequests
	case call.CodeForbidden, call.CodeBlocked, "SQLITE_AUTH", "SQLITE_READONLY":
		return http.StatusForbidden
	case call.CodeNotFound, call.CodeNoMethod:
		return http.StatusNotFound
	case call.CodeGone:
		return http.StatusGone
	case CodeMethodNotAllowed:
		return http.StatusMethodNotAllowed
	case call.CodeExists:
		return http.StatusConflict
	case call.CodeKeyReused:
		return http.StatusUnprocessableEntity
	case call.CodeInternal, call.CodeDamaged, "SQLITE_CORRUPT", "SQLITE_IOERR", "SQLITE_INTERNAL":
		return http.StatusInternalServerError
	}
	return http.StatusBadRequest
}

// WriteError answers with err's status and an ErrorBody.
func WriteError(w http.ResponseWriter, err error) {
	failure, status := Failure(err), Status(err)
	switch {
	case status == http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", "Bearer")
	case failure.GetCode() == call.CodeUnavailable, status == http.StatusTooManyRequests:
		w.Header().Set("Retry-After", "1")
	}
	WriteJSON(w, status, NewErrorBody(failure))
}

// WriteJSON answers with a value as one line of JSON.
func WriteJSON(w http.ResponseWriter, status int, value any) {
	body, err := json.Marshal(value)
	if err != nil {
		WriteError(w, err)
		return
	}
	w.Header().Set("Content-Type", ContentTypeJSON)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	// A failed write means that the client has gone.
	_, _ = w.Write(append(body, '\n'))
}

// SetServedBy sets the Covey-Served-By header from a call's response.
func SetServedBy(w http.ResponseWriter, response *call.Response) {
	if response.GetServedBy() == "" {
		return
	}
	role := "; role=owner"
	if response.GetByReplica() {
		role = "; role=replica"
	}
	w.Header()[ServedByHeader] = []string{response.GetServedBy() + role}
}
