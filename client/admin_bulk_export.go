package client

import (
	"archive/tar"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/coveydb/covey/internal/call"
)

// ExportPrefix exports the objects whose names begin with prefix, each as [Admin.Export] would. With a
// time, they are those that were there then. save is given one file at a time, and reading that fails if
// it is cut short. An error from save is that object's failure. A dry run does not call it.
func (a Admin) ExportPrefix(ctx context.Context, prefix string, selection Selection, options ExportOptions, save func(name string, file io.Reader) error) (PrefixResult, error) {
	order := prefixOrder{Selection: selection, prefix: prefix, verb: "export", fields: map[string]any{}}
	if !options.At.IsZero() {
		order.fields["at"] = stamp(options.At)
	}
	if selection.DryRun {
		return order.run(ctx, a, order.readLines)
	}
	return order.run(ctx, a, func(answer io.Reader) error { return order.readTar(answer, save) })
}

func (o *prefixOrder) readTar(answer io.Reader, save func(name string, file io.Reader) error) error {
	for entries := tar.NewReader(answer); ; {
		entry, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		kind := path.Ext(entry.Name)
		name := strings.TrimSuffix(entry.Name, kind)
		// The caller may make a path of the name.
		ours := call.IsObjectName(name) && strings.HasPrefix(name, o.prefix)
		outcome := Outcome{Name: name, State: StateDone}
		switch {
		case kind == ".db" && ours:
			if err := save(name, entries); err != nil {
				outcome.State, outcome.Code, outcome.Message = StateFailed, ErrorCode(err), err.Error()
			}
			// It is not the object that has failed if the stream has.
			if _, err := io.Copy(io.Discard, entries); err != nil {
				return err
			}
		case kind == ".error" && (ours || name == ""):
			var failure struct{ Code, Message string }
			if err := json.NewDecoder(io.LimitReader(entries, maxErrorBytes)).Decode(&failure); err != nil {
				return err
			}
			if name == "" {
				return &Error{Code: failure.Code, Message: failure.Message}
			}
			outcome.State, outcome.Code, outcome.Message = StateFailed, failure.Code, failure.Message
		default:
			return fmt.Errorf("its entry %q is none that was asked for", entry.Name)
		}
		o.note(outcome)
	}
}
