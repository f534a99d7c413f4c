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
const searchLimit = 20_000

// losses are the harms that count as catching a near miss. A panic or a stuck
// cluster could be the fault of the planting.
var losses = []Harm{NotDurable, TwoOwners, StaleRead, TakenBack, BucketGap, Dishonest}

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
	binary := buildPlanted(t)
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
	for _, miss := range slices.Concat(nearMisses, wedges) {
		t.Run(miss.name, func(t *testing.T) {
			out, err := search(miss.name, searchLimit)
			if err != nil || !strings.HasPrefix(out, "caught") {
				t.Fatalf("not caught: %v\n%s", err, out)
			}
			t.Log(out)
		})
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
	if slices.ContainsFunc(wedges, func(m mistake) bool { return m.name == os.Getenv(plantedVariable) }) {
		harms, act = []Harm{Stuck}, func(w *world) { w.heal(); w.turnGray() }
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

func buildPlanted(t *testing.T) (binary string) {
	sources := map[string]string{}
	for _, pkg := range []string{"protocol", "object", "router", "sim"} {
		sources[pkg+"/planted.go"] = fmt.Sprintf("package %s\nimport \"os\"\nvar planted = os.Getenv(%q)\n", pkg, plantedVariable)
	}
	for _, miss := range slices.Concat(nearMisses, wedges) {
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
	overlayPath, binary := filepath.Join(dir, "overlay.json"), filepath.Join(dir, "planted.test")
	must(t, os.WriteFile(overlayPath, overlay, 0o600))
	build := exec.CommandContext(t.Context(), "go", "test", "-c", "-vet=off", "-overlay", overlayPath, "-o", binary, ".")
	if out, err := build.CombinedOutput(); err != nil {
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
