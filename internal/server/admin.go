package server

import (
	"context"
	"net/http"
	"sync"

	"github.com/coveydb/covey/internal/admin"
	"github.com/coveydb/covey/internal/history"
)

// startAdmin starts the collection of garbage, and returns the admin routes.
func (s *Server) startAdmin() http.Handler {
	service := history.New(history.Options{
		Cluster: s.node, Archive: s.node.Archive(), Retention: s.settings.Retention,
		CollectInterval: s.settings.CollectInterval, TempDir: s.store.TempDir(), Log: s.log,
	})
	ctx, stop := context.WithCancel(context.Background())
	var collector sync.WaitGroup
	collector.Go(func() { service.Run(ctx) })
	s.closers = append(s.closers, func() { stop(); collector.Wait() })
	return admin.New(admin.Options{Cluster: s.node, History: service, Limits: s.settings.Limits, Auth: s.access.tokens, Log: s.log})
}
