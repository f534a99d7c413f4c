package sim

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// A near miss is planted in a copy of the real source, which is built with
// -overlay. All of them go into one binary, each behind a test of its name,
// because a build for each would take minutes.
const plantedVariable = "COVEY_NEAR_MISS"

// searchLimit is several times the number of seeds that the rarest near miss needs.
const searchLimit = 40_000

// losses are the harms that count as catching a near miss. A panic or a stuck
// cluster could be the fault of the planting.
var losses = []Harm{NotDurable, TwoOwners, StaleRead, TakenBack, BucketGap, Dishonest, LossUnbounded}

type mistake struct {
	name  string
	edits []edit
}

// edit replaces old, which must occur once in file. In new, PLANTED is true
// when this near miss is chosen, and OLD stands for old.
type edit struct{ file, old, new string }

func TestNearMisses(t *testing.T) {
	if testing.Short() {
		t.Skip("builds a second test binary")
	}
	overlay := plant(t)
	binary := build(t, overlay, ".")
	search := func(name string, seeds uint64) (string, error) {
		cmd := exec.CommandContext(t.Context(), binary, "-test.run=^TestFindLoss$",
			fmt.Sprint("-first=", *firstSeed), fmt.Sprint("-seeds=", seeds))
		cmd.Env = append(os.Environ(), plantedVariable+"="+name)
		out, err := cmd.CombinedOutput()
		return strings.TrimSuffix(string(out), "\nPASS\n"), err
	}
	if out, _ := search("none", 300); !strings.Contains(out, "no loss in 300 seeds, and 0 other failures") {
		t.Fatalf("the planted source fails with nothing chosen:\n%s", out)
	}
	for _, miss := range slices.Concat(nearMisses, looseBounds, wedges, deadEnds) {
		t.Run(miss.name, func(t *testing.T) {
			out, err := search(miss.name, searchLimit)
			if err != nil || !strings.HasPrefix(out, "caught") {
				t.Fatalf("not caught: %v\n%s", err, out)
			}
			t.Log(out)
		})
	}

	// The simulator has no chunks or segments, so one of the archive's own tests must catch these.
	archive := build(t, overlay, "../archive")
	passes := func(name string) bool {
		cmd := exec.CommandContext(t.Context(), archive, "-test.run=^TestQ1_")
		cmd.Env = append(os.Environ(), plantedVariable+"="+name)
		return cmd.Run() == nil
	}
	for _, miss := range inTheArchive {
		if !passes("none") || passes(miss.name) {
			t.Errorf("%s: not caught", miss.name)
		}
	}
}

// TestFindLoss is what the planted binary runs.
func TestFindLoss(t *testing.T) {
	if os.Getenv(plantedVariable) == "" {
		t.Skip("run by TestNearMisses")
	}
	others, caught := 0, false
	// Each search plays only the act that it needs.
	harms, act := losses, (*world).misbehave
	chosen := func(m mistake) bool { return m.name == os.Getenv(plantedVariable) }
	switch {
	case slices.ContainsFunc(looseBounds, chosen):
		act = func(w *world) { w.heal(); w.strainPacks() }
	case slices.ContainsFunc(wedges, chosen):
		harms, act = []Harm{Stuck}, func(w *world) { w.heal(); w.turnGray() }
	case slices.ContainsFunc(deadEnds, chosen):
		harms, act = []Harm{Stuck}, func(w *world) { w.misbehave(); w.heal() }
	}
	run := func(seed uint64) Result { return play(seed, nil, act) }
	eachSeed(*firstSeed, *seeds, run, func(seed uint64, result Result) bool {
		if v := result.Violation; v != nil && slices.Contains(harms, v.Harm) {
			fmt.Printf("caught by seed %d: %s\n", seed, v.Harm)
			caught = true
		} else if v != nil {
			others++
		}
		return !caught
	})
	if caught {
		return
	}
	t.Fatalf("no loss in %d seeds, and %d other failures", *seeds, others)
}

// plant returns the path of an overlay with every mistake in it.
func plant(t *testing.T) string {
	sources := map[string]string{}
	for _, pkg := range []string{"protocol", "object", "router", "sim", "archive", "archive/pack"} {
		sources[pkg+"/planted.go"] = fmt.Sprintf("package %s\nimport \"os\"\nvar planted = os.Getenv(%q)\n", filepath.Base(pkg), plantedVariable)
	}
	for _, miss := range slices.Concat(nearMisses, looseBounds, wedges, deadEnds, inTheArchive) {
		for _, e := range miss.edits {
			if sources[e.file] == "" {
				source, err := os.ReadFile(filepath.Join("..", e.file))
				must(t, err)
				sources[e.file] = string(source)
			}
			if found := strings.Count(sources[e.file], e.old); found != 1 {
				t.Fatalf("near miss %q no longer applies: %s has %q %d times", miss.name, e.file, e.old, found)
			}
			planted := strings.NewReplacer("PLANTED", fmt.Sprintf("(planted == %q)", miss.name), "OLD", e.old).Replace(e.new)
			sources[e.file] = strings.Replace(sources[e.file], e.old, planted, 1)
		}
	}

	dir, replace := t.TempDir(), map[string]string{}
	for file, source := range sources {
		original, err := filepath.Abs(filepath.Join("..", file))
		must(t, err)
		replace[original] = filepath.Join(dir, strings.ReplaceAll(file, "/", "-"))
		must(t, os.WriteFile(replace[original], []byte(source), 0o600))
	}
	overlay, err := json.Marshal(map[string]any{"Replace": replace})
	must(t, err)
	path := filepath.Join(dir, "overlay.json")
	must(t, os.WriteFile(path, overlay, 0o600))
	return path
}

func build(t *testing.T, overlay, pkg string) (binary string) {
	binary = filepath.Join(t.TempDir(), "planted.test")
	cmd := exec.CommandContext(t.Context(), "go", "test", "-c", "-vet=off", "-ldflags=-s -w", "-overlay", overlay, "-o", binary, pkg)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("the planted source does not build: %v\n%s", err, out)
	}
	return binary
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
