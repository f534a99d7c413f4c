package server

import (
	"context"

	"github.com/coveydb/covey/internal/format"
	"github.com/coveydb/covey/internal/maintain/upgrade"
)

// keepLevel follows the cluster's format level, and fails the node if that leaves it behind.
func (s *Server) keepLevel(context.Context) error {
	if hold, level := s.settings.FormatHold(), s.level.Level(); hold < level {
		s.log.Warn("--max-format-level is below the cluster's level, which never goes down", "level", level)
	}
	keeper := &upgrade.Keeper{
		Level: s.level, Placement: s.placement, Patience: s.settings.NodeTTL, Failures: s.node.Failures(), Log: s.log,
		Record: func(ctx context.Context, level format.Level) error {
			ctx, cancel := context.WithTimeout(ctx, bucketStartTimeout)
			defer cancel()
			return recordLevel(ctx, s.bucket, level)
		},
	}
	s.background(func(ctx context.Context) {
		if err := keeper.Run(ctx); err != nil {
			s.front.fail(err)
		}
	})
	return nil
}
