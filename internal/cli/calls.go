package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/coveydb/covey/client"
)

// maxShownRunes is how much of an argument or an error a table has room for.
const maxShownRunes = 80

func callsCommand() *cobra.Command {
	c := newAdminCommand(&cobra.Command{
		Use:   "calls NAME",
		Short: "List, retry or drop an object's scheduled calls",
		Long: `List the calls that an object has scheduled and not yet made, without waking it. Those
that kept failing are set aside, and come first. They stay until they are retried or dropped.

--retry and --drop take a call's id, or "` + client.AllSetAside + `" for all that are set aside.`,
		Example: `  covey calls acme
  covey calls acme --retry set-aside
  covey calls acme --drop 1798866000000000`,
	})
	retry := c.Flags().String("retry", "", "try the call with this `ID` again now")
	drop := c.Flags().String("drop", "", "remove the call with this `ID`")
	limit := c.Flags().Int("limit", 100, "list at most `N`, up to 1000")
	c.showYesFlag()
	return c.onCluster(func(ctx context.Context, admin client.Admin, args []string) error {
		name := args[0]
		switch retries, drops := c.Flags().Changed("retry"), c.Flags().Changed("drop"); {
		case retries && drops:
			return errors.New("give either --retry or --drop")
		case (retries || drops) && *retry+*drop == "":
			return fmt.Errorf("give the id of a call, or %q", client.AllSetAside)
		case retries:
			n, err := admin.RetryCalls(ctx, name, *retry)
			if err != nil {
				return err
			}
			return c.say(map[string]int{"calls": n}, "%s of %s will be tried again.", count(n, "call"), name)
		case drops:
			return c.dropCalls(ctx, admin, name, *drop)
		}
		calls, err := admin.Calls(ctx, name, client.CallsOptions{Limit: *limit})
		if err != nil {
			return err
		}
		return c.print(calls, func(w io.Writer) {
			if len(calls.Calls) == 0 {
				fmt.Fprintf(w, "%s has no scheduled calls.\n", name)
				return
			}
			printCalls(w, name, calls)
		})
	})
}

func (c *adminCommand) dropCalls(ctx context.Context, admin client.Admin, name, id string) error {
	what := "call " + printable(id)
	if id == client.AllSetAside {
		what = "every set-aside call"
	}
	if err := c.confirm("drop %s of %s, for good", what, printable(name)); err != nil {
		return err
	}
	n, err := admin.DropCalls(ctx, name, id)
	if err != nil {
		return err
	}
	return c.say(map[string]int{"calls": n}, "Dropped %s of %s.", count(n, "call"), name)
}

func callCounts(calls client.ScheduledCalls) string {
	return fmt.Sprintf("%d pending, %d set aside", calls.Pending, calls.SetAside)
}

func printCalls(w io.Writer, name string, calls client.ScheduledCalls) {
	t := newTable(w)
	t.row("CALL", "OBJECT", "METHOD", "ARGUMENT", "NEXT TRY", "FAILURES", "ERROR")
	for _, c := range calls.Calls {
		next := "set aside"
		if !c.SetAside {
			next = timeText(c.Due)
		}
		t.row(c.ID, c.Object, c.Method, shortened(cmp.Or(string(c.Argument), "...")), next, c.Failures, shortened(c.Error))
	}
	t.Flush()
	if more := calls.Pending + calls.SetAside - len(calls.Calls); more > 0 {
		fmt.Fprintf(w, "... and %d more.\n", more)
	}
	if calls.SetAside > 0 {
		fmt.Fprintf(w, "To try again: covey calls %s --retry %s\n", name, client.AllSetAside)
	}
}

func shortened(text string) string {
	if runes := []rune(text); len(runes) > maxShownRunes {
		return string(runes[:maxShownRunes]) + "..."
	}
	return text
}
