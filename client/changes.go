package client

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"iter"
	"net/http"
	"strings"
	"time"
)

// The values of [Change.Op].
const (
	OpInsert = "insert"
	OpUpdate = "update"
	OpDelete = "delete"
	OpSchema = "schema"
)

// ChangesOptions adjusts [Object.Changes].
type ChangesOptions struct {
	// After is the position of the last event that was handled, or of a [Snapshot]. Empty is the oldest that is kept.
	// "now" is the present, whose position Passed is told at once.
	After string
	// Tables, unless empty, leaves out the changes of all others.
	Tables []string
	// UntilNow ends at the present, and waits for no more.
	UntilNow bool
	// Passed, unless nil, is told of a later position up to which there is nothing to show. Keep it as you would an event's.
	Passed func(position string)
}

// Event is one transaction, a part of a large one, or a reset.
type Event struct {
	Position string    `json:"position"`
	Time     time.Time `json:"time"`
	Changes  []Change  `json:"changes,omitempty"`
	// More is set if the transaction goes on in the next event.
	More bool `json:"more,omitempty"`
	// Reset, unless empty, says why the events so far no longer add up to the object's content: "restore",
	// "import", "fork", "create", "replace" (one of those, by the first release), "delete", "loss" or "uncaptured".
	// Start again from a [Snapshot].
	Reset string `json:"reset,omitempty"`
}

// Change is what happened to one row, or to the schema.
type Change struct {
	Table string `json:"table"`
	Op    string `json:"op"`
	// Old is nil for an insert, and New for a delete.
	Old Record `json:"old"`
	New Record `json:"new"`
	// SQL is the statement, for [OpSchema].
	SQL string `json:"sql,omitempty"`
}

// Changes yields each committed transaction once, in order, and waits for more. The object needs capture=true.
// It goes on at another node if one fails. An error, which is also the context's, is the last thing yielded.
func (o *Object) Changes(ctx context.Context, options ChangesOptions) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		after := cmp.Or(options.After, "0")
		request := func() adminRequest {
			request := o.route(http.MethodGet, "/changes")
			if request.query.Set("after", after); options.UntilNow {
				request.query.Set("follow", "false")
			}
			request.query["tables"] = options.Tables
			return request
		}
		take := func(sent serverEvent) error {
			if position, ok := strings.CutPrefix(sent.comment, "position "); ok && position != after {
				if after = position; options.Passed != nil {
					options.Passed(position)
				}
			}
			if sent.data == nil {
				return nil
			}
			var e struct {
				Event
				Cause string
			}
			if err := json.Unmarshal(sent.data, &e); err != nil {
				return unreadableEvent(err)
			}
			if after, e.Position, e.Reset = sent.id, sent.id, e.Cause; !yield(e.Event, nil) {
				return errStopped
			}
			return nil
		}
		err := o.client.keepStreaming(ctx, o.client.route(o.hash), request, func(stream io.Reader) error {
			if err := readEvents(stream, take); err != nil || options.UntilNow {
				return err
			}
			return streamCut(io.EOF)
		})
		if err != nil && !errors.Is(err, errStopped) {
			yield(Event{}, err)
		}
	}
}
