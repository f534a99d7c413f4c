package server

import (
	"context"
	"fmt"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/many/migrate"
	"github.com/coveydb/covey/internal/tenant/policy"
)

// loadPolicy comes before the node starts, since peers may send it calls at once.
func (s *Server) loadPolicy(ctx context.Context) (err error) {
	s.policyRequests = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "covey_policy_bucket_requests_total", Help: "Requests to the bucket for settings, revocations and schemas.",
	}, []string{"op"})
	counted := bucket.Counted(s.bucket, func(_ context.Context, op, _ string, _ int, _ error) { s.policyRequests.WithLabelValues(op).Inc() })
	if s.policy, err = policy.Load(ctx, policy.Options{Bucket: counted, Level: s.level, Limits: s.settings.Limits}); err != nil {
		return fmt.Errorf("--bucket %s: %w", s.settings.Bucket, err)
	}
	s.access.tokens.Heed(s.policy)
	s.schemas = migrate.NewLibrary(counted, s.policy, s.log)
	return nil
}

// followPolicy keeps the policy up to date.
func (s *Server) followPolicy() {
	s.metrics.MustRegister(s.policyRequests)
	s.policy.Join(policy.Node{Cluster: s.node, Engine: s.node.Engine(), Failures: s.node.Failures()})
	s.background(s.policy.Run)
}
