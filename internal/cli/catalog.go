package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/shell"
)

// maxCatalogSQLBytes is the most that the route takes.
const maxCatalogSQLBytes = 1 << 20

func catalogCommand() *cobra.Command {
	c := newAdminCommand(&cobra.Command{
		Use:   "catalog [SQL]",
		Short: "Query a table of all objects",
		Long: `Run one statement, from the argument or from standard input, on the table objects.
It has a row for each object, wakes none of them, and may lag by seconds. Its columns:

  name, size_bytes, created_at, last_write_at, state, owner, labels, parent, expires_at,
  migration, migration_error, calls, rows_written, pages_read, run_seconds

Times are in UTC, and compare with datetime(). labels is JSON. state is resident,
sealed, orphan, damaged or unreadable.`,
		Example: `  covey catalog "SELECT name, size_bytes FROM objects ORDER BY 2 DESC LIMIT 10"
  covey catalog "SELECT labels->>'plan' AS plan, count(*) FROM objects GROUP BY 1"
  covey catalog --format csv "SELECT name FROM objects WHERE last_write_at < datetime('now', '-30 days')"`,
	})
	var options shell.Options
	c.Flags().StringVar(&options.Format, "format", "table", "`FORMAT` of results: "+strings.Join(shell.Formats(), ", "))
	c.Flags().BoolVar(&options.NoHeaders, "no-headers", false, "leave out the names of columns")
	cobra.CheckErr(c.RegisterFlagCompletionFunc("format", cobra.FixedCompletions(shell.Formats(), cobra.ShellCompDirectiveNoFileComp)))
	c.Args = func(_ *cobra.Command, args []string) error {
		if len(args) > 1 {
			return errors.New(`put the SQL in quotes, as in: covey catalog "SELECT count(*) FROM objects"`)
		}
		return nil
	}
	var sql string
	c.PreRunE = func(_ *cobra.Command, args []string) (err error) {
		if c.json && c.Flags().Changed("format") && options.Format != "json" {
			return fmt.Errorf("--json and --format %s disagree: give one", printable(options.Format))
		} else if c.json {
			options.Format = "json"
		}
		if err = shell.CheckFormat(options.Format); err == nil {
			sql, err = catalogSQL(args, c.InOrStdin())
		}
		return err
	}
	return c.onCluster(func(ctx context.Context, admin client.Admin, _ []string) error {
		rows, err := admin.Catalog(ctx, sql)
		if err != nil {
			// SQLite's message may quote a label.
			return errors.New(printable(err.Error()))
		}
		defer rows.Close()
		options.Out, options.Terminal = c.OutOrStdout(), isTerminal(c.OutOrStdout())
		return shell.Print(rows, options)
	})
}

func catalogSQL(args []string, in io.Reader) (sql string, err error) {
	switch {
	case len(args) == 1 && args[0] != "-":
		sql = args[0]
	case len(args) == 1 || !isTerminal(in):
		text, err := io.ReadAll(io.LimitReader(in, maxCatalogSQLBytes+1))
		if err != nil {
			return "", fmt.Errorf("read the SQL: %w", err)
		}
		sql = string(text)
	}
	switch {
	case len(sql) > maxCatalogSQLBytes:
		return "", fmt.Errorf("the SQL is limited to %s", byteCount(maxCatalogSQLBytes))
	case strings.TrimSpace(sql) == "":
		return "", errors.New(`SQL is missing, as in: covey catalog "SELECT count(*) FROM objects"`)
	}
	return sql, nil
}
