package cli

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"iter"
	"strings"

	"github.com/spf13/cobra"

	"github.com/coveydb/covey/client"
)

func lsCommand() *cobra.Command {
	c := newAdminCommand(&cobra.Command{
		Use:   "ls [PREFIX]",
		Short: "List objects by name",
		Long: `List the names of objects, in order, one to a line. It wakes none of them.

--long and --sort read the catalog, which may lag by seconds: see covey catalog.`,
		Example: `  covey ls
  covey ls tenant-
  covey ls --long --sort size
  covey ls --json | jq '.objects | length'`,
	})
	long := c.Flags().BoolP("long", "l", false, "add each object's size, state, owner, times and labels")
	sort := c.Flags().String("sort", "name", "order by `KEY`, largest or newest first: "+strings.Join(sortKeys(), ", "))
	cobra.CheckErr(c.RegisterFlagCompletionFunc("sort", cobra.FixedCompletions(sortKeys(), cobra.ShellCompDirectiveNoFileComp)))
	var order listOrder
	c.PreRunE = func(*cobra.Command, []string) (err error) {
		order, err = findOrder(*sort)
		return err
	}
	return c.onCluster(func(ctx context.Context, admin client.Admin, args []string) error {
		prefix, write := "", writeNames
		if len(args) > 0 {
			prefix = args[0]
		}
		if c.json {
			write = writeNamesAsJSON
		}
		names := admin.Objects(ctx, prefix)
		if *long || c.Flags().Changed("sort") {
			objects, err := readCatalog(ctx, admin, prefix, order)
			if err != nil {
				return err
			}
			if *long {
				return c.print(inertJSON{map[string]any{"objects": objects}}, func(w io.Writer) { printLong(w, objects, order) })
			}
			names = namesOf(objects)
		}
		out := bufio.NewWriter(c.OutOrStdout())
		defer out.Flush()
		if err := write(out, names); err != nil {
			return err
		}
		return out.Flush()
	})
}

func writeNames(w io.Writer, names iter.Seq2[string, error]) error {
	for name, err := range names {
		if err == nil {
			_, err = fmt.Fprintln(w, name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// writeNamesAsJSON leaves the document open on an error, so that nothing takes a part for the whole.
func writeNamesAsJSON(w io.Writer, names iter.Seq2[string, error]) error {
	const opening = `{"objects": [`
	before, ending := opening, opening+"]}\n"
	for name, err := range names {
		if err == nil {
			// A name has nothing that JSON and Go would quote differently.
			_, err = fmt.Fprintf(w, "%s\n  {\"name\": %q}", before, name)
		}
		if err != nil {
			return err
		}
		before, ending = ",", "\n]}\n"
	}
	_, err := io.WriteString(w, ending)
	return err
}
