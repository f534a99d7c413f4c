package client

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/coveydb/covey/internal/call"
)

// namesPerRequest keeps a request within the 16 KB that a node takes, however long the names.
const namesPerRequest = 100

// The states of an [Outcome].
const (
	// StatePlanned is for an object that a dry run would touch.
	StatePlanned = "planned"
	StateDone    = "done"
	StateSkipped = "skipped"
	// StateFailed in a dry run is for an object that would be refused, such as a protected one.
	StateFailed = "failed"
)

// The reasons for [StateSkipped].
const (
	// ReasonAbsent means that there was no such object: at the order's time, if it has one.
	ReasonAbsent = "absent"
	// ReasonRestored means that the object has been restored to that very time already.
	ReasonRestored = "restored"
	// ReasonReused means that a new object has the name of the one that was deleted.
	ReasonReused = "reused"
)

// Outcome is what an order for a prefix did with one object.
type Outcome struct {
	Name  string `json:"name"`
	State string `json:"state"`
	// Reason says why it was skipped.
	Reason string `json:"reason,omitempty"`
	// Code and Message say why it failed, as those of an [Error] do.
	Code    string `json:"code,omitempty"`
	Message string `json:"message,omitempty"`
	// These are as in [Restored]. A deletion has an UndoAt too, from just before it began.
	UndoAt     time.Time `json:"undo_at,omitzero"`
	WasDeleted bool      `json:"was_deleted,omitempty"`
	Warning    string    `json:"warning,omitempty"`
}

// PrefixResult is what an order for a prefix did. Beside an error, it has what is known so far.
type PrefixResult struct {
	// Objects is in the order of their names. One that failed is no error of the call's.
	Objects []Outcome `json:"objects"`
	// Warning is as in [Purged].
	Warning string `json:"warning,omitempty"`
}

// Names returns those of the objects in a state. It is never nil, so it is safe to give as [Selection.Names].
func (r PrefixResult) Names(state string) []string {
	names := []string{}
	for _, o := range r.Objects {
		if o.State == state {
			names = append(names, o.Name)
		}
	}
	return names
}

// Selection is what all orders for a prefix take.
type Selection struct {
	// DryRun only finds out what would be touched.
	DryRun bool
	// Names, unless nil, limits the order to exactly those, such as the ones that a dry run has planned.
	Names []string
	// Progress, unless nil, is told of each outcome as it comes.
	Progress func(Outcome)
}

// DeletePrefix deletes the objects whose names begin with prefix. A purge also takes
// in the deleted ones that still have a history. To resume it, call it again.
func (a Admin) DeletePrefix(ctx context.Context, prefix string, selection Selection, options DeleteOptions) (PrefixResult, error) {
	order := prefixOrder{Selection: selection, prefix: prefix, verb: "delete", fields: map[string]any{}}
	if options.Purge {
		order.fields["purge"] = true
	}
	if options.Revoke {
		order.fields["revoke"] = true
	}
	return order.run(ctx, a, order.readLines)
}

// RestorePrefix restores the objects whose names begin with prefix to a time, those that were deleted since
// too. It skips those that were not there then. To resume it, call it again with the very same time.
func (a Admin) RestorePrefix(ctx context.Context, prefix string, at time.Time, selection Selection) (PrefixResult, error) {
	order := prefixOrder{Selection: selection, prefix: prefix, verb: "restore", fields: map[string]any{"at": stamp(at)}}
	return order.run(ctx, a, order.readLines)
}

// UndeletePrefix brings back the objects of a prefix that have been deleted since a time, each with
// its last write. It touches none that is there. To resume it, call it again.
func (a Admin) UndeletePrefix(ctx context.Context, prefix string, since time.Time, selection Selection) (PrefixResult, error) {
	order := prefixOrder{Selection: selection, prefix: prefix, verb: "restore", fields: map[string]any{"deleted_since": stamp(since)}}
	return order.run(ctx, a, order.readLines)
}

// prefixOrder is one order for a prefix, which may take several requests.
type prefixOrder struct {
	Selection
	prefix, verb string
	fields       map[string]any
	result       PrefixResult
}

func (o *prefixOrder) run(ctx context.Context, a Admin, read func(answer io.Reader) error) (PrefixResult, error) {
	o.result.Objects = []Outcome{}
	batches, err := o.batches()
	for i := 0; i < len(batches) && err == nil; i++ {
		err = o.send(ctx, a, batches[i], read)
	}
	slices.SortFunc(o.result.Objects, func(a, b Outcome) int { return strings.Compare(a.Name, b.Name) })
	return o.result, err
}

// batches checks every name first, so that a bad one does not stop the order halfway.
func (o *prefixOrder) batches() (batches [][]string, err error) {
	if o.prefix, err = call.NamePrefix(o.prefix); err != nil {
		return nil, publicError(err)
	}
	if o.Names == nil {
		return [][]string{nil}, nil
	}
	names := make([]string, len(o.Names))
	for i, name := range o.Names {
		if names[i], err = call.ObjectName(name); err != nil {
			return nil, publicError(err)
		}
		if !strings.HasPrefix(names[i], o.prefix) {
			return nil, &Error{Code: CodeBadRequest, Message: fmt.Sprintf("%q is among the names, but does not begin with %q", name, o.prefix)}
		}
	}
	slices.Sort(names)
	return slices.Collect(slices.Chunk(slices.Compact(names), namesPerRequest)), nil
}

func (o *prefixOrder) send(ctx context.Context, a Admin, names []string, read func(io.Reader) error) error {
	body := maps.Clone(o.fields)
	if o.DryRun {
		body["dry_run"] = true
	}
	if names != nil {
		body["names"] = names
	}
	request := adminRequest{method: http.MethodPost, path: "/prefixes/" + o.prefix + "/" + o.verb, json: body, harmless: o.DryRun || o.verb == "export"}
	response, err := a.send(ctx, request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	before := len(o.result.Objects)
	err = read(response.Body)
	if answered := len(o.result.Objects) - before; err == nil && answered < len(names) {
		err = fmt.Errorf("it has only %d of %d objects", answered, len(names))
	}
	if _, refusal := errors.AsType[*Error](err); err == nil || refusal {
		return err
	}
	return request.unanswered(ctx, fmt.Errorf("the answer was cut short: %w", err))
}

func (o *prefixOrder) note(outcome Outcome) {
	o.result.Objects = append(o.result.Objects, outcome)
	if o.Progress != nil {
		o.Progress(outcome)
	}
}

// readLines reads up to the line that has no name, which ends the answer.
func (o *prefixOrder) readLines(answer io.Reader) error {
	for lines := json.NewDecoder(answer); ; {
		var line Outcome
		switch err := lines.Decode(&line); {
		case err != nil:
			return err
		case line.Name != "":
			o.note(line)
		case line.Code != "":
			return &Error{Code: line.Code, Message: line.Message}
		default:
			o.result.Warning = cmp.Or(line.Warning, o.result.Warning)
			return nil
		}
	}
}
