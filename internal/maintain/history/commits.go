package history

import (
	"cmp"
	"context"
	"time"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/maintain/history/census"
)

// Commits says when the commits were made that a restore can reach, in so many equal parts of a range. That is
// held to the time from the start of the history until now, for which a zero time also stands. It wakes no sealed object.
func (s *Service) Commits(ctx context.Context, name string, from, to time.Time, slots int) (found client.Commits, err error) {
	if !to.IsZero() && from.After(to) {
		return found, call.Fail(call.CodeBadRequest, "from (%s) is after to (%s)", stamp(from), stamp(to))
	}
	err = s.lookAt(ctx, name, s.covering(to), func(ctx context.Context, t timeline) error {
		start, end, err := t.span(ctx)
		if err != nil {
			return err
		}
		// A deleted object's history ends before now.
		end = latest(latest(start, end), time.Now().UTC())
		found, err = census.Census{
			Archive: s.Archive, Manifest: t.manifest, Floor: t.floor, From: clamp(from, start, end), To: clamp(cmp.Or(to, end), start, end), Slots: slots,
		}.Take(ctx)
		return t.explain(ctx, err)
	})
	return found, err
}

func clamp(t, start, end time.Time) time.Time {
	if t.After(end) {
		return end
	}
	return latest(t, start)
}
