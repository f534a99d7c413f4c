package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/coveydb/covey/client"
)

func moveCommand() *cobra.Command {
	c := newAdminCommand(&cobra.Command{
		Use:   "move NAME NODE",
		Short: "Make a node the owner of an object",
		Long: `Make a node the owner of an object, and wake the object there if it is idle.

The object is copied first, while it serves. Its calls then pause for a moment. The move waits
for long statements and open transactions, and ends only those that outlast that wait.`,
		Example: "  covey move acme db2",
	})
	return c.onCluster(func(ctx context.Context, admin client.Admin, args []string) error {
		shown := c.newProgress()
		shown.wait("moving")
		moved, err := admin.Move(ctx, args[0], args[1])
		switch shown.end(); {
		case err != nil:
			return err
		case moved.From == "":
			return c.say(moved, "%s is on %s.", moved.Name, printable(moved.Owner))
		}
		return c.say(moved, "%s has moved from %s to %s.", moved.Name, printable(moved.From), printable(moved.Owner))
	})
}

func rebalanceCommand() *cobra.Command {
	c := newAdminCommand(&cobra.Command{
		Use:   "rebalance",
		Short: "Even out the owners and the copies of the resident objects",
		Long: `Even out the owners and the copies of the resident objects over the nodes, as far as their
zones allow, and return when that is done. Idle objects need none: they spread as they wake.

At most four objects are copied at once. Ctrl-C stops it safely, and a second run goes on.`,
		Example: `  covey rebalance --dry-run
  covey rebalance --rate 100`,
	})
	var options client.RebalanceOptions
	c.Flags().BoolVar(&options.DryRun, "dry-run", false, "list the moves, and make none")
	c.Flags().Float64Var(&options.Rate, "rate", 20, "move at most `N` objects a second")
	return c.onCluster(func(ctx context.Context, admin client.Admin, _ []string) error {
		if !(options.Rate > 0) {
			return errors.New("--rate must be more than 0")
		}
		shown := c.newProgress()
		shown.wait("planning")
		options.Progress = shown.itemsOrLines("moving")
		result, err := admin.Rebalance(ctx, options)
		if shown.end(); err != nil {
			return err
		}
		if len(result.Failures) > 0 {
			err = fmt.Errorf("%s could not be moved; a second run tries again", count(len(result.Failures), "object"))
		}
		return errors.Join(c.print(result, func(w io.Writer) { printRebalance(w, result) }), err)
	})
}

func printRebalance(w io.Writer, r client.Rebalanced) {
	t := newTable(w)
	if r.DryRun && len(r.Moves) > 0 {
		t.row("OBJECT", "SET, OWNER FIRST", "WOULD BE")
		for _, m := range r.Moves {
			t.row(m.Name, strings.Join(m.From, " "), strings.Join(m.To, " "))
		}
		t.row()
	}
	for _, f := range r.Failures {
		t.row(f.Name + ": failed: " + f.Message)
	}
	t.Flush()
	t.row("NODE", "OWNS", "COPIES")
	for _, n := range r.Nodes {
		t.row(n.Name, fmt.Sprintf("%d -> %d", n.Before.Owned, n.After.Owned), fmt.Sprintf("%d -> %d", n.Before.Copies, n.After.Copies))
	}
	t.Flush()
	switch {
	case len(r.Moves) == 0:
		fmt.Fprintln(w, "\nThe nodes are even: nothing needs to move.")
	case r.DryRun:
		fmt.Fprintf(w, "\nIt would move %s. Nothing was changed.\n", count(len(r.Moves), "object"))
	case r.Skipped > 0:
		fmt.Fprintf(w, "\nMoved %s, and left %d that had gone idle or changed hands meanwhile.\n", count(r.Moved, "object"), r.Skipped)
	default:
		fmt.Fprintf(w, "\nMoved %s.\n", count(r.Moved, "object"))
	}
}
