package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/coveydb/covey/client"
)

func inspectCommand() *cobra.Command {
	c := newAdminCommand(&cobra.Command{
		Use:   "inspect NAME",
		Short: "Show an object's owner, replicas, positions, lag, usage and settings",
		Long: `Show an object's owner, replicas, positions, lag, usage and settings, without waking it.

A position is epoch/generation/length. The length counts bytes of log since the object
was created, and a lag is a difference of lengths.`,
		Example: `  covey inspect acme
  covey inspect acme --json | jq -r .owner`,
	})
	return c.onCluster(func(ctx context.Context, admin client.Admin, args []string) error {
		info, err := admin.Inspect(ctx, args[0])
		if err != nil {
			return err
		}
		return c.print(info, func(w io.Writer) { printObject(w, info) })
	})
}

func printObject(w io.Writer, o client.ObjectInfo) {
	t := newTable(w)
	t.row("object", o.Name)
	switch {
	case o.Owner != nil:
		t.row("owner", *o.Owner)
	case o.Sealed:
		t.row("owner", "none: it is sealed, and the bucket holds every write")
	default:
		t.row("owner", "none: its next call takes it over, or if too few replicas are left, covey recover")
	}
	printCard(t, o)
	t.row("epoch", o.Epoch)
	t.row("generation", o.Generation)
	if len(o.Set) > 0 {
		t.row("quorum", fmt.Sprintf("%d of %d", o.Quorum, len(o.Set)))
	}
	t.row("size", byteCount(o.SizeBytes))
	if r := o.Restorable; r != nil {
		// Rounded up, so that it is within the range.
		t.row("restorable", timeText(r.From.Add(time.Millisecond-1))+" to "+timeText(r.To))
	}
	if l := o.Loss; l != nil {
		t.row("accepted loss", fmt.Sprintf("at %s, of any writes after %s", timeText(l.Time), lastKept(l)))
	}
	t.row("usage", fmt.Sprintf("calls %d, rows written %d, pages read %d, run %.3f s", o.Usage.Calls, o.Usage.RowsWritten, o.Usage.PagesRead, o.Usage.RunSeconds))
	if len(o.Settings.Sources) > 0 {
		t.row("settings", settingsLine(o.Settings))
	}
	if o.Calls != nil {
		t.row("scheduled calls", callCounts(*o.Calls))
	}
	t.row()
	t.row("COPY", "ROLE", "POSITION", "LAG")
	for _, m := range o.Members {
		role, lag := m.Role, "-"
		if !m.Live {
			role += " (down)"
			// It has told this owner nothing, which must not look like an empty disk.
			if m.Position != nil && *m.Position == (client.Position{}) {
				m.Position = nil
			}
		}
		if m.Position != nil {
			lag = byteCount(m.LagBytes)
		}
		t.row(m.Name, role, positionText(m.Position), lag)
	}
	t.row("bucket", "-", positionText(&o.Bucket.Position), byteCount(o.Bucket.LagBytes))
	t.Flush()
	if o.Calls != nil {
		fmt.Fprintln(w)
		printCalls(w, o.Name, *o.Calls)
	}
}

func printCard(t table, o client.ObjectInfo) {
	if !o.Created.IsZero() {
		t.row("created", timeText(o.Created))
	}
	if o.Parent != "" {
		t.row("parent", o.Parent)
	}
	switch {
	case o.Expires.IsZero():
	case o.Settings.Protected:
		t.row("expires", timeText(o.Expires)+", but not while it is protected")
	default:
		t.row("expires", timeText(o.Expires))
	}
	if m := o.Migration; m != nil {
		t.row("migration", cmp.Or(m.Name, "none yet"))
		if m.Error != "" {
			t.row("migration error", m.Error)
		}
	}
}

func lastKept(l *client.Loss) string {
	if l.LastCommit.IsZero() {
		return "position " + positionText(&l.From)
	}
	return fmt.Sprintf("%s (position %s)", timeText(l.LastCommit), positionText(&l.From))
}
