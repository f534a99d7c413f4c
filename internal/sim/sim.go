// Package sim runs the state machines of package protocol in a simulated
// cluster, under faults that are all drawn from one seed. It makes no protocol
// decision itself: it models only the disks, network, bucket and leases around
// the machines, and checks what callers are shown.
package sim

import (
	"fmt"
	"io"
	"math/rand/v2"
	"runtime/debug"

	"github.com/coveydb/covey/internal/protocol"
)

// Harm is a kind of violation.
type Harm string

// The harms that a run looks for.
const (
	// NotDurable: a state that was shown is neither in the bucket nor on a quorum.
	NotDurable Harm = "the invariant is broken"
	TwoOwners  Harm = "an epoch has two owners"
	StaleRead  Harm = "a read is stale"
	TakenBack  Harm = "a state that was shown is taken back"
	BucketGap  Harm = "the bucket's history has a gap"
	WrongData  Harm = "a copy holds wrong data"
	// FalseAlarm: a member made T7's loud refusal. Only a broken vote justifies one.
	FalseAlarm Harm = "a member refused a new epoch"
	Stuck      Harm = "the healed cluster is stuck"
	Restless   Harm = "the cluster never falls quiet"
	Panicked   Harm = "the code panicked"
)

// Violation is the first thing that went wrong in a run.
type Violation struct {
	Harm   Harm
	Detail string
}

func (v *Violation) Error() string { return string(v.Harm) + ": " + v.Detail }

// Result describes one run.
type Result struct {
	Steps int
	Paths Paths
	// Violation is nil if the run passed.
	Violation *Violation
}

// Run plays one seed: calls under faults, then a healed cluster that must serve
// again. The cluster starts with seed%5+1 replicas. If trace is not nil, every
// step is described there; the run is the same.
func Run(seed uint64, trace io.Writer) (result Result) {
	w := newWorld(seed, trace)
	defer func() {
		result = Result{Steps: w.steps, Paths: w.paths}
		switch failure := recover().(type) {
		case nil:
			return
		case *Violation:
			result.Violation = failure
		default:
			result.Violation = &Violation{Panicked, fmt.Sprintf("%v\n%s", failure, debug.Stack())}
		}
		w.logf("FAILED: %v", result.Violation)
	}()
	w.misbehave()
	w.heal()
	return result
}

// world is one run. Nothing in it may range over a map or read a real clock,
// or a seed would not replay.
type world struct {
	rng      *rand.Rand
	scenario scenario
	// weather is zero once the faults are healed.
	weather  weather
	healed   bool
	faults   []func(*tenant)
	ambushes int

	now       protocol.Time
	agenda    agenda
	scheduled uint64
	steps     int

	// nodes has the present node of each machine; byID has wiped ones too.
	nodes   []*node
	byID    map[protocol.NodeID]*node
	objects []*object
	// cutUntil says, for each pair of machines, when the first can reach the second again.
	cutUntil [maxMachines][maxMachines]protocol.Time
	// serial numbers calls and contents, so that no two are alike.
	serial int

	paths Paths
	trace io.Writer
}

func newWorld(seed uint64, trace io.Writer) *world {
	w := &world{rng: rand.New(rand.NewPCG(seed, 0)), byID: map[protocol.NodeID]*node{}, trace: trace}
	w.scenario, w.weather = w.drawScenario(int(seed%5)+1), w.drawWeather()
	w.logf("seed %d: %+v %+v", seed, w.scenario, w.weather)
	for i := range w.scenario.objects {
		w.objects = append(w.objects, newObject(w, i))
	}
	for machine := range w.scenario.machines {
		w.nodes = append(w.nodes, newNode(w, machine, w.scenario.settings))
	}
	for _, n := range w.nodes {
		n.start()
	}
	for _, n := range w.nodes {
		n.refreshMembership()
	}
	return w
}

// fail ends the run. Run recovers the panic.
func (w *world) fail(harm Harm, format string, args ...any) {
	panic(&Violation{harm, fmt.Sprintf(format, args...)})
}

func (w *world) nextSerial() int {
	w.serial++
	return w.serial
}
