package client

import (
	"context"
	"net/http"
	"net/url"
)

func aboutNode(method, node, path string) adminRequest {
	request := adminRequest{method: method, path: "/nodes/" + url.PathEscape(node) + path}
	if node == "" || node == "." || node == ".." {
		request.nameErr = &Error{Code: CodeBadRequest, Message: "name a node, or give its id"}
	}
	return request
}

// What became of a drained node's seat in embedded etcd.
const (
	SeatHandedOver = "handed_over"
	SeatKept       = "kept"
)

// Drained is the result of a drain.
type Drained struct {
	Node     string `json:"node"`
	Draining bool   `json:"draining"`
	// Seat is [SeatHandedOver], [SeatKept] if no other node could take it, or empty if the node had none.
	Seat string `json:"seat,omitempty"`
	// Copies counts the resident objects that still keep one on the node, since no other could take it, or none did in time.
	Copies int `json:"copies"`
}

// Drain is [Admin.DrainNode] without its result.
func (a Admin) Drain(ctx context.Context, node string) error {
	_, err := a.DrainNode(ctx, node)
	return err
}

// DrainNode hands over the objects, the copies and the etcd seat of the node with a name or an id,
// and keeps it from taking more until it starts again. It refuses if stopping the node would lose etcd's quorum.
func (a Admin) DrainNode(ctx context.Context, node string) (result Drained, err error) {
	err = a.call(ctx, aboutNode(http.MethodPost, node, "/drain"), &result)
	return result, err
}

// Remove forgets a node that is dead, and frees its etcd seat. It refuses one that answers.
func (a Admin) Remove(ctx context.Context, node string) error {
	return a.call(ctx, aboutNode(http.MethodDelete, node, ""), nil)
}

// Moved is the result of a move.
type Moved struct {
	Name  string `json:"name"`
	Owner string `json:"owner"`
	// From is empty if the object was there already, or had no owner.
	From string `json:"from,omitempty"`
}

// Move makes the node with a name or an id an object's owner, and wakes the object if it is
// sealed. Its calls pause for a moment. An open transaction that outlasts the wait for it fails.
func (a Admin) Move(ctx context.Context, name, node string) (result Moved, err error) {
	request := about(http.MethodPost, name, "/move")
	request.json = map[string]string{"node": node}
	err = a.call(ctx, request, &result)
	return result, err
}

// RebalanceOptions adjusts [Admin.Rebalance].
type RebalanceOptions struct {
	// DryRun only plans.
	DryRun bool
	// Rate is the most objects to move in a second. Zero means 20.
	Rate float64
	// Progress, unless nil, is told how many moves are done.
	Progress func(done, total int)
}

// Rebalanced is the plan of a rebalance, and what became of it.
type Rebalanced struct {
	DryRun bool `json:"dry_run"`
	// Moves are those that were planned. Of those, Moved were made, Skipped objects had gone
	// idle or changed hands meanwhile, and the rest are Failures.
	Moves    []PlannedMove   `json:"moves"`
	Moved    int             `json:"moved"`
	Skipped  int             `json:"skipped"`
	Failures []ObjectFailure `json:"failures"`
	Nodes    []NodeShare     `json:"nodes"`
}

// PlannedMove names an object's set before and after, by the nodes' names, the owner first.
type PlannedMove struct {
	Name string   `json:"name"`
	From []string `json:"from"`
	To   []string `json:"to"`
}

// NodeShare is what one node had before a rebalance, and has, or would have, after it.
type NodeShare struct {
	Name   string `json:"name"`
	Zone   string `json:"zone,omitempty"`
	Before Share  `json:"before"`
	After  Share  `json:"after"`
}

// Share counts resident objects: those that a node owns, and those of which it has a copy, its own among them.
type Share struct {
	Owned  int `json:"owned"`
	Copies int `json:"copies"`
}

// Rebalance evens out the owners and copies of the resident objects, and returns when that is
// done. An object that fails is no error: see [Rebalanced.Failures]. Ending ctx stops it safely.
func (a Admin) Rebalance(ctx context.Context, options RebalanceOptions) (result Rebalanced, err error) {
	type line struct {
		Rebalanced
		failureLine
		Done, Total int
	}
	request := adminRequest{method: http.MethodPost, path: "/rebalance", json: map[string]any{"dry_run": options.DryRun, "rate": options.Rate, "progress": true}}
	cutShort := CodeOutcomeUnknown
	if request.harmless = options.DryRun; request.harmless {
		cutShort = CodeUnavailable
	}
	err = followLines(ctx, a, request, brokenOff(ctx, cutShort, "rebalance"), func(l line) bool {
		if l.Nodes != nil {
			result = l.Rebalanced
		} else if options.Progress != nil {
			options.Progress(l.Done, l.Total)
		}
		return l.Nodes != nil
	})
	return result, err
}
