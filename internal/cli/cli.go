// Package cli is the command covey: it runs a node, and talks to a cluster.
package cli

import (
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/coveydb/covey/internal/sql/method"
)

// The headings of `covey --help`.
const (
	groupRun     = "run"
	groupObjects = "objects"
	groupOperate = "operate"
)

func commands(methods []method.Any) map[string][]*cobra.Command {
	return map[string][]*cobra.Command{
		groupRun: {
			devCommand(),
			serveCommand(methods...),
		},
		groupObjects: {
			sqlCommand(),
			createCommand(),
			migrateCommand(),
			lsCommand(),
			catalogCommand(),
			inspectCommand(),
			setCommand(),
			changesCommand(),
			callCommand(),
			callsCommand(),
			importCommand(),
			exportCommand(),
			forkCommand(),
			restoreCommand(),
			deleteCommand(),
		},
		groupOperate: slices.Concat([]*cobra.Command{statusCommand()}, activityCommands(), []*cobra.Command{
			moveCommand(),
			rebalanceCommand(),
			drainCommand(),
			removeCommand(),
			recoverCommand(),
			historyCommand(),
			verifyCommand(),
			newTokenCommand(),
			certsCommand(),
			versionCommand(),
		}),
	}
}

func rootCommand(methods ...method.Any) *cobra.Command {
	root := &cobra.Command{
		Use:   "covey",
		Short: "A SQLite database for each tenant, replicated so that no acknowledged write is lost",
		Example: `  covey dev                                    # three nodes on this machine
  covey sql acme "CREATE TABLE notes (body)"   # the first call creates the object
  covey sql acme                               # a shell
  covey inspect acme                           # its owner, replicas and lag`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	cobra.EnableCommandSorting = false
	root.AddGroup(
		&cobra.Group{ID: groupRun, Title: "Run nodes:"},
		&cobra.Group{ID: groupObjects, Title: "Work with objects:"},
		&cobra.Group{ID: groupOperate, Title: "Operate a cluster:"},
	)
	for group, list := range commands(methods) {
		for _, command := range list {
			command.GroupID = group
			root.AddCommand(command)
		}
	}
	root.SetFlagErrorFunc(func(command *cobra.Command, err error) error {
		return fmt.Errorf("%w (see `%s --help`)", err, command.CommandPath())
	})
	return root
}

// Main runs the command line, with some methods in each node that it starts. A release has its own version, and any other build none.
func Main(releaseVersion string, methods ...method.Any) {
	release = releaseVersion
	_, err := method.NewLibrary(methods...)
	if err == nil {
		err = rootCommand(methods...).ExecuteContext(context.Background())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "covey:", err)
		os.Exit(1)
	}
}
