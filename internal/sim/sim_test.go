package sim

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
)

const defaultSeeds = 3000

var (
	seeds     = flag.Uint64("seeds", defaultSeeds, "how many seeds TestSeeds runs")
	firstSeed = flag.Uint64("first", 0, "the first of them")
	replay    = flag.Int64("seed", -1, "the seed whose trace TestReplay prints")
)

func TestMain(m *testing.M) {
	// A run keeps little and drops much, so the default would spend a third of the time collecting.
	debug.SetGCPercent(2000)
	m.Run()
}

func traceOf(seed uint64) (string, Result) {
	var trace bytes.Buffer
	result := Run(seed, &trace)
	return trace.String(), result
}

// eachSeed runs seeds on every processor, and visits the results in order until visit returns false.
func eachSeed(first, count uint64, run func(seed uint64) Result, visit func(seed uint64, result Result) bool) {
	// Batches start small, because most searches end within a few seeds.
	const largestBatch = 64
	for end, batch := first+count, uint64(4); first < end; first, batch = first+batch, min(2*batch, largestBatch) {
		results := make([]Result, min(batch, end-first))
		var group errgroup.Group
		group.SetLimit(runtime.GOMAXPROCS(0))
		for i := range results {
			group.Go(func() error { results[i] = run(first + uint64(i)); return nil })
		}
		_ = group.Wait()
		for i, result := range results {
			if !visit(first+uint64(i), result) {
				return
			}
		}
	}
}

func TestSeeds(t *testing.T) {
	var times, seedsWith Paths
	var recoveries []time.Duration
	steps, failures := 0, 0
	eachSeed(*firstSeed, *seeds, func(seed uint64) Result { return Run(seed, nil) }, func(seed uint64, result Result) bool {
		if result.Violation != nil {
			t.Errorf("seed %d: %v\nFor its trace: go test ./internal/sim -run Replay -v -seed %d", seed, result.Violation, seed)
			failures++
		}
		if steps += result.Steps; result.Recovery > 0 {
			recoveries = append(recoveries, result.Recovery)
		}
		for path, count := range result.Paths {
			times[path] += count
			seedsWith[path] += min(count, 1)
		}
		return failures < 20
	})

	report := fmt.Sprintf("%d seeds, %d steps\n%10s %8s\n", *seeds, steps, "times", "seeds")
	for path, name := range pathNames {
		report += fmt.Sprintf("%10d %8d  %s\n", times[path], seedsWith[path], name)
		// A short run is for a quick look, and cannot be expected to reach them all.
		if times[path] == 0 && *seeds >= defaultSeeds && failures == 0 {
			t.Errorf("no seed reached this path: %s", name)
		}
	}
	if slices.Sort(recoveries); len(recoveries) > 0 {
		n := len(recoveries)
		report += fmt.Sprintf("Writes got through %d gray failures: median %v, p99 %v, slowest %v", n, recoveries[n/2], recoveries[n*99/100], recoveries[n-1])
	}
	t.Log(report)
}

// The searches for near misses play single acts on a new cluster, which must be sound with none planted.
func TestActsAlone(t *testing.T) {
	for name, act := range map[string]func(*world){"gray failure": (*world).turnGray, "packs": (*world).strainPacks} {
		run := func(seed uint64) Result { return play(seed, nil, func(w *world) { w.heal(); act(w) }) }
		eachSeed(*firstSeed, *seeds/2, run, func(seed uint64, result Result) bool {
			if result.Violation != nil {
				t.Errorf("%s, seed %d: %v", name, seed, result.Violation)
			}
			return !t.Failed()
		})
	}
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
