package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/storage/disk"
)

const (
	cursorVersion = 1
	// cursorDelay bounds what a run that is killed prints again.
	cursorDelay = time.Second
)

type cursorFile struct {
	Version   int               `json:"version"`
	Positions map[string]string `json:"positions"`
}

// feedOutput prints events, and keeps a cursor that is never ahead of them.
type feedOutput struct {
	lines *json.Encoder
	// path is empty if there is no cursor.
	path string
	// stop is called at the first failure.
	stop func()

	mu     sync.Mutex
	cursor cursorFile
	// saving is nil unless the file is behind.
	saving *time.Timer
	err    error
}

func openFeedOutput(w io.Writer, path string, stop func()) (*feedOutput, error) {
	o := &feedOutput{lines: json.NewEncoder(w), path: path, stop: stop, cursor: cursorFile{cursorVersion, map[string]string{}}}
	if o.lines.SetEscapeHTML(false); path == "" {
		return o, nil
	}
	switch text, err := os.ReadFile(path); {
	case errors.Is(err, fs.ErrNotExist), err == nil && len(text) == 0:
	case err != nil:
		return nil, fmt.Errorf("--cursor: %w", err)
	default:
		var kept cursorFile
		if err := json.Unmarshal([]byte(strings.TrimPrefix(string(text), "\ufeff")), &kept); err != nil || kept.Version == 0 {
			return nil, fmt.Errorf("--cursor: %s is not a cursor, and is left as it is: %w", path, cmp.Or(err, errors.New("it has no version")))
		}
		if kept.Version > cursorVersion {
			return nil, fmt.Errorf("--cursor: %s has version %d, and this release reads up to %d", path, kept.Version, cursorVersion)
		}
		maps.Copy(o.cursor.Positions, kept.Positions)
	}
	// Now, so that a file which cannot be written is found before anything is printed.
	return o, o.saveLocked()
}

func (o *feedOutput) positionsOf(prefix string) map[string]string {
	positions := maps.Clone(o.cursor.Positions)
	maps.DeleteFunc(positions, func(name, _ string) bool { return !strings.HasPrefix(name, prefix) })
	return positions
}

func (o *feedOutput) print(e client.ObjectEvent) {
	o.mu.Lock()
	failed := o.err != nil
	o.mu.Unlock()
	if failed {
		return
	}
	if err := o.lines.Encode(e); err != nil {
		o.mu.Lock()
		defer o.mu.Unlock()
		o.failLocked(err)
		return
	}
	o.pass(e.Object, e.Position)
}

func (o *feedOutput) pass(object, position string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.path == "" || o.err != nil {
		return
	}
	if o.cursor.Positions[object] = position; position == "" {
		delete(o.cursor.Positions, object)
	}
	if o.saving == nil {
		o.saving = time.AfterFunc(cursorDelay, func() { _ = o.flush() })
	}
}

func (o *feedOutput) failLocked(err error) {
	if o.err = cmp.Or(o.err, err); err != nil {
		o.stop()
	}
}

// flush brings the file up to date, and returns the first failure.
func (o *feedOutput) flush() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.saving != nil {
		o.saving.Stop()
		o.saving = nil
		o.failLocked(o.saveLocked())
	}
	return o.err
}

func (o *feedOutput) saveLocked() error {
	text, err := json.MarshalIndent(o.cursor, "", " ")
	if err == nil {
		err = disk.Replace(disk.OS, o.path, append(text, '\n'))
	}
	if err != nil {
		return fmt.Errorf("--cursor: %w", err)
	}
	return nil
}
