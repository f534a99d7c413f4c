package main

import (
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/coveydb/covey/test/cluster"
)

// nodePackage is covey with the methods that the drill calls.
const nodePackage = "github.com/coveydb/covey/test/drill/node"

// raceFlags leave out SQLite itself, which is much slower under the race
// detector. Its data is outside Go's heap, where the detector does not look anyway.
var raceFlags = []string{"-race", "-gcflags=github.com/ncruces/go-sqlite3-wasm/...=-race=false"}

// build makes in dir what the run's seeds need.
func (o options) build(ctx context.Context, dir string) (err error) {
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	if o.needs(withUpgrade) {
		if _, err := cluster.BuildRelease(ctx, dir, "-tags", "faults"); err != nil {
			return err
		}
	}
	if o.binary != "" {
		return nil
	}
	var flags []string
	if o.race {
		flags = raceFlags
		if err := os.Setenv("CGO_ENABLED", "1"); err != nil {
			return err
		}
	}
	sources := overlay{}
	// Only then, since every package has to be compiled again.
	if o.needs(withClocks) {
		if err := sources.offsetClock(ctx); err != nil {
			return err
		}
	}
	_, err = sources.buildNode(ctx, dir, flags...)
	return err
}

// overlay has the text that a build takes in place of the file at each path.
type overlay map[string]string

// edit replaces the one occurrence of a text.
func (v overlay) edit(path, old, replacement string) error {
	original, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if n := strings.Count(string(original), old); n != 1 {
		return fmt.Errorf("an edit no longer applies: %s has %q %d times", path, old, n)
	}
	v[path] = strings.Replace(string(original), old, replacement, 1)
	return nil
}

//go:embed testdata/time_offset.go
var timeOffsetSource string

// offsetClock has time.Now add a node's offset. Go asks the vDSO for the time, so no preloaded library could.
func (v overlay) offsetClock(ctx context.Context) error {
	root, err := exec.CommandContext(ctx, "go", "env", "GOROOT").Output()
	if err != nil {
		return fmt.Errorf("go env: %w", err)
	}
	dir := filepath.Join(strings.TrimSpace(string(root)), "src", "time")
	v[filepath.Join(dir, "drill_offset.go")] = timeOffsetSource
	return v.edit(filepath.Join(dir, "time.go"), "sec, nsec, mono := runtimeNow()", "sec, nsec, mono := offsetNow()")
}

func (v overlay) buildNode(ctx context.Context, dir string, flags ...string) (binary string, err error) {
	replaced := map[string]string{}
	for path, text := range v {
		replaced[path] = filepath.Join(dir, fmt.Sprintf("overlay-%d.go", len(replaced)))
		if err := os.WriteFile(replaced[path], []byte(text), 0o600); err != nil {
			return "", err
		}
	}
	index := filepath.Join(dir, "overlay.json")
	text, _ := json.Marshal(map[string]any{"Replace": replaced})
	if err := os.WriteFile(index, text, 0o600); err != nil {
		return "", err
	}
	return cluster.BuildPackage(ctx, nodePackage, dir, append([]string{"-tags", "faults", "-overlay", index}, flags...)...)
}
