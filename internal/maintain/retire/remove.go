package retire

import (
	"context"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/cluster/placement"
)

// Remove forgets a node that is missing, or does not answer.
func (s *Service) Remove(ctx context.Context, name string) error {
	store := s.node.Placement()
	if err := store.Refresh(ctx); err != nil {
		return call.Fail(call.CodeUnavailable, "%s was not removed, since that needs etcd: %v", name, err)
	}
	s.node.Refresh(ctx)
	var dead []placement.Node
	for _, k := range store.Absent() {
		if k.GoesBy(name) {
			dead = append(dead, k.Node)
		}
	}
	if dead == nil {
		live, err := s.node.Find(name)
		switch {
		case call.HasCode(err, call.CodeNotFound):
			return call.Fail(call.CodeNotFound, "there is no node named %q, live or missing", name)
		case err != nil:
			return err
		case live.Reachable:
			return call.Fail(call.CodeBadRequest, "%s is running: drain it with `covey drain`, and stop it", live.Name)
		}
		dead = append(dead, live.Node)
	}
	for _, n := range dead {
		if err := store.Remove(ctx, n); err != nil {
			return call.Fail(call.CodeUnavailable, "%s was not removed: %v", name, err)
		}
	}
	return nil
}
