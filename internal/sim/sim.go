// Package sim runs Covey's core in a simulated cluster, under faults that are all
// drawn from one seed, and checks what callers are shown.
//
// Each node is a real object.Table and router.Router, and so the real state
// machines of package protocol. The simulator supplies only their object.World: a
// clock (clock.go), a disk, a network, a bucket, a placement store, and SQL whose
// databases are short texts. Tasks are coroutines, of which one runs at a time, so
// a seed replays exactly.
package sim

import (
	"fmt"
	"io"
	"math/rand/v2"
	"runtime/debug"
	"time"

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
	// LossUnbounded: a lost quorum would lose, or has lost, more than the bound on loss allows.
	LossUnbounded Harm = "the bound on loss is broken"
	WrongData     Harm = "a copy holds wrong data"
	// Dishonest: a write ran twice, or ran although its caller was told that it had not.
	Dishonest Harm = "a write ran when it should not have"
	// FalseAlarm: a member made T7's loud refusal. Only a broken vote justifies one.
	FalseAlarm Harm = "a member refused a new epoch"
	// Overcounted: a manifest's usage has more calls than have run.
	Overcounted Harm = "a call is counted twice"
	Stuck       Harm = "the cluster is stuck"
	Restless    Harm = "the cluster never falls quiet"
	Panicked    Harm = "the code panicked"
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
	// Recovery is how long a write took to get through a gray failure, at most.
	Recovery time.Duration
	// Violation is nil if the run passed.
	Violation *Violation
}

// Run plays one seed: calls under faults, a healed cluster that must serve again,
// the bound on loss, and then one gray failure. The cluster starts with seed%5+1 replicas. If trace
// is not nil, the run is described there; it is the same run.
func Run(seed uint64, trace io.Writer) Result {
	return play(seed, trace, func(w *world) {
		w.misbehave()
		w.heal()
		w.strainPacks()
		w.turnGray()
		w.outrunLazyBase()
		w.requireRest()
	})
}

// play runs acts on a new cluster. A script that needs a certain one adjusts what the seed has drawn.
func play(seed uint64, trace io.Writer, acts func(*world), adjust ...func(*world)) (result Result) {
	w := &world{rng: rand.New(rand.NewPCG(seed, 0)), byID: map[protocol.NodeID]*node{}, trace: trace}
	defer func() {
		if cause := recover(); cause != nil && w.violation == nil {
			w.fail(Panicked, "%v\n%s", cause, debug.Stack())
		}
		result = Result{w.steps, w.paths, w.recovery, w.violation}
		w.trace = nil
		for _, n := range w.nodes {
			n.crash()
		}
		for _, t := range w.spareTasks {
			t.stop()
		}
	}()
	w.populate(seed, adjust)
	acts(w)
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
	faults   []fault
	ambushes int

	now        time.Duration
	agenda     agenda
	scheduled  uint64
	steps      int
	current    *task
	spareTasks []*task
	// hung has the operations that wait for a trouble which only healing ends.
	hung []func()

	// nodes has the present node of each machine; everyNode and byID have wiped ones too.
	nodes, everyNode []*node
	byID             map[protocol.NodeID]*node
	databases        []*database
	keys             keys
	// links says, for each pair of machines, how messages go from the first to the second.
	links [maxMachines][maxMachines]link
	// serial numbers calls, contents, registrations and leases, so that no two are alike.
	serial int
	// requests counts messages and requests to the bucket.
	requests int
	// heldMessages counts those that a link's trouble holds. The others have all arrived by lastArrival.
	heldMessages int
	lastArrival  time.Duration

	paths     Paths
	recovery  time.Duration
	violation *Violation
	trace     io.Writer
}

func (w *world) populate(seed uint64, adjust []func(*world)) {
	w.scenario, w.weather = w.drawScenario(int(seed%5)+1), w.drawWeather()
	for _, change := range adjust {
		change(w)
	}
	w.logf("seed %d: %+v %+v", seed, w.scenario, w.weather)
	for i := range w.scenario.objects {
		w.databases = append(w.databases, newDatabase(w, i))
	}
	for machine := range w.scenario.machines {
		w.nodes = append(w.nodes, newNode(w, machine, w.scenario.settings))
	}
	for _, n := range w.nodes {
		n.start()
	}
	for _, n := range w.nodes {
		n.process.refreshMembership()
	}
}

// fail records the first violation. The run ends after the step.
func (w *world) fail(harm Harm, format string, args ...any) {
	if w.violation == nil {
		w.violation = &Violation{harm, fmt.Sprintf(format, args...)}
		w.logf("FAILED: %v", w.violation)
	}
}

// require ends the run at once unless ok. It is for the script, not for a step.
func (w *world) require(ok bool, harm Harm, format string, args ...any) {
	if !ok {
		w.fail(harm, format, args...)
		w.stopIfFailed()
	}
}

func (w *world) stopIfFailed() {
	if w.violation != nil {
		panic(w.violation)
	}
}

func (w *world) nextSerial() int {
	w.serial++
	return w.serial
}
