package client

import (
	"context"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/coveydb/covey/internal/call"
)

// SilentNode is a live node that did not answer, so that its work is missing from a list.
type SilentNode struct {
	Name    string `json:"name"`
	Problem string `json:"problem"`
}

// TopOptions adjusts [Admin.Top].
type TopOptions struct {
	// Sort is run, calls, rows, pages, running, transactions or memory. Empty means run.
	Sort string
	// Limit is the most objects to list, up to 500. Zero means 20.
	Limit int
	// Interval is how long the nodes measure, from 100 ms to 10 s. Zero means a second.
	Interval time.Duration
}

// Top is one sample of a cluster's busiest objects.
type Top struct {
	Objects []ObjectLoad `json:"objects"`
	// Total is over all objects, listed or not.
	Total      Workload     `json:"total"`
	Unanswered []SilentNode `json:"unanswered"`
}

// ObjectLoad is an object's work, on its owner and its replicas together.
type ObjectLoad struct {
	Name string `json:"name"`
	// Nodes are those that did the work, by name.
	Nodes []string `json:"nodes"`
	Workload
}

// Workload has rates over an interval, and the state at its end.
type Workload struct {
	CallsPerSec       float64 `json:"calls_per_sec"`
	RowsWrittenPerSec float64 `json:"rows_written_per_sec"`
	PagesReadPerSec   float64 `json:"pages_read_per_sec"`
	// RunSecondsPerSec is 1 for one statement that runs throughout.
	RunSecondsPerSec float64 `json:"run_seconds_per_sec"`
	// RunningCalls includes those that wait for their turn.
	RunningCalls int `json:"running_calls"`
	// OpenTransactions includes streams that have TEMP objects.
	OpenTransactions int   `json:"open_transactions"`
	MemoryBytes      int64 `json:"memory_bytes"`
}

// Top measures every node for an interval, and returns the busiest objects first.
func (a Admin) Top(ctx context.Context, options TopOptions) (top Top, err error) {
	query := limitQuery(options.Limit)
	if options.Sort != "" {
		query.Set("sort", options.Sort)
	}
	if options.Interval != 0 {
		query.Set("interval", options.Interval.String())
	}
	err = a.call(ctx, adminRequest{method: http.MethodGet, path: "/top", query: query}, &top)
	return top, err
}

// QueriesOptions adjusts [Admin.Queries].
type QueriesOptions struct {
	// Object narrows the list to one object.
	Object string
	// Limit is the most to list, up to 1,000. Zero means 100.
	Limit int
}

// Queries lists what is under way in a cluster.
type Queries struct {
	Queries []Query `json:"queries"`
	// Total also counts those past the limit.
	Total      int          `json:"total"`
	Unanswered []SilentNode `json:"unanswered"`
}

// Query is a call that runs or waits, or a stream that holds something between calls.
type Query struct {
	// ID is for [Admin.Cancel]. An open transaction keeps it from one call to the next.
	ID     string `json:"id"`
	Object string `json:"object"`
	Node   string `json:"node"`
	// Role is owner or replica.
	Role string `json:"role"`
	// State is running, waiting or idle.
	State string `json:"state"`
	// Seconds is the time in that state, and TransactionSeconds that since the transaction began, or zero.
	Seconds            float64 `json:"seconds"`
	TransactionSeconds float64 `json:"transaction_seconds"`
	HoldsWriter        bool    `json:"holds_writer"`
	// SQL is the first 2 KB of the statement that runs, is next or was the last, without its arguments.
	// A tenant wrote it, so escape it before you show it.
	SQL string `json:"sql"`
}

// Queries lists the running statements, waiting calls and open transactions of every node, oldest first.
func (a Admin) Queries(ctx context.Context, options QueriesOptions) (queries Queries, err error) {
	query := limitQuery(options.Limit)
	if options.Object != "" {
		name, err := call.ObjectName(options.Object)
		if err != nil {
			return queries, publicError(err)
		}
		query.Set("object", name)
	}
	err = a.call(ctx, adminRequest{method: http.MethodGet, path: "/queries", query: query}, &queries)
	return queries, err
}

// Cancel ends the [Query] that has an id, and rolls back its transaction. It
// fails with [CodeNotFound] if that has already ended.
func (a Admin) Cancel(ctx context.Context, id string) error {
	if id == "" {
		return &Error{Code: CodeBadRequest, Message: "give the id of a query to cancel"}
	}
	return a.call(ctx, adminRequest{method: http.MethodPost, path: "/queries/" + url.PathEscape(id) + "/cancel"}, nil)
}

func limitQuery(limit int) url.Values {
	if limit == 0 {
		return url.Values{}
	}
	return url.Values{"limit": {strconv.Itoa(limit)}}
}
