package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"

	"github.com/gofrs/flock"
	"github.com/spf13/cobra"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/call"
)

type changesFlags struct {
	prefix, after, cursor string
	tables                []string
	follow                bool
}

func changesCommand() *cobra.Command {
	c := newAdminCommand(&cobra.Command{
		Use:   "changes NAME",
		Short: "Print an object's changes as JSON lines, and wait for more",
		Long: `Print each transaction of an object as a line of JSON, in order, and wait for more.
The object needs "covey set NAME capture=true", or a prefix that has it.

With --cursor, the position is kept in a file, and the next run goes on from there. It is
saved after the lines that it covers, so a run that is killed may print some again.

With --prefix in place of NAME, follow every object of that prefix that has capture=true,
also those that are made later. That takes an admin token. An object whose changes cannot
be read is named on standard error, and the others go on.`,
		Example: `  covey changes acme
  covey changes acme --after 3-4096 --tables orders,items --follow=false
  covey changes --prefix tenant- --cursor warehouse.cursor | ./load`,
	})
	var f changesFlags
	c.addNameFlag(&f.prefix, "prefix", "in place of NAME: every object whose name starts with this `PREFIX`", call.NamePrefix)
	c.Flags().StringVar(&f.cursor, "cursor", "", "`FILE` that keeps the position of each object")
	c.Flags().StringVar(&f.after, "after", "", "begin after this `POSITION`, of an event or an export, or now, unless the cursor has one (default the oldest)")
	c.Flags().StringSliceVar(&f.tables, "tables", nil, "only the changes of these `TABLES`, with commas")
	c.Flags().BoolVar(&f.follow, "follow", true, "wait for more; --follow=false ends at the present")
	c.Flags().Lookup("json").Hidden = true
	c.use = func() string {
		if f.prefix != "" {
			return "changes --prefix PREFIX"
		}
		return c.Use
	}
	c.RunE = func(_ *cobra.Command, args []string) error {
		if f.prefix != "" && f.after != "" {
			return errors.New("--after is the position of one object: with --prefix, keep them all in a file with --cursor")
		}
		cluster, err := c.remote.connect(c.Context())
		if err != nil {
			return err
		}
		defer cluster.Close()
		return c.printChanges(cluster, f, args)
	}
	return c.Command
}

func (c *adminCommand) printChanges(cluster *client.Client, f changesFlags, args []string) error {
	ctx, stop := interruptible(c.Context())
	defer stop()
	if f.cursor != "" {
		// Beside the cursor, which each save replaces.
		lock := flock.New(f.cursor + ".lock")
		defer lock.Close()
		if locked, err := lock.TryLock(); !locked {
			return fmt.Errorf("--cursor: %w", cmp.Or(err, fmt.Errorf("%s is in use by another run", f.cursor)))
		}
	}
	if f.prefix != "" {
		if settings, err := cluster.Admin().PrefixSettings(ctx, f.prefix); err == nil && !settings.Capture {
			fmt.Fprintf(c.ErrOrStderr(), "Note: the prefix %s does not have capture=true, so only those of its objects that do are followed.\n", f.prefix)
		}
	}
	out, err := openFeedOutput(c.OutOrStdout(), f.cursor, stop)
	if err != nil {
		return err
	}
	var failed []string
	for e, failure := range f.events(ctx, cluster, out, args) {
		switch {
		case failure == nil:
			out.print(e)
		case ctx.Err() != nil:
		case e.Object == "":
			err = failure
		default:
			failed = append(failed, e.Object)
			fmt.Fprintf(c.ErrOrStderr(), "%s: %s\n", e.Object, printable(failure.Error()))
		}
	}
	if err == nil && failed != nil && !f.follow {
		err = fmt.Errorf("%s failed: %s", count(len(failed), "object"), someOf(failed))
	}
	return errors.Join(err, out.flush())
}

func (f changesFlags) events(ctx context.Context, cluster *client.Client, out *feedOutput, args []string) iter.Seq2[client.ObjectEvent, error] {
	positions := out.positionsOf(f.prefix)
	if f.prefix != "" {
		return cluster.Admin().Changes(ctx, f.prefix, client.PrefixChangesOptions{After: positions, Tables: f.tables, UntilNow: !f.follow, Passed: out.pass})
	}
	name := strings.ToLower(args[0])
	options := client.ChangesOptions{After: f.after, Tables: f.tables, UntilNow: !f.follow, Passed: func(position string) { out.pass(name, position) }}
	if kept, ok := positions[name]; ok {
		options.After = kept
	}
	return func(yield func(client.ObjectEvent, error) bool) {
		for e, err := range cluster.Object(args[0]).Changes(ctx, options) {
			if err != nil {
				yield(client.ObjectEvent{}, err)
				return
			}
			if !yield(client.ObjectEvent{Object: name, Event: e}, nil) {
				return
			}
		}
	}
}
