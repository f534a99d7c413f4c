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

func setCommand() *cobra.Command {
	c := newAdminCommand(&cobra.Command{
		Use:   "set (NAME | --prefix PREFIX) [KEY=VALUE...]",
		Short: "Change or show the settings of an object, or the defaults of a prefix",
		Long: `Change the settings of an object, or the defaults of every object whose name begins with
a prefix. With no KEY=VALUE, show them.

  block=none|writes|all     refuse its writes, or all its calls
  max_size_mb=N             bound its database, in place of OBJECT_DB_MAX_MB
  max_calls_per_sec=N       refuse the calls past this rate
  protected=true|false      refuse a delete, a restore, and an import that replaces it
  begin=deferred|immediate  with immediate, a plain BEGIN queues for the writer
  capture=true|false        record its changes, for covey changes
  label.NAME=TEXT           a note of your own

Each key has the object's own value, else that of the longest prefix that sets it, else the
default. KEY= unsets it, and labels= every label. N may be "unlimited", which overrides a
prefix's limit. A change holds on every node when the command returns.`,
		Example: `  covey set acme block=writes label.reason=unpaid
  covey set acme block= label.reason=
  covey set --prefix free- max_size_mb=100 max_calls_per_sec=50
  covey set acme
  covey set --prefixes`,
	})
	prefix := c.Flags().String("prefix", "", "work on the defaults of the names that begin with `PREFIX`")
	list := c.Flags().Bool("prefixes", false, "list the prefixes that set something")
	c.MarkFlagsMutuallyExclusive("prefix", "prefixes")
	var change client.SettingsChange
	c.Args = func(_ *cobra.Command, args []string) (err error) {
		switch onPrefix := c.Flags().Changed("prefix"); {
		case *list && len(args) > 0:
			return errors.New("--prefixes takes no arguments")
		case onPrefix && *prefix == "":
			return errors.New("--prefix is empty")
		case onPrefix && len(args) > 0 && !strings.Contains(args[0], "="):
			return fmt.Errorf("%q is not KEY=VALUE: give a NAME or --prefix, and not both", args[0])
		case *list || onPrefix:
		case len(args) > 0 && strings.HasSuffix(args[0], "*") && !strings.Contains(args[0], "="):
			return errors.New("a name has no wildcard: for all that begin alike, use --prefix")
		case len(args) == 0 || strings.Contains(args[0], "="):
			return fmt.Errorf("NAME is missing (usage: covey %s)", c.Use)
		default:
			args = args[1:]
		}
		change, err = parseChange(args)
		return err
	}
	c.ValidArgsFunction = func(command *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		if len(args) == 0 && *prefix == "" {
			return c.completeName(command, args, typed)
		}
		return settingCompletions, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveNoSpace
	}
	return c.onCluster(func(ctx context.Context, admin client.Admin, args []string) (err error) {
		var applied client.Applied
		switch {
		case *list:
			return c.listPrefixes(ctx, admin)
		case *prefix != "" && len(args) == 0:
			applied.Settings, err = admin.PrefixSettings(ctx, *prefix)
		case *prefix != "":
			applied, err = admin.SetPrefix(ctx, *prefix, change)
		case len(args) == 1:
			var info client.ObjectInfo
			info, err = admin.Inspect(ctx, args[0])
			applied.Settings = info.Settings
		default:
			applied, err = admin.Set(ctx, args[0], change)
		}
		if err != nil {
			return err
		}
		if applied.Block == "" {
			return errors.New("the node is of a release that has no settings: upgrade it")
		}
		c.warnOfPending(applied.Pending)
		return c.print(applied, func(w io.Writer) { printSettings(w, applied.Settings) })
	})
}

func (c *adminCommand) completeName(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	return c.remote.suggest(typed, objectNames), cobra.ShellCompDirectiveNoFileComp
}

func (c *adminCommand) listPrefixes(ctx context.Context, admin client.Admin) error {
	prefixes, err := admin.Prefixes(ctx)
	if err != nil {
		return err
	}
	return c.print(map[string]any{"prefixes": prefixes}, func(w io.Writer) {
		t := newTable(w)
		t.row("PREFIX", "SETS")
		for _, p := range prefixes {
			t.row(p.Prefix, pairsLine(pairsOf(p.Sets)))
		}
		t.Flush()
	})
}

func (c *adminCommand) warnOfPending(nodes []string) {
	if len(nodes) > 0 {
		fmt.Fprintf(c.ErrOrStderr(), "Warning: this is stored, but not yet confirmed by %s. A node follows once it is up, and can read the bucket.\n", printable(strings.Join(nodes, ", ")))
	}
}
