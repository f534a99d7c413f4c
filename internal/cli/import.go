package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/maintain/dbfile"
)

func importCommand() *cobra.Command {
	c := newAdminCommand(&cobra.Command{
		Use:   "import NAME FILE",
		Short: "Bring in a SQLite file, a SQL dump or a CSV file",
		Long: `Make an object of a SQLite file, or of the output of sqlite3's .dump. With --table, add
the rows of a CSV file to a table, which is made if it is not there, as is the object.
A FILE of - is standard input.

A SQLite file may be in use: it is read as of one moment, with what its -wal holds, and
is never changed. The import is all or nothing.`,
		Example: `  covey import acme acme.db
  covey import acme acme.sql --replace
  covey import acme orders.csv --table orders
  gunzip -c acme.sql.gz | covey import acme -`,
	})
	var options client.ImportOptions
	c.Flags().BoolVar(&options.Replace, "replace", false, "replace the object if it exists; a restore can undo that")
	c.Flags().BoolVar(&options.SkipUnusable, "skip-unusable", false, "leave out indexes, triggers, views and virtual tables that need something Covey lacks")
	c.Flags().StringVar(&options.Table, "table", "", "read FILE as CSV, into this `TABLE`")
	c.Flags().StringVar(&options.Delimiter, "delimiter", "", "the `CHARACTER` between a CSV file's fields, or tab, if the file leaves it in doubt")
	c.Flags().StringVar(&options.Decimal, "decimal", "", "a CSV file's decimal `MARK`, point or comma, if the file leaves it in doubt")
	return c.onCluster(func(ctx context.Context, admin client.Admin, args []string) error {
		ctx, stop := interruptible(ctx)
		defer stop()
		imported, err := c.upload(ctx, admin, args[0], args[1], options)
		switch code := client.ErrorCode(err); {
		case options.Table == "" && namedAsCSV(args[1]) && (code == client.CodeExists || code == client.CodeBadRequest):
			return fmt.Errorf("%s looks like a CSV file: name the table for its rows with --table", args[1])
		case code == client.CodeExists:
			return fmt.Errorf("%w\nAdd --replace to replace it, or --table to add the rows of a CSV file", err)
		case code == client.CodeOutcomeUnknown && options.Table != "":
			return fmt.Errorf("%w\nEither all of the rows were added or none: count them before you try again", err)
		case code == client.CodeOutcomeUnknown:
			return fmt.Errorf("%w\nThe import either took effect whole or not at all: see `covey inspect %s`", err, args[0])
		case err != nil && ctx.Err() != nil:
			return errors.New("interrupted: nothing was changed")
		case err != nil:
			return err
		}
		return c.reportImport(imported)
	})
}

func namedAsCSV(path string) bool {
	extension := strings.ToLower(filepath.Ext(path))
	return extension == ".csv" || extension == ".tsv"
}

func (c *adminCommand) reportImport(imported client.Imported) error {
	for _, skipped := range imported.Skipped {
		fmt.Fprintln(c.ErrOrStderr(), "left out:", printable(skipped))
	}
	for _, warning := range imported.Warnings {
		fmt.Fprintln(c.ErrOrStderr(), "warning:", printable(warning))
	}
	table := imported.Table
	if table == nil {
		return c.say(imported, "Imported %s (%s).", imported.Name, byteCount(uint64(imported.SizeBytes)))
	}
	rows := count(int(table.Rows), "row")
	if !table.Created {
		return c.say(imported, "Added %s to the table %s of %s.", rows, printable(table.Name), imported.Name)
	}
	var columns []string
	for _, column := range table.Columns {
		columns = append(columns, printable(column.Name)+" "+column.Type)
	}
	return c.say(imported, "Imported %s into %s, as the new table %s (%s).", rows, imported.Name, printable(table.Name), strings.Join(columns, ", "))
}

func (c *adminCommand) upload(ctx context.Context, admin client.Admin, name, path string, options client.ImportOptions) (none client.Imported, err error) {
	if _, err := call.ObjectName(name); err != nil {
		return none, err
	}
	shown := c.newProgress()
	defer shown.end()
	data := &meter{Reader: c.InOrStdin(), progress: shown, stage: "uploading", next: "checking and storing", total: waiting}
	if path == "-" && isTerminal(data.Reader) {
		return none, errors.New("standard input is a terminal: pipe a file in, or name one")
	}
	if path != "-" {
		file, err := dbfile.Open(ctx, path, func(done, total int64) { shown.bytes("reading", done, total) })
		if err != nil {
			return none, err
		}
		defer file.Close()
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			data.total = info.Size()
		}
		data.Reader = file
	}
	return admin.Import(ctx, name, abandonable(ctx, data), options)
}

// abandonable keeps a stalled pipe from holding up Ctrl-C: an HTTP request waits for its body's read.
func abandonable(ctx context.Context, source io.Reader) io.Reader {
	reader, writer := io.Pipe()
	context.AfterFunc(ctx, func() { writer.CloseWithError(ctx.Err()) })
	go func() {
		_, err := io.Copy(writer, source)
		writer.CloseWithError(err)
	}()
	return reader
}
