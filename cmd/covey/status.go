package main

import (
	"context"
	"io"

	"github.com/spf13/cobra"

	"github.com/coveydb/covey/client"
)

func statusCommand() *cobra.Command {
	c := newAdminCommand(&cobra.Command{
		Use:   "status",
		Short: "List the live nodes, with their health and load",
		Long: `List the live nodes, with their health and load.

OBJECTS counts those that a node owns now. The totals count from its start. The lags
are those of its object that is furthest behind.`,
		Example: `  covey status
  covey status --json | jq -r '.nodes[].url'`,
	})
	return c.onCluster(func(ctx context.Context, admin client.Admin, _ []string) error {
		nodes, err := admin.Nodes(ctx, client.NodesOptions{Load: true})
		if err != nil {
			return err
		}
		return c.print(map[string]any{"nodes": nodes}, func(w io.Writer) { printNodes(w, nodes) })
	})
}

func printNodes(w io.Writer, nodes []client.NodeInfo) {
	t := newTable(w)
	t.row("NODE", "ID", "URL", "STATE", "UP", "OBJECTS", "COMMITS", "TAKEOVERS", "INCIDENTS", "REPLICA LAG", "BUCKET LAG", "VERSION")
	for _, n := range nodes {
		load := []any{"-", "-", "-", "-", "-", "-"}
		if l := n.Load; l != nil {
			load = []any{l.Resident, l.Commits, l.Takeovers, l.Incidents, byteCount(l.ReplicaLagBytes), byteCount(l.BucketLagBytes)}
		}
		cells := []any{n.Name, n.ID[:min(len(n.ID), 8)], n.URL, nodeState(n), ageText(n.Started)}
		t.row(append(append(cells, load...), n.Version)...)
	}
	t.Flush()
	for _, n := range nodes {
		if n.Problem != "" {
			t.row(n.Name + ": " + n.Problem)
		}
	}
	t.Flush()
}

func nodeState(n client.NodeInfo) string {
	switch {
	case n.Load == nil:
		return "unreachable"
	case n.Draining:
		return "draining"
	case n.Problem != "":
		return "not ready"
	}
	return "ready"
}

func drainCommand() *cobra.Command {
	c := newAdminCommand(&cobra.Command{
		Use:   "drain NODE",
		Short: "Hand a node's objects over to the other nodes",
		Long: `Hand a node's objects over to the other nodes, with no failed call. NODE is a name
or an id from ` + "`covey status`" + `.

The node goes on forwarding calls, but owns nothing until it is started again. SIGTERM
drains a node by itself.`,
		Example: "  covey drain db2",
	})
	return c.onCluster(func(ctx context.Context, admin client.Admin, args []string) error {
		if err := admin.Drain(ctx, args[0]); err != nil {
			return err
		}
		return c.say(map[string]any{"node": args[0], "draining": true}, "%s is drained: it owns no object, and can be stopped.", printable(args[0]))
	})
}
