// Package health tells an operator the truth about a cluster: its nodes, etcd, the bucket
// and the objects, and whether a node can be stopped. It asks each of them anew, waits
// for none for long, and needs none of them to answer.
package health

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/cluster/placement"
	"github.com/coveydb/covey/internal/node"
	"github.com/coveydb/covey/internal/protocol"
)

const (
	topicReport = "health.report"
	topicCopies = "health.copies"
	// patience is how long a node has for its report, and probeTime its own part in that.
	patience  = 4 * time.Second
	probeTime = 3 * time.Second
	maxNames  = 100
)

// Service asks every node, and answers the others for this one. It is a Prometheus collector.
type Service struct{ node *node.Node }

// New returns the service of a node.
func New(n *node.Node) *Service {
	s := &Service{n}
	n.Answer(topicReport, node.Answering(s.localReport))
	n.Answer(topicCopies, node.Answering(func(context.Context, struct{}) (Copies, error) {
		return s.countCopies(s.node.Objects().Residencies()), nil
	}))
	return s
}

// Status lists the live nodes and the missing ones. It makes no request, unless it is to ask each node for its load.
func (s *Service) Status(ctx context.Context, load bool) client.ClusterStatus {
	status := client.ClusterStatus{
		Self: string(s.node.ID()), Nodes: []client.NodeInfo{}, Missing: []client.MissingNode{}, FormatLevel: int(s.node.Objects().Level.Level()),
	}
	for _, n := range s.node.Nodes() {
		status.Nodes = append(status.Nodes, client.NodeInfo{
			Name: n.Name, ID: string(n.ID), URL: n.ClientURL, PeerAddr: n.PeerAddr, Zone: n.Zone, Version: n.Version,
			Started: n.Started.UTC(), Reachable: n.Reachable, Draining: n.Draining, Starting: n.Starting, ShortOfDisk: n.ShortOfDisk,
			ReadsFormatLevel: int(n.Reads()), AllowsFormatLevel: int(n.Allows()),
		})
	}
	for _, n := range s.node.Placement().Missing() {
		// The two lists are read a moment apart.
		if !slices.ContainsFunc(status.Nodes, func(live client.NodeInfo) bool { return live.ID == string(n.ID) }) {
			status.Missing = append(status.Missing, client.MissingNode{
				Name: n.Name, ID: string(n.ID), URL: n.ClientURL, Zone: n.Zone, Version: n.Version, Since: n.Since.UTC(), Stopped: n.Stopped,
			})
		}
	}
	slices.SortFunc(status.Nodes, func(a, b client.NodeInfo) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID)) })
	slices.SortStableFunc(status.Missing, func(a, b client.MissingNode) int { return cmp.Compare(a.Name, b.Name) })
	var asking sync.WaitGroup
	for i := range status.Nodes {
		if load {
			asking.Go(func() { s.addLoad(ctx, &status.Nodes[i]) })
		}
	}
	asking.Wait()
	return status
}

func (s *Service) addLoad(ctx context.Context, n *client.NodeInfo) {
	load, err := s.node.Load(ctx, protocol.NodeID(n.ID))
	if err != nil {
		n.Problem = "it did not report its load: " + err.Error()
		return
	}
	n.Problem, n.Load = load.Problem, &client.NodeLoad{
		Resident: load.Resident, Calls: load.Calls, Commits: load.Commits, ReleaseSeconds: load.ReleaseSeconds,
		Takeovers: load.Takeovers, Incidents: load.Incidents, ReplicaLagBytes: load.ReplicaLagBytes, BucketLagBytes: load.BucketLagBytes,
	}
}

// survey is one look at the cluster.
type survey struct {
	client.Health
	etcd     placement.Health
	reports  []node.Reply[report]
	replicas int
}

// Check looks at everything.
func (s *Service) Check(ctx context.Context) client.Health {
	v := s.survey(ctx)
	v.Problems = v.problems()
	return v.Health
}

func (s *Service) survey(ctx context.Context) *survey {
	v := &survey{replicas: s.node.Objects().Settings.Replicas}
	s.node.Refresh(ctx)
	var asking sync.WaitGroup
	asking.Go(func() { v.reports = node.AskAll[report](ctx, s.node, patience, topicReport, struct{}{}) })
	v.etcd = s.node.Placement().Check(ctx)
	v.ClusterStatus = s.Status(ctx, true)
	asking.Wait()
	v.Placement = describe(v.etcd)
	v.Bucket.URL = s.node.Objects().Settings.Bucket
	var short, oneZone client.ObjectList
	var unvoted []string
	for _, r := range v.reports {
		if r.Err != nil {
			v.Objects.Unreported = append(v.Objects.Unreported, r.Name)
			continue
		}
		if problem := r.Answer.BucketProblem; problem != "" {
			v.Bucket.Failing, v.Bucket.Problem = append(v.Bucket.Failing, r.Name), problem
		}
		copies := r.Answer.Copies
		v.Objects.Resident += copies.Resident
		short, oneZone, unvoted = join(short, copies.Short), join(oneZone, copies.OneZone), append(unvoted, r.Answer.Unvoted...)
	}
	v.Bucket.Up = v.Bucket.Failing == nil
	slices.Sort(unvoted)
	v.Objects.ShortOfCopies, v.Objects.QuorumInOneZone, v.Objects.WaitingForVote = short, oneZone, listOf(slices.Compact(unvoted))
	return v
}

func describe(etcd placement.Health) client.PlacementHealth {
	described := client.PlacementHealth{Embedded: etcd.Embedded, Quorum: etcd.Quorum, Full: etcd.Full, Members: []client.PlacementMember{}}
	for _, m := range etcd.Members {
		member := client.PlacementMember{Address: m.Address, Node: m.Holder.Name, Zone: m.Holder.Zone, Up: m.Err == nil, Leader: m.Leads, Bytes: m.Bytes, QuotaBytes: m.QuotaBytes}
		if m.Err != nil {
			member.Problem = m.Err.Error()
		}
		described.Members = append(described.Members, member)
	}
	return described
}

func listOf(names []string) client.ObjectList {
	slices.Sort(names)
	return client.ObjectList{Count: len(names), Names: append([]string{}, names[:min(len(names), maxNames)]...)}
}

func join(a, b client.ObjectList) client.ObjectList {
	return client.ObjectList{Count: a.Count + b.Count, Names: listOf(slices.Concat(a.Names, b.Names)).Names}
}

// Warnings says, with no request, what keeps a node that is ready from opening objects.
func (s *Service) Warnings() (warnings []string) {
	if !s.node.Placement().Healthy() {
		warnings = append(warnings, "etcd has no quorum, or is out of reach: only resident objects are served")
	} else if s.node.Placement().Full() {
		warnings = append(warnings, etcdIsFull)
	}
	return warnings
}
