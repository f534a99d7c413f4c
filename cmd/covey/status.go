package main

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/coveydb/covey/client"
)

func statusCommand() *cobra.Command {
	c := newAdminCommand(&cobra.Command{
		Use:   "status",
		Short: "List the live nodes, with their health and load",
		Long: `List the live nodes, with their health and load.

OBJECTS counts those that a node owns now. The totals count from its start. The lags
are those of its object that is furthest behind. The format level rises once every
live node has been upgraded, and older releases can then no longer join.`,
		Example: `  covey status
  covey status --json | jq -r '.nodes[].url'`,
	})
	return c.onCluster(func(ctx context.Context, admin client.Admin, _ []string) error {
		status, err := admin.Status(ctx, client.NodesOptions{Load: true})
		if err != nil {
			return err
		}
		return c.print(status, func(w io.Writer) {
			printNodes(w, status.Nodes)
			printFormatLevel(w, status)
		})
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

// printFormatLevel also names the nodes that keep the cluster from a level which another knows.
func printFormatLevel(w io.Writer, status client.ClusterStatus) {
	level, newest := status.FormatLevel, status.FormatLevel
	var older, holding []string
	for _, n := range status.Nodes {
		if newest = max(newest, n.ReadsFormatLevel); n.ReadsFormatLevel <= level {
			older = append(older, printable(n.Name))
		} else if n.AllowsFormatLevel <= level {
			holding = append(holding, printable(n.Name))
		}
	}
	fmt.Fprintf(w, "\nFormat level %d.", level)
	if newest > level && older != nil {
		fmt.Fprintf(w, " Level %d waits for the upgrade of %s.", newest, strings.Join(older, ", "))
	}
	if holding != nil {
		fmt.Fprintf(w, " It is held by --max-format-level on %s.", strings.Join(holding, ", "))
	}
	if older == nil && holding == nil && newest > level {
		fmt.Fprint(w, " It is about to rise.")
	}
	fmt.Fprintln(w)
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
