package sim

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"
)

var (
	seeds     = flag.Uint64("seeds", 3000, "how many seeds TestSeeds runs")
	firstSeed = flag.Uint64("first", 0, "the first of them")
	replay    = flag.Int64("seed", -1, "the seed whose trace TestReplay prints")
)

func traceOf(seed uint64) (string, Result) {
	var trace bytes.Buffer
	result := Run(seed, &trace)
	return trace.String(), result
}

func TestSeeds(t *testing.T) {
	var times, seedsWith Paths
	steps := 0
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		result := Run(seed, nil)
		if result.Violation != nil {
			trace, _ := traceOf(seed)
			lines := strings.Split(trace, "\n")
			t.Fatalf("seed %d: %v\n\nThe trace ends:\n%s\nFor all of it: go test ./internal/sim -run Replay -v -seed %d",
				seed, result.Violation, strings.Join(lines[max(0, len(lines)-60):], "\n"), seed)
		}
		steps += result.Steps
		for path, count := range result.Paths {
			times[path] += count
			seedsWith[path] += min(count, 1)
		}
	}

	report := fmt.Sprintf("%d seeds, %d steps\n%10s %8s\n", *seeds, steps, "times", "seeds")
	for path := range pathCount {
		report += fmt.Sprintf("%10d %8d  %v\n", times[path], seedsWith[path], path)
		// A short run is for a quick look, and cannot be expected to reach them all.
		if times[path] == 0 && *seeds >= 3000 {
			t.Errorf("no seed reached this path: %v", path)
		}
	}
	t.Log(report)
}

func TestReplay(t *testing.T) {
	if *replay < 0 {
		t.Skip("needs -seed")
	}
	if v := Run(uint64(*replay), os.Stdout).Violation; v != nil {
		t.Fatal(v)
	}
}

func TestASeedAlwaysRunsTheSame(t *testing.T) {
	previous := ""
	for seed := range uint64(20) {
		first, result := traceOf(seed)
		if second, _ := traceOf(seed); first != second {
			t.Fatalf("seed %d gave two different traces", seed)
		}
		if untraced := Run(seed, nil); untraced.Steps != result.Steps || untraced.Paths != result.Paths {
			t.Fatalf("tracing changed the run of seed %d", seed)
		}
		if first == previous {
			t.Fatalf("seed %d gave the same trace as the one before", seed)
		}
		previous = first
	}
}

func BenchmarkSeed(b *testing.B) {
	for seed := uint64(0); b.Loop(); seed++ {
		Run(seed, nil)
	}
}
