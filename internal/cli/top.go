package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/clock"
	"github.com/coveydb/covey/internal/tenant/activity"
)

func activityCommands() []*cobra.Command {
	return []*cobra.Command{topCommand(), queriesCommand(), cancelCommand()}
}

func topCommand() *cobra.Command {
	c := newAdminCommand(&cobra.Command{
		Use:   "top",
		Short: "Show the busiest objects, live",
		Long: `Show the busiest objects of the cluster, with the work of their replicas. On a terminal
it redraws until Ctrl-C. With --once or --json, or into a pipe, it prints one sample.

ROWS/S are written, and PAGES/S read. RUN is the time in statements: 100% is one that
runs throughout. RUNNING counts the calls under way, those that wait included.`,
		Example: `  covey top
  covey top --sort memory --once
  covey top --json | jq -r '.objects[0].name'`,
	})
	var options client.TopOptions
	c.Flags().StringVar(&options.Sort, "sort", "run", "sort by this `FIGURE`: "+strings.Join(activity.Sorts(), ", "))
	c.Flags().IntVar(&options.Limit, "limit", 20, "list at most `N` objects")
	c.Flags().DurationVar(&options.Interval, "interval", time.Second, "the `DURATION` of a sample")
	once := c.Flags().Bool("once", false, "print one sample, and exit")
	_ = c.RegisterFlagCompletionFunc("sort", cobra.FixedCompletions(activity.Sorts(), cobra.ShellCompDirectiveNoFileComp))
	return c.onCluster(func(ctx context.Context, admin client.Admin, _ []string) error {
		sample := func() (client.Top, error) { return admin.Top(ctx, options) }
		if out := c.OutOrStdout(); !*once && !c.json && isTerminal(out) {
			return watchTop(ctx, out, sample, func() (width, height int) {
				width, height, _ = term.GetSize(int(out.(*os.File).Fd()))
				return width, height
			})
		}
		top, err := sample()
		if err != nil {
			return err
		}
		return c.print(top, func(w io.Writer) { printTop(w, top) })
	})
}

// watchTop outlasts a cluster that is away for a while. It changes no mode of the terminal, so Ctrl-C leaves nothing to undo.
func watchTop(ctx context.Context, out io.Writer, sample func() (client.Top, error), size func() (width, height int)) error {
	for ctx.Err() == nil {
		var text strings.Builder
		top, err := sample()
		switch {
		case err == nil:
			printTop(&text, top)
		case client.ErrorCode(err) == client.CodeUnavailable:
			fmt.Fprintln(&text, "No node answers. Trying again.\n"+printable(err.Error()))
		default:
			return err
		}
		width, height := size()
		if _, err := io.WriteString(out, screenful(text.String(), width, height)); err != nil {
			return err
		}
		if err != nil {
			clock.Sleep(ctx, clock.Real, time.Second)
		}
	}
	return nil
}

// screenful draws over the last one, which flickers less than to clear it. A size of zero is unknown.
func screenful(text string, width, height int) string {
	const home, clearLine, clearBelow = "\x1b[H", "\x1b[K", "\x1b[J"
	lines := strings.Split(strings.TrimSuffix(text, "\n"), "\n")
	if height > 1 {
		lines = lines[:min(len(lines), height-1)]
	}
	for i, line := range lines {
		if width > 1 {
			lines[i] = fmt.Sprintf("%.*s", width-1, line)
		}
	}
	return home + strings.Join(lines, clearLine+"\n") + clearLine + "\n" + clearBelow
}

// printTop has the warnings and the total first, where a short terminal keeps them.
func printTop(w io.Writer, top client.Top) {
	printUnanswered(w, top.Unanswered)
	t := newTable(w)
	row := func(name string, l client.Workload, nodes []string) {
		t.row(name, rateText(l.CallsPerSec), rateText(l.RowsWrittenPerSec), rateText(l.PagesReadPerSec), rateText(100*l.RunSecondsPerSec)+"%",
			l.RunningCalls, l.OpenTransactions, byteCount(uint64(max(0, l.MemoryBytes))), strings.Join(nodes, ","))
	}
	t.row("OBJECT", "CALLS/S", "ROWS/S", "PAGES/S", "RUN", "RUNNING", "OPEN TXNS", "MEMORY", "NODES")
	row("(all)", top.Total, []string{"-"})
	for _, o := range top.Objects {
		row(o.Name, o.Workload, o.Nodes)
	}
	t.Flush()
}

func rateText(rate float64) string {
	if rate > 0 && rate < 10 {
		return fmt.Sprintf("%.1f", rate)
	}
	return fmt.Sprintf("%.0f", rate)
}

func printUnanswered(w io.Writer, nodes []client.SilentNode) {
	for _, n := range nodes {
		fmt.Fprintf(w, "%s did not answer, so its work is missing: %s\n", printable(n.Name), printable(n.Problem))
	}
}
