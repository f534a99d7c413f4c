package admin

import (
	"cmp"
	"context"
	"net/http"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/protocol"
)

// maxLoadRequests bounds the nodes that are asked for their load at once.
const maxLoadRequests = 64

func (h *handler) nodes(_ http.ResponseWriter, r *http.Request) (any, error) {
	q := readQuery(r)
	load := q.flag("load")
	if err := q.done(); err != nil {
		return nil, err
	}
	nodes := []client.NodeInfo{}
	for _, n := range h.Cluster.Nodes() {
		nodes = append(nodes, client.NodeInfo{
			Name: n.Name, ID: string(n.ID), URL: n.ClientURL, PeerAddr: n.PeerAddr, Version: n.Version,
			Started: n.Started.UTC(), Reachable: n.Reachable, Draining: n.Draining,
			ReadsFormatLevel: int(n.Reads()), AllowsFormatLevel: int(n.Allows()),
		})
	}
	slices.SortFunc(nodes, func(a, b client.NodeInfo) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID)) })
	if load {
		var group errgroup.Group
		group.SetLimit(maxLoadRequests)
		for i := range nodes {
			group.Go(func() error { h.addLoad(r.Context(), &nodes[i]); return nil })
		}
		_ = group.Wait()
	}
	return client.ClusterStatus{Nodes: nodes, FormatLevel: int(h.Level.Level())}, nil
}

func (h *handler) addLoad(ctx context.Context, n *client.NodeInfo) {
	load, err := h.Cluster.Load(ctx, protocol.NodeID(n.ID))
	if err != nil {
		n.Problem = "it did not report its load: " + err.Error()
		return
	}
	n.Problem, n.Load = load.Problem, &client.NodeLoad{
		Resident: load.Resident, Calls: load.Calls, Commits: load.Commits, ReleaseSeconds: load.ReleaseSeconds,
		Takeovers: load.Takeovers, Incidents: load.Incidents, ReplicaLagBytes: load.ReplicaLagBytes, BucketLagBytes: load.BucketLagBytes,
	}
}

func (h *handler) drain(_ http.ResponseWriter, r *http.Request) (any, error) {
	if err := readBody(r, &struct{}{}); err != nil {
		return nil, err
	}
	name := r.PathValue("node")
	return map[string]any{"node": name, "draining": true}, h.Cluster.DrainNode(r.Context(), name)
}
