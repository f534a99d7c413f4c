package main

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/dbfile"
)

func importCommand() *cobra.Command {
	c := newAdminCommand(&cobra.Command{
		Use:   "import NAME FILE",
		Short: "Make an object of a SQLite file or a SQL dump",
		Long: `Make an object of a SQLite file, or of the output of sqlite3's .dump. A FILE of - is
standard input.

The file may be in use: it is read as of one moment, with what its -wal holds, and is
never changed. The import is all or nothing.`,
		Example: `  covey import acme acme.db
  covey import acme acme.sql --replace
  gunzip -c acme.sql.gz | covey import acme -`,
	})
	var options client.ImportOptions
	c.Flags().BoolVar(&options.Replace, "replace", false, "replace the object if it exists; a restore can undo that")
	return c.onCluster(func(ctx context.Context, admin client.Admin, args []string) error {
		ctx, stop := interruptible(ctx)
		defer stop()
		imported, err := c.upload(ctx, admin, args[0], args[1], options)
		switch code := client.ErrorCode(err); {
		case code == client.CodeExists:
			return fmt.Errorf("%w\nAdd --replace to replace it", err)
		case code == client.CodeOutcomeUnknown:
			return fmt.Errorf("%w\nThe import either took effect whole or not at all: see `covey inspect %s`", err, args[0])
		case err != nil && ctx.Err() != nil:
			return errors.New("interrupted: nothing was changed")
		case err != nil:
			return err
		}
		for _, warning := range imported.Warnings {
			fmt.Fprintln(c.ErrOrStderr(), "warning:", printable(warning))
		}
		return c.say(imported, "Imported %s (%s).", imported.Name, byteCount(uint64(imported.SizeBytes)))
	})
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
