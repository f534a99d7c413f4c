package cli

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/coveydb/covey/client"
)

func printNodes(w io.Writer, status client.ClusterStatus) {
	zoned := slices.ContainsFunc(status.Nodes, func(n client.NodeInfo) bool { return n.Zone != "" }) ||
		slices.ContainsFunc(status.Missing, func(n client.MissingNode) bool { return n.Zone != "" })
	t := newTable(w)
	row := func(zone string, cells ...any) {
		if zoned {
			cells = append(cells, cmp.Or(zone, "-"))
		}
		t.row(cells...)
	}
	row("ZONE", "NODE", "ID", "URL", "STATE", "UP", "OBJECTS", "COMMITS", "TAKEOVERS", "INCIDENTS", "REPLICA LAG", "BUCKET LAG", "VERSION")
	unknown := []any{"-", "-", "-", "-", "-", "-"}
	for _, n := range status.Nodes {
		load := unknown
		if l := n.Load; l != nil {
			load = []any{l.Resident, l.Commits, l.Takeovers, l.Incidents, byteCount(l.ReplicaLagBytes), byteCount(l.BucketLagBytes)}
		}
		row(n.Zone, slices.Concat([]any{n.Name, shortID(n.ID), n.URL, nodeState(n), ageText(n.Started)}, load, []any{n.Version})...)
	}
	for _, n := range status.Missing {
		row(n.Zone, slices.Concat([]any{n.Name, shortID(n.ID), n.URL, "missing", "-"}, unknown, []any{n.Version})...)
	}
	t.Flush()
	for _, n := range status.Nodes {
		if n.Problem != "" {
			t.row(n.Name + ": " + n.Problem)
		}
	}
	t.Flush()
}

func shortID(id string) string { return id[:min(len(id), 8)] }

func nodeState(n client.NodeInfo) string {
	switch {
	case n.Starting:
		return "starting"
	case n.Load == nil:
		return "unreachable"
	case n.Draining:
		return "draining"
	case n.Problem != "":
		return "not ready"
	case n.ShortOfDisk:
		return "short of disk"
	}
	return "ready"
}

func printHealth(w io.Writer, h client.Health) {
	t := newTable(w)
	t.row()
	t.row("etcd", placementText(h.Placement))
	for _, m := range h.Placement.Members {
		t.row("", "  "+memberText(m))
	}
	if h.Bucket.Up {
		t.row("bucket", h.Bucket.URL+" takes writes")
	} else {
		t.row("bucket", h.Bucket.URL+" is FAILING")
	}
	o := h.Objects
	t.row("objects", fmt.Sprintf("%d resident, %d short of copies, %d waiting for a vote", o.Resident, o.ShortOfCopies.Count, o.WaitingForVote.Count))
	if list := o.QuorumInOneZone; list.Count > 0 {
		t.row("", fmt.Sprintf("  %d with a quorum in one zone: %s", list.Count, namesText(list)))
	}
	if o.Unreported != nil {
		t.row("", "  not counting those of "+strings.Join(o.Unreported, ", "))
	}
	t.row("versions", versionsText(h.Nodes))
	t.Flush()
}

func placementText(p client.PlacementHealth) string {
	kind, members, up, state := "external", "endpoints", 0, "has a quorum"
	if p.Embedded {
		kind, members = "embedded", "members"
	}
	for _, m := range p.Members {
		if m.Up {
			up++
		}
	}
	if !p.Quorum {
		state = "has NO QUORUM"
	} else if p.Full {
		state = "is FULL"
	}
	return fmt.Sprintf("%s, %s, %d of %d %s up", kind, state, up, len(p.Members), members)
}

func memberText(m client.PlacementMember) string {
	parts := []string{strings.TrimSpace(m.Node + " " + m.Address)}
	if m.Zone != "" {
		parts = append(parts, "zone "+m.Zone)
	}
	if m.Leader {
		parts = append(parts, "leader")
	}
	if m.QuotaBytes > 0 {
		parts = append(parts, byteCount(uint64(m.Bytes))+" of "+byteCount(uint64(m.QuotaBytes)))
	}
	if !m.Up {
		parts = append(parts, "DOWN")
	}
	return strings.Join(parts, ", ")
}

func namesText(list client.ObjectList) string {
	const shown = 10
	names := strings.Join(list.Names[:min(len(list.Names), shown)], ", ")
	if list.Count > shown {
		return names + ", ..."
	}
	return names
}

func versionsText(nodes []client.NodeInfo) string {
	running := map[string]int{}
	for _, n := range nodes {
		running[n.Version]++
	}
	var parts []string
	for _, version := range slices.Sorted(maps.Keys(running)) {
		parts = append(parts, version+" on "+count(running[version], "node"))
	}
	return strings.Join(parts, ", ")
}

func printList(w io.Writer, heading string, lines []string) {
	fmt.Fprintln(w, heading)
	for _, line := range lines {
		fmt.Fprintln(w, "  -", printable(line))
	}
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
