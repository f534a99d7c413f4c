package events

import (
	"cmp"
	"context"
	"net/url"
	"strconv"
	"strings"

	"github.com/coveydb/covey/internal/api/hrana"
	"github.com/coveydb/covey/internal/api/httpx"
	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/react/feed"
	"github.com/coveydb/covey/internal/sql/capture"
	"github.com/coveydb/covey/internal/tenant/share"
)

const (
	// timeLayout has a fixed width, so that times sort as text.
	timeLayout = "2006-01-02T15:04:05.000000Z"
	// rowCopies covers a row as it is read, and its JSON, in which a value that has not changed is there twice.
	rowCopies = 4
)

type changesRequest struct {
	after feed.Position
	// fromNow is set in place of after.
	fromNow bool
	follow  bool
	tables  []string
}

func readChangesRequest(a httpx.Admitted) (r changesRequest, _ error) {
	query, err := url.ParseQuery(a.R.URL.RawQuery)
	if err != nil {
		return r, call.Fail(call.CodeBadRequest, "the query cannot be read: %v", err)
	}
	r.follow = true
	for key, values := range query {
		switch {
		case key == "tables":
			// A table's name may have a comma, too.
			r.tables = append(r.tables, values...)
			for table := range strings.SplitSeq(strings.Join(values, ","), ",") {
				if r.tables = append(r.tables, strings.TrimSpace(table)); r.tables[len(r.tables)-1] == "" {
					return r, call.Fail(call.CodeBadRequest, "tables has an empty name: give names with commas between, or leave it out")
				}
			}
		case key != "after" && key != "follow":
			return r, call.Fail(call.CodeBadRequest, "there is no parameter %.40q here: this route takes after, follow and tables", key)
		case len(values) > 1:
			return r, call.Fail(call.CodeBadRequest, "%s is given more than once", key)
		case key == "follow":
			if r.follow, err = strconv.ParseBool(values[0]); err != nil {
				return r, call.Fail(call.CodeBadRequest, "follow is true or false, not %.40q", values[0])
			}
		case values[0] == "":
			return r, call.Fail(call.CodeBadRequest, "after is empty: give 0 for the oldest change that is kept, or now")
		}
	}
	// A browser that reconnects sends its first URL again.
	after := cmp.Or(strings.TrimSpace(a.R.Header.Get("Last-Event-ID")), query.Get("after"), "0")
	if r.fromNow = after == "now"; !r.fromNow {
		r.after, err = feed.ParsePosition(after)
	}
	return r, err
}

// attach finds the present, and tells the client of it.
func (s *Service) attach(ctx context.Context, out *stream) (feed.Position, error) {
	mark, err := s.Follower.Present(ctx, out.Object)
	if err != nil {
		return feed.Position{}, err
	}
	if !s.Captures(out.Object) {
		return feed.Position{}, notRecorded(out.Object)
	}
	present := feed.Position{Mark: mark}
	return present, out.announce(present.String())
}

func notRecorded(object string) error {
	return call.Fail(call.CodeBadRequest, "the changes of %[1]s are not recorded: turn that on with `covey set %[1]s capture=true`", object)
}

func (s *Service) changes(a httpx.Admitted) error {
	request, err := readChangesRequest(a)
	if err != nil {
		return err
	}
	return s.stream(a, func(ctx context.Context, out *stream) (err error) {
		if request.fromNow {
			if request.after, err = s.attach(ctx, out); err != nil {
				return err
			}
		}
		rows := s.Memory.Lease(a.Object, a.Memory)
		defer rows.Release()
		var heldForRow, heldForEvent int64
		reach := func(held *int64, bytes int64) error {
			lacking := bytes - share.FreeBytes - *held
			*held += max(lacking, 0)
			return rows.Grow(ctx, lacking)
		}
		var last feed.Event
		trail := s.Follower.Trail(a.Object, request.after.Mark, feed.Visitor(feed.Options{
			After: request.after, Tables: request.tables, Append: appendChange,
			Hold:      func(bytes int64) error { return reach(&heldForRow, rowCopies*bytes) },
			HoldEvent: func(bytes int64) error { return reach(&heldForEvent, bytes) },
			Emit: func(e feed.Event) error {
				last = feed.Event{Position: e.Position, Cause: e.Cause}
				return sendEvent(out, e)
			},
			Pause: func(at feed.Position) error {
				rows.Release()
				// What was recorded can be read to its end.
				drained := !request.follow && last.Position != feed.Position{} && last.Cause != feed.CauseUncaptured
				switch heldForRow, heldForEvent = 0, 0; {
				case drained || s.Captures(a.Object):
				case last.Cause == archive.CauseDelete:
					return call.Fail(call.CodeNotFound, "%s has been deleted", a.Object)
				default:
					return notRecorded(a.Object)
				}
				out.advance(at.String())
				return cmp.Or(out.allowed(), out.flush())
			},
		}))
		trail.Memory = a.Memory.Lease
		if request.follow {
			return trail.Follow(ctx)
		}
		return trail.CatchUp(ctx)
	})
}

func sendEvent(out *stream, e feed.Event) error {
	head := append(e.Time.UTC().AppendFormat([]byte(`{"time":"`), timeLayout), '"')
	if e.Reset {
		return out.event("reset", e.Position.String(), head, []byte(`,"cause":"`+cmp.Or(e.Cause, "replace")+`"}`))
	}
	tail := "]}"
	if e.More {
		tail = `],"more":true}`
	}
	return out.event("", e.Position.String(), append(head, `,"changes":[`...), e.Changes, []byte(tail))
}

func appendChange(dst []byte, c *capture.Change) []byte {
	if len(dst) > 0 {
		dst = append(dst, ',')
	}
	dst = hrana.AppendString(append(dst, `{"table":`...), c.Table)
	dst = append(append(append(dst, `,"op":"`...), c.Op...), '"')
	dst = appendRow(append(dst, `,"old":`...), c.Columns, c.Old)
	dst = appendRow(append(dst, `,"new":`...), c.Columns, c.New)
	if c.Op == capture.OpSchema {
		dst = hrana.AppendString(append(dst, `,"sql":`...), c.SQL)
	}
	return append(dst, '}')
}

func appendRow(dst []byte, columns []string, values []*call.Value) []byte {
	if values == nil {
		return append(dst, "null"...)
	}
	dst = append(dst, '{')
	for i, value := range values {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = hrana.AppendPlainValue(append(hrana.AppendString(dst, columns[i]), ':'), value)
	}
	return append(dst, '}')
}
