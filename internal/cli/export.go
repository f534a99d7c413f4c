package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/maintain/history"
)

type export struct {
	*adminCommand
	at                  *time.Time
	bucket              *string
	force, acceptDamage bool
	shown               *progress
	// position is that of the file, if a cluster has given one.
	position string
}

func exportCommand() *cobra.Command {
	e := &export{adminCommand: newAdminCommand(&cobra.Command{
		Use:   "export NAME FILE",
		Short: "Write an object to a SQLite file",
		Long: `Write a consistent snapshot of an object to a SQLite file, without holding up its
writers. FILE appears only once it is whole. A FILE of - is standard output.

--bucket reads the bucket itself, and needs no cluster. Unless the object is sealed, the
bucket may lack its last few seconds of writes.

With --prefix, the one argument is a directory, which gets NAME.db for every object of the
prefix. Files that are there already are skipped, unless --force is given.`,
		Example: `  covey export acme acme.db
  covey export acme yesterday.db --at 1d
  covey export acme - | zstd > acme.db.zst
  covey export acme acme.db --bucket s3://backups/covey
  covey export --prefix acme- backup/`,
	})}
	e.at, e.bucket = e.addAtFlag(), e.addBucketFlag()
	e.Flags().BoolVarP(&e.force, "force", "f", false, "overwrite FILE if it exists")
	e.Flags().BoolVar(&e.acceptDamage, "accept-damage", false, "with --bucket: leave out the writes that follow damage in a pack")
	many := e.addPrefixFlags("export DIR --prefix PREFIX")
	e.PreRunE = func(_ *cobra.Command, args []string) error { return many.check(args) }
	e.RunE = func(_ *cobra.Command, args []string) error {
		if e.acceptDamage && *e.bucket == "" {
			return errors.New("--accept-damage needs --bucket: a cluster's export reads no pack")
		}
		if many.given() {
			return e.toDirectory(many, args[0])
		}
		ctx, stop := interruptible(e.Context())
		defer stop()
		e.shown = e.newProgress()
		defer e.shown.end()
		err := e.run(ctx, args[0], args[1])
		if err != nil && ctx.Err() != nil {
			return errors.New("interrupted: the export was abandoned")
		}
		return err
	}
	return e.Command
}

func (e *export) run(ctx context.Context, name, path string) error {
	if path == "-" {
		return e.toOutput(ctx, name)
	}
	size, err := e.writeWhole(path, func(draft string) error {
		if *e.bucket != "" {
			return e.fromBucket(ctx, name, draft)
		}
		return writeSynced(draft, func(w io.Writer) error { return e.fromCluster(ctx, name, w) })
	})
	if err != nil {
		return err
	}
	e.shown.end()
	said, at := map[string]any{"name": name, "file": path, "size_bytes": size}, ""
	if e.position != "" {
		said["position"], at = e.position, ", at position "+printable(e.position)
	}
	return e.say(said, "Exported %s to %s (%s)%s.", name, printable(path), byteCount(uint64(size)), at)
}

// writeWhole has fill make a draft, which then takes path's place.
func (e *export) writeWhole(path string, fill func(draft string) error) (size int64, err error) {
	if err := e.checkTarget(path); err != nil {
		return 0, err
	}
	dir, err := os.MkdirTemp(filepath.Dir(path), ".covey-export-")
	if err != nil {
		return 0, fmt.Errorf("cannot write %s: %w", path, errors.Unwrap(err))
	}
	defer os.RemoveAll(dir)
	draft := filepath.Join(dir, "draft")
	if err := fill(draft); err != nil {
		return 0, err
	}
	// The download may have taken long enough for something else to appear.
	info, err := os.Stat(draft)
	if err = errors.Join(err, e.checkTarget(path)); err != nil {
		return 0, err
	}
	return info.Size(), os.Rename(draft, path)
}

func (e *export) checkTarget(path string) error {
	for _, suffix := range []string{"-wal", "-journal"} {
		if _, err := os.Lstat(path + suffix); err == nil {
			return fmt.Errorf("%s exists, and SQLite would apply it to the export: close that database, or choose another name", path+suffix)
		}
	}
	switch info, err := os.Lstat(path); {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s is not a regular file: name one, or give - for standard output", path)
	case !e.force:
		return fmt.Errorf("%s exists: add --force to overwrite it", path)
	}
	return nil
}

func writeSynced(path string, write func(io.Writer) error) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if err = write(file); err == nil {
		err = file.Sync()
	}
	return errors.Join(err, file.Close())
}

func (e *export) toOutput(ctx context.Context, name string) error {
	out := e.OutOrStdout()
	switch {
	case isTerminal(out):
		return errors.New("standard output is a terminal: redirect it, or name a file")
	case e.json:
		return errors.New("--json cannot share standard output with the file")
	case *e.bucket == "":
		return e.fromCluster(ctx, name, out)
	}
	dir, err := os.MkdirTemp("", "covey-export-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	draft := filepath.Join(dir, "draft")
	if err := e.fromBucket(ctx, name, draft); err != nil {
		return err
	}
	file, err := os.Open(draft)
	if err != nil {
		return err
	}
	defer file.Close()
	// A closed pipe ends the program without running what is deferred.
	if err = os.RemoveAll(dir); err == nil {
		_, err = io.Copy(out, file)
	}
	return err
}

func (e *export) fromCluster(ctx context.Context, name string, w io.Writer) error {
	return e.withCluster(ctx, func(admin client.Admin) error {
		e.shown.wait("taking a snapshot")
		file, err := admin.Snapshot(ctx, name, client.ExportOptions{At: *e.at})
		if err != nil {
			return err
		}
		defer file.Close()
		e.position = file.Position
		if _, err := io.Copy(w, &meter{Reader: file, progress: e.shown, stage: "downloading", next: "saving", total: file.SizeBytes}); err != nil {
			return fmt.Errorf("the export was cut short: %w", err)
		}
		return nil
	})
}

func (e *export) fromBucket(ctx context.Context, name, path string) error {
	stored, err := openArchive(ctx, *e.bucket)
	if err != nil {
		return err
	}
	e.shown.wait("reading the bucket")
	short, err := history.BucketExport{Archive: stored, At: *e.at, AcceptDamage: e.acceptDamage}.To(ctx, name, path)
	if err != nil {
		return err
	}
	if e.shown.end(); short.Damage != nil {
		fmt.Fprintf(e.ErrOrStderr(), "warning: any writes after %s are left out, because of %v\n", timeText(short.After), short.Damage)
	} else if !short.After.IsZero() {
		fmt.Fprintf(e.ErrOrStderr(), "warning: %s is not sealed, so its replicas may hold writes after %s that the bucket lacks\n", strings.ToLower(name), timeText(short.After))
	}
	return nil
}
