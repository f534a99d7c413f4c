package server

import (
	"context"
	"net/http"
	"slices"

	"github.com/coveydb/covey/internal/api/admin"
	"github.com/coveydb/covey/internal/maintain/balance"
	"github.com/coveydb/covey/internal/maintain/history"
	"github.com/coveydb/covey/internal/maintain/retire"
	"github.com/coveydb/covey/internal/many/expiry"
	"github.com/coveydb/covey/internal/tenant/activity"
)

// startAdmin starts the collection of garbage, and returns the admin routes and the history that they work on.
func (s *Server) startAdmin() (http.Handler, *history.Service) {
	objects := s.startCatalog()
	many := s.startMany(objects)
	service := history.New(history.Options{
		Cluster: s.node, Archive: s.node.Archive(), Registry: s.placement, Retention: s.settings.Retention,
		CollectInterval: s.settings.CollectInterval, TempDir: s.store.TempDir(), Arrived: many.Migrate.Arrived, Wake: s.timers.WakeNow, Log: s.log,
	})
	s.background(func(ctx context.Context) { service.Run(ctx, s.node.Failures()) })
	// Last of all, so that no swap of the node's follows it.
	s.closers = slices.Insert(s.closers, 0, service.Close)
	expiries := expiry.New(expiry.Options{Cluster: s.node, Bucket: s.node.Bucket(), Level: s.level, History: service, Policy: s.policy, Log: s.log})
	s.background(expiries.Run)
	return admin.New(admin.Options{
		Cluster: s.node, History: service, Activity: activity.New(s.node), Level: s.level, Bucket: s.bucket, Limits: s.settings.Limits, MaxCalls: s.settings.MaxCalls,
		Health: s.health, Balance: balance.New(s.node), Retire: retire.New(s.node, s.health), Many: many,
		Expiry:  expiries,
		Catalog: objects,
		Policy:  s.policy, Auth: s.access.tokens, Log: s.log,
	}), service
}
