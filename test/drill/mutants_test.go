package main

import (
	"cmp"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/coveydb/covey/test/cluster"
)

// mutant is a build with one safeguard taken out.
type mutant struct {
	name                   string
	file, sound, broken    string
	faults, duration       string
	mustReport, mustBeFree string
}

var mutants = []mutant{
	{
		name: "F4 acknowledges before the quorum", file: "internal/protocol/residency.go",
		sound:  " && r.quorum(func(f *progress) bool { return !f.acked.Before(candidate.acked) })",
		faults: "isolate", mustReport: lostWrite,
	},
	{
		name: "R3 skips the read confirmation", file: "internal/protocol/residency_confirm.go",
		sound: "if r.quorum(func(f *progress) bool { return f.id == r.self || f.id == asker }) {", broken: "if true {",
		faults: "isolate", mustReport: notLinearizable, mustBeFree: lostWrite,
	},
	{
		name: "F3 skips fsync", file: "internal/storage/journal/writer.go",
		sound: "return j.lap.file.Sync()", broken: "return nil",
		// Its objects may end up refusing every call, and then no final log shows what was lost.
		faults: "power-cut", mustReport: notLinearizable,
	},
	{
		name: "a feed skips what only the bucket has", file: "internal/tenant/follow/history.go",
		sound:  "if err := t.read(ctx, end.Length, nil, segments); err != nil {",
		broken: "if t.at.Epoch > 2 {\nt.at = end\n} else if err := t.read(ctx, end.Length, nil, segments); err != nil {",
		faults: "isolate", mustReport: wrongFeed, mustBeFree: lostWrite,
	},
	{
		name: "a call is taken before its time", file: "internal/sql/method/outbox.go",
		sound: "tx.Now().UnixMicro(), spaced(q.Busy)", broken: "tx.Now().Add(time.Second).UnixMicro(), spaced(q.Busy)",
		faults: "power-cut", mustReport: earlyCall, mustBeFree: wrongTotal,
	},
	{
		name: "C1 seals with no alarm", file: "internal/react/timer/alarm.go",
		sound: "if !due.IsZero() {", broken: "if false {",
		faults: "isolate", duration: "50s", mustReport: callNotMade, mustBeFree: lostWrite,
	},
}

// source returns the mutant's version of its file.
func (m mutant) source(t *testing.T) (path, text string) {
	path, err := filepath.Abs(filepath.Join("..", "..", m.file))
	if err != nil {
		t.Fatal(err)
	}
	original, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	if n := strings.Count(string(original), m.sound); n != 1 {
		t.Fatalf("the mutation %q no longer applies: %s has %q %d times", m.name, m.file, m.sound, n)
	}
	return path, strings.Replace(string(original), m.sound, m.broken, 1)
}

func (m mutant) build(t *testing.T) string {
	dir := t.TempDir()
	path, text := m.source(t)
	mutated, overlay := filepath.Join(dir, "mutated.go"), filepath.Join(dir, "overlay.json")
	replace, _ := json.Marshal(map[string]any{"Replace": map[string]string{path: mutated}})
	for name, content := range map[string][]byte{mutated: []byte(text), overlay: replace} {
		if err := os.WriteFile(name, content, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return buildCovey(t, "-overlay", overlay)
}

func buildCovey(t *testing.T, flags ...string) string {
	binary, err := cluster.BuildPackage(t.Context(), nodePackage, t.TempDir(), append(flags, "-tags", "faults")...)
	if err != nil {
		t.Fatal(err)
	}
	return binary
}

func TestMutationsStillApply(t *testing.T) {
	for _, m := range mutants {
		m.source(t)
	}
}

func TestDrillFailsOnBrokenBuilds(t *testing.T) {
	if os.Getenv("COVEY_LONG") != "1" {
		t.Skip("takes minutes; set COVEY_LONG=1")
	}
	drill := filepath.Join(t.TempDir(), "drill")
	if out, err := exec.CommandContext(t.Context(), "go", "build", "-o", drill, ".").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	// Seed 1 keeps the bucket far behind, so that it hides nothing. Of three nodes, every victim has a copy.
	run := func(t *testing.T, binary, faults, duration string) (output string, passed bool) {
		if os.Geteuid() != 0 && faults == "isolate" {
			t.Skip("a partition needs root")
		}
		out, err := exec.CommandContext(t.Context(), drill,
			"--seed", "1", "--nodes", "3", "--duration", cmp.Or(duration, "30s"), "--binary", binary, "--faults", faults, "--dir", t.TempDir()).CombinedOutput()
		t.Logf("%s", out)
		return string(out), err == nil
	}
	for _, faults := range []string{"isolate", "power-cut"} {
		t.Run("the sound build passes "+faults, func(t *testing.T) {
			t.Parallel()
			if _, passed := run(t, buildCovey(t), faults, ""); !passed {
				t.Error("the drill failed")
			}
		})
	}
	for _, m := range mutants {
		t.Run(m.name, func(t *testing.T) {
			t.Parallel()
			output, passed := run(t, m.build(t), m.faults, m.duration)
			if passed || !strings.Contains(output, "  "+m.mustReport+" (") {
				t.Errorf("the drill did not report %q", m.mustReport)
			}
			if m.mustBeFree != "" && strings.Contains(output, "  "+m.mustBeFree+" (") {
				t.Errorf("the drill reported %q, which this mutation cannot cause", m.mustBeFree)
			}
		})
	}
}
