package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/coveydb/covey/client"
)

func historyCommand() *cobra.Command {
	c := newAdminCommand(&cobra.Command{
		Use:   "history NAME",
		Short: "List an object's takeovers, with their votes",
		Long: `List the records of an object's takeovers, newest first. A takeover leaves one when
the owner before it did not hand the object over.

--verify checks every record's signatures, its place in the chain and its verdict. If
one fails, it says which, and the exit status is 1.`,
		Example: `  covey history acme
  covey history acme --verify`,
	})
	var options client.HistoryOptions
	c.Flags().BoolVar(&options.Verify, "verify", false, "check the whole chain, and fail if a record does")
	c.Flags().IntVar(&options.Limit, "limit", 100, "list at most `N` records")
	return c.onCluster(func(ctx context.Context, admin client.Admin, args []string) error {
		history, err := admin.History(ctx, args[0], options)
		if err == nil {
			err = c.print(history, func(w io.Writer) { printHistory(w, history, options.Verify) })
		}
		if err != nil || !options.Verify || history.Failed == 0 {
			return err
		}
		var failures []string
		for _, t := range history.Transitions {
			if t.Problem != "" {
				failures = append(failures, printable(t.Key+": "+t.Problem))
			}
		}
		return fmt.Errorf("%d of %s failed verification:\n  %s", history.Failed, count(history.Checked, "record"), strings.Join(failures, "\n  "))
	})
}

func printHistory(w io.Writer, history client.History, verified bool) {
	if len(history.Transitions) == 0 {
		fmt.Fprintf(w, "%s has no record of a takeover.\n", history.Name)
		return
	}
	t := newTable(w)
	t.row("TIME", "EPOCH", "OWNER", "SOURCE", "VERDICT", "VOTES", "CHECK")
	for _, r := range history.Transitions {
		check := "ok"
		if r.Problem != "" {
			check = "FAILED"
		}
		if r.Verdict == nil {
			t.row("?", "?", "?", "?", "?", "?", check)
			continue
		}
		var votes []string
		for _, vote := range r.Votes {
			votes = append(votes, vote.Node+" "+vote.Vote)
		}
		t.row(timeText(r.Time), fmt.Sprintf("%d -> %d", r.FromEpoch, r.Epoch), r.FromOwner+" -> "+r.Owner,
			cmp.Or(r.Source, "bucket"), verdictText(r), strings.Join(votes, ", "), check)
	}
	t.Flush()
	if history.More {
		fmt.Fprintln(w, "There are older records: see --limit.")
	}
	if verified && history.Failed == 0 {
		fmt.Fprintf(w, "Verified %s: the signatures, the chain and the verdicts hold.\n", count(history.Checked, "record"))
	}
}

func verdictText(t client.Transition) string {
	text := fmt.Sprintf("%s, %d of %d votes", t.Verdict.Outcome, t.Verdict.Votes, t.Verdict.Required)
	switch {
	case t.Verdict.Outcome == "QuorumMiss":
		text += ", loss accepted"
	case t.Refusal != nil:
		text += ", after catching up"
	}
	return text
}
