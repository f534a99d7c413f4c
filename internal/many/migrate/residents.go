package migrate

import (
	"context"
	"maps"
	"time"

	"github.com/coveydb/covey/internal/clock"
	"github.com/coveydb/covey/internal/object"
	"github.com/coveydb/covey/internal/tenant/policy"
)

// secondLook outlasts the takeovers that were under way at the first.
const secondLook = 15 * time.Second

// catchUpResidents looks over this node's objects whenever the schemas have changed. A run
// misses one that was born here while the node was cut off, and had not heard that its prefix has a schema.
func (s *Service) catchUpResidents(ctx context.Context) {
	var seen map[string]policy.Schema
	var again time.Time
	for clock.Sleep(ctx, clock.Real, tick) {
		switch now := s.policy.Schemas(); {
		case !maps.Equal(now, seen):
			seen, again = now, time.Now().Add(secondLook)
		case again.IsZero() || time.Now().Before(again):
			continue
		default:
			again = time.Time{}
		}
		for _, r := range s.node.Objects().Residencies() {
			if ctx.Err() == nil && s.Behind(r.Name(), r.Migration()) && r.AwaitPrepared(ctx) == nil {
				owned := object.Owned{Residency: r}
				err := s.node.Failures().Contain(prepareStep, r.Name(), func() error { return s.prepare(ctx, owned) })
				if owned.Note(prepareStep, err); err != nil && !r.Ended() {
					again = time.Now().Add(secondLook)
				}
			}
		}
	}
}
