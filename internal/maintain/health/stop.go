package health

import (
	"context"
	"slices"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/cluster/placement"
	"github.com/coveydb/covey/internal/node"
)

// CanStop says whether the cluster would go on with no harm if a node stopped now, and whether the node could then start again.
func (s *Service) CanStop(ctx context.Context, name string) (client.StopVerdict, error) {
	v := s.survey(ctx)
	stopping, err := s.node.Find(name)
	if err != nil {
		// One that is down has nothing to stop.
		if call.HasCode(err, call.CodeNotFound) && slices.ContainsFunc(s.node.Placement().Absent(), func(k placement.Known) bool { return k.GoesBy(name) }) {
			return client.StopVerdict{Node: name, CanStop: true, Reasons: []string{}}, nil
		}
		return client.StopVerdict{}, err
	}
	reasons := append([]string{}, slices.Concat(v.etcdOutages(), v.bucketProblems(), v.voteProblems(), v.harmsOfStopping(stopping))...)
	return client.StopVerdict{Node: stopping.Name, CanStop: len(reasons) == 0, Reasons: reasons, Unchecked: v.Objects.Unreported}, nil
}

func (v *survey) harmsOfStopping(stopping node.NodeStatus) (f findings) {
	f.addIf(v.etcd.Quorum && !v.etcd.SurvivesWithout(v.etcd.SeatOf(stopping.Node)), "etcd would lose its quorum")
	ready, needing := 0, 0
	for _, r := range v.reports {
		needing += r.Answer.Copies.Needing[stopping.ID]
		if r.ID == stopping.ID {
			continue
		}
		// Its objects may have no other copy than the one that would stop.
		f.addIf(failedToReport(r) && !r.Draining, "%s does not answer", r.Name)
		f.addIf(r.Starting, "%s is still starting", r.Name)
		if slices.ContainsFunc(v.Nodes, func(n client.NodeInfo) bool { return n.ID == string(r.ID) && n.Load != nil && n.Problem == "" }) {
			ready++
		}
	}
	wanted := max(1, copiesToKeep(v.replicas))
	f.addIf(ready < wanted, "too few other nodes are ready: %d, and %d are needed", ready, wanted)
	f.addIf(needing > 0, "objects would be left with fewer than %d copies: %d of them", copiesToKeep(v.replicas), needing)
	return f
}
