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

type wholeHistory struct {
	client.History
	Operations     []client.Operation `json:"operations"`
	MoreOperations bool               `json:"more_operations"`
}

func historyCommand() *cobra.Command {
	c := newAdminCommand(&cobra.Command{
		Use:   "history NAME",
		Short: "List an object's operations and takeovers",
		Long: `List an object's creations, forks, imports, restores and deletions, newest first, each
with the command that undoes it. That also works for a deleted object.

Then list the records of its takeovers, with their votes. A takeover leaves one when
the owner before it did not hand the object over.

--verify checks every record's signatures, its place in the chain and its verdict. If
one fails, it says which, and the exit status is 1.`,
		Example: `  covey history acme
  covey history acme --verify`,
	})
	var options client.HistoryOptions
	c.Flags().BoolVar(&options.Verify, "verify", false, "check the whole chain, and fail if a record does")
	c.Flags().IntVar(&options.Limit, "limit", 100, "list at most `N` operations, and as many records")
	return c.onCluster(func(ctx context.Context, admin client.Admin, args []string) error {
		history, err := admin.History(ctx, args[0], options)
		if err != nil && client.ErrorCode(err) != client.CodeNotFound {
			return err
		}
		operations, unlisted := admin.Operations(ctx, args[0], client.OperationsOptions{Limit: options.Limit})
		switch {
		case err != nil && unlisted != nil:
			return err
		case err != nil:
			// A deletion ends the chain of takeovers.
			history = client.History{Name: operations.Name, Transitions: []client.Transition{}}
		case unlisted != nil:
			// A node of the first release, or a damaged history, must not hide the takeovers.
			c.warn("the operations cannot be listed: " + unlisted.Error())
		}
		err = c.print(wholeHistory{history, operations.Operations, operations.More}, func(w io.Writer) {
			printOperations(w, operations)
			printHistory(w, history, options.Verify)
		})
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
