package client

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"strconv"
	"time"
)

// AllSetAside stands for every call that is set aside, where an id is asked for.
const AllSetAside = "set-aside"

// ScheduledCalls are those that an object has yet to make.
type ScheduledCalls struct {
	Pending  int `json:"pending"`
	SetAside int `json:"set_aside"`
	// Calls has the first of them: those that are set aside, and then the others as they are due.
	Calls []ScheduledCall `json:"calls"`
}

// ScheduledCall is one that a method has scheduled.
type ScheduledCall struct {
	ID int64 `json:"id"`
	// Object is the one to call.
	Object string `json:"object"`
	Method string `json:"method"`
	// Argument is left out if it is over 4 KB.
	Argument json.RawMessage `json:"argument,omitempty"`
	// At is the time that it was scheduled for, and Due that of its next try, unless it is SetAside.
	At       time.Time `json:"at"`
	Due      time.Time `json:"due,omitzero"`
	SetAside bool      `json:"set_aside"`
	Failures int       `json:"failures"`
	// Error is why the last try failed, or had to wait.
	Error string `json:"error,omitempty"`
}

// CallsOptions adjusts [Admin.Calls].
type CallsOptions struct {
	// Limit is at most 1,000. Zero means 100.
	Limit int
}

// Calls lists an object's scheduled calls, without waking it.
func (a Admin) Calls(ctx context.Context, name string, options CallsOptions) (calls ScheduledCalls, err error) {
	request := about(http.MethodGet, name, "/calls")
	if options.Limit != 0 {
		request.query.Set("limit", strconv.Itoa(options.Limit))
	}
	err = a.call(ctx, request, &calls)
	return calls, err
}

// RetryCalls has a call tried again now, though not before its time. id is a call's in decimal, or [AllSetAside]. It returns how many there were.
func (a Admin) RetryCalls(ctx context.Context, name, id string) (int, error) {
	return a.orderCalls(ctx, about(http.MethodPost, name, "/calls/"+url.PathEscape(id)+"/retry"))
}

// DropCalls is like [Admin.RetryCalls], and removes them. One to another object that is on its way may still take effect.
func (a Admin) DropCalls(ctx context.Context, name, id string) (int, error) {
	return a.orderCalls(ctx, about(http.MethodDelete, name, "/calls/"+url.PathEscape(id)))
}

func (a Admin) orderCalls(ctx context.Context, request adminRequest) (int, error) {
	var answer struct{ Calls int }
	err := a.call(ctx, request, &answer)
	return answer.Calls, err
}
