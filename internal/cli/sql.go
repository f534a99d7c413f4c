package cli

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/coveydb/covey/internal/shell"
)

func sqlCommand() *cobra.Command {
	var options shell.Options
	many := new(prefixSQL)
	command := &cobra.Command{
		Use:   "sql NAME [SQL]",
		Short: "Run SQL on an object, or open a shell",
		Long: `Run SQL on an object, from the argument or from standard input. On a terminal,
with no SQL, open a shell: enter .help there for its commands.

Each statement commits by itself, unless it is between BEGIN and COMMIT. The first
error ends a script, names its line, and makes the exit status 1.

With --at, run one read on the object as it was at that time, even if it has been deleted.

With --prefix in place of NAME, run a read on every object whose name begins so, without
waking any, and print the rows with the object's name. An object that fails is named on
standard error, and makes the exit status 1.`,
		Example: `  covey sql acme
  covey sql acme "CREATE TABLE notes (body); INSERT INTO notes VALUES ('hello')"
  covey sql acme --format json "SELECT * FROM notes"
  covey sql acme .schema
  covey sql acme < migration.sql
  covey sql acme --at 10m "SELECT count(*) FROM notes"
  covey sql --prefix tenant- "SELECT count(*) AS n FROM orders" --then "SELECT sum(n) FROM results"`,
		Args: func(_ *cobra.Command, args []string) error {
			switch err := many.check(args); {
			case err != nil || many.prefix != "":
				return err
			case len(args) == 0:
				return errors.New("name an object, as in: covey sql acme \"SELECT 1\"")
			case len(args) > 2:
				return errors.New("put the SQL in quotes, as in: covey sql acme \"SELECT 1\"")
			}
			return nil
		},
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	remote := addRemoteFlags(command)
	command.Flags().StringVar(&options.Format, "format", "table", "`FORMAT` of results: "+strings.Join(shell.Formats(), ", "))
	command.Flags().BoolVar(&options.NoHeaders, "no-headers", false, "leave out the names of columns")
	cobra.CheckErr(command.RegisterFlagCompletionFunc("format", cobra.FixedCompletions(shell.Formats(), cobra.ShellCompDirectiveNoFileComp)))
	many.adminCommand = &adminCommand{Command: command, remote: remote}
	many.addFlags()
	past := pastSQL{many.adminCommand, many.addTimeFlag("at", "run one read on the object as it was at `TIME`: RFC 3339, or an age such as 10m or 2d")}
	command.RunE = func(command *cobra.Command, args []string) error {
		switch {
		case many.prefix != "" && !past.at.IsZero():
			return errors.New("--at is for one object, and does not go with --prefix")
		case many.prefix != "":
			return many.run(args, options)
		case !past.at.IsZero():
			return past.run(args, options)
		}
		return runSQL(command, remote, options, args)
	}
	return command
}

func runSQL(command *cobra.Command, remote *remote, options shell.Options, args []string) (err error) {
	ctx, in := command.Context(), command.InOrStdin()
	if options.Client, err = remote.connect(ctx); err != nil {
		return err
	}
	defer options.Client.Close()
	options.Object, options.Out, options.Err = args[0], command.OutOrStdout(), command.ErrOrStderr()
	options.Terminal = isTerminal(options.Out)
	sh, err := shell.New(options)
	switch {
	case err != nil:
		return err
	case len(args) == 2 && args[1] != "-":
		in = strings.NewReader(args[1])
	case options.Terminal && isTerminal(in):
		return sh.Interact(ctx, historyPath())
	}
	return sh.Run(ctx, in)
}

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// historyPath is empty if no history should be kept.
func historyPath() string {
	if path, set := os.LookupEnv("COVEY_HISTORY"); set {
		return path
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return ""
	}
	return filepath.Join(home, ".covey_history")
}
