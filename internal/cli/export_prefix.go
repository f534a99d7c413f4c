package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/coveydb/covey/client"
)

// toDirectory is export with --prefix.
func (e *export) toDirectory(many *prefixCommand, dir string) error {
	switch info, err := os.Stat(dir); {
	case *e.bucket != "":
		return errors.New("--prefix needs a cluster: with --bucket, export each object by name")
	case dir == "-" || dir == "":
		return errors.New("--prefix writes a file for each object: name a directory")
	case err == nil && !info.IsDir():
		return fmt.Errorf("%s is not a directory", dir)
	}
	pathOf := func(name string) string { return filepath.Join(dir, name+".db") }
	save := func(name string, file io.Reader) error {
		_, err := e.writeWhole(pathOf(name), func(draft string) error {
			return writeSynced(draft, func(w io.Writer) error { _, err := io.Copy(w, file); return err })
		})
		return err
	}
	job := prefixJob{verb: "export", doing: "exporting", did: "Exported", at: *e.at, detail: " to " + printable(dir), arguments: []string{dir}}
	if e.force {
		job.consequence, job.arguments = ", overwriting the files that are there", append(job.arguments, "--force")
	}
	return e.withCluster(e.Context(), func(admin client.Admin) error {
		job.order = func(ctx context.Context, selection client.Selection) (client.PrefixResult, error) {
			if !selection.DryRun {
				if err := os.MkdirAll(dir, 0o700); err != nil {
					return client.PrefixResult{}, err
				}
			}
			result, err := admin.ExportPrefix(ctx, many.prefix, selection, client.ExportOptions{At: *e.at}, save)
			for i, o := range result.Objects {
				if o.State == client.StatePlanned {
					result.Objects[i] = e.planFile(o, pathOf(o.Name))
				}
			}
			return result, err
		}
		return many.run(e.Context(), job)
	})
}

// planFile spares the download of a file that would not be written.
func (e *export) planFile(o client.Outcome, path string) client.Outcome {
	if info, err := os.Lstat(path); err == nil && info.Mode().IsRegular() && !e.force {
		o.State, o.Reason = client.StateSkipped, reasonExported
	} else if err := e.checkTarget(path); err != nil {
		o.State, o.Message = client.StateFailed, err.Error()
	}
	return o
}
