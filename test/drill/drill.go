package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coveydb/covey/test/cluster"
)

// drill is one seed's run.
type drill struct {
	options
	site
	dir           string
	profile       profile
	menu          []fault
	load          *workload
	driver        driver
	tenants       roster
	followers     followers
	offspring     offspring
	jumps         jumps
	revokedGuests []*guest
	// favoured is the node, if any, whose fault needs orders to go through it.
	favoured atomic.Pointer[host]
	// beforeRise is the last time at which an upgrade's bucket was seen at the first level.
	beforeRise time.Duration
	// luck picks the rounds.
	luck *rand.Rand
	// faultsEnd is when the last round may begin, unless an upgrade is slow.
	faultsEnd time.Time
	// offered is how many migrations there are so far. Only one command runs at a time.
	offered int64
	// tainted is the node, if any, whose disk has a flipped bit that may not have been found yet.
	tainted *host

	mu       sync.Mutex
	report   *report
	timeline []string
}

func newDrill(o options, seed uint64, dir string, net network, menu []fault) *drill {
	o.seed = seed
	d := &drill{options: o, site: site{net: net}, dir: dir, profile: newProfile(seed, o.nodes, o.featuresOf(seed)), menu: menu, report: newReport()}
	d.luck = rand.New(rand.NewPCG(seed, 0))
	if !d.profile.zoned() {
		d.menu = slices.DeleteFunc(slices.Clone(menu), fault.needsZones)
	}
	d.report.seeds = []uint64{seed}
	d.load = &workload{history: &history{begun: time.Now(), owners: map[string]string{}}, patience: 2*d.profile.gate + time.Second}
	return d
}

func (d *drill) run(ctx context.Context) *report {
	final, r := map[string]state{}, d.report
	if err := d.exercise(ctx, final); err != nil {
		r.problems.add(drillFailed, "%v", err)
	}
	d.close()
	if ctx.Err() != nil {
		return r
	}
	d.checkLogs()
	if d.profile.has(withUpgrade) {
		excuseOutdated(d.load.operations, d.beforeRise)
		d.excuseOwnDamage()
	}
	r.count(d.load.operations)
	r.problems.check(d.load.operations, final, d.dir)
	// A history of errors alone would pass every other check.
	if r.succeeded[opRead] == 0 || r.succeeded[opAppend] == 0 || r.succeeded[opPay] == 0 {
		r.problems.add(noProgress, "no read, no append, or no payment succeeded")
	}
	if len(final) == len(plainObjects) {
		r.problems.checkPayments(d.load.operations, final, func(op *operation) time.Duration {
			return d.jumps.earliness(d.load.begun.Add(op.Start), op.Payment.Due)
		})
	}
	r.checkMoves()
	r.checkCoverage(d.profile)
	if len(r.problems) > 0 {
		if err := d.keepEvidence(final); err != nil {
			r.problems.add(drillFailed, "%v", err)
		}
	}
	return r
}

// exercise runs the cluster, and fills in the final state of each object.
func (d *drill) exercise(ctx context.Context, final map[string]state) (err error) {
	if err := os.Mkdir(d.dir, 0o700); err != nil {
		return err
	}
	// Its end closes the guests' connections.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if err := d.start(ctx, d.binary, d.release, d.dir, d.profile); err != nil {
		return err
	}
	var urls []string
	for _, h := range d.hosts {
		urls = append(urls, h.URL)
	}
	if d.driver, err = d.newDriver(d.adminToken, urls...); err != nil {
		return err
	}
	defer d.driver.Close()
	defer d.followers.stop()
	steps := []step{d.capture, d.createObjects, d.createLarge, d.prepareNewest}
	if d.profile.has(withUpgrade) {
		steps = []step{d.createObjects, d.createLarge}
	}
	if err := inTurn(ctx, append(steps, d.stress)...); err != nil {
		return err
	}
	return d.finish(ctx, final)
}

type step func(context.Context) error

func inTurn(ctx context.Context, steps ...step) error {
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

// prepareNewest sets up what the last release does not have.
func (d *drill) prepareNewest(ctx context.Context) error {
	return inTurn(ctx, d.tryClocks, d.createTenants, d.awaitMethods, d.startFollowers)
}

func (d *drill) createObjects(ctx context.Context) error {
	for i, object := range plainObjects {
		err := persist(ctx, "create "+object, func(ctx context.Context) error {
			_, err := d.driver.Object(object).Exec(ctx, schema(i%2 == 1))
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// stress runs the clients and the faults. A quarter of the load is the driver's, and a quarter is on WebSockets.
func (d *drill) stress(ctx context.Context) error {
	stop, cancel := context.WithCancel(ctx)
	defer d.load.running.Wait()
	defer cancel()
	begun := time.Now()
	d.faultsEnd = begun.Add(d.duration)
	defer func() { d.report.elapsed = time.Since(begun) }()
	rate, nodes := float64(d.rate), float64(len(d.hosts))
	d.load.start(ctx, stop, "driver", d.driver, rate/4)
	for _, h := range d.hosts {
		d.load.start(ctx, stop, h.http.name, h.http, rate/2/nodes)
		d.load.start(ctx, stop, h.socket.name, h.socket, rate/4/nodes)
		d.load.running.Go(func() { d.watchCounters(stop, h) })
	}
	d.startLives(ctx, stop)
	d.startLarge(ctx, stop)
	if err := d.startTrespassers(ctx, stop); err != nil {
		return err
	}
	if d.profile.has(withUpgrade) {
		if err := inTurn(ctx, d.rollForward, d.capture, d.prepareNewest); err != nil {
			return err
		}
	}
	// However long an upgrade has taken, half of the run is left for this build.
	remaining := max(time.Until(d.faultsEnd), d.duration/2)
	d.startRevoking(ctx, stop)
	d.startTenants(ctx, stop)
	d.startPayments(ctx, stop, time.Now().Add(remaining))
	return d.inflict(ctx, d.newDealer(d.menu), time.Now().Add(remaining))
}

// repeat makes one call after another until stop ends, with a pause of about so long before each.
func (d *drill) repeat(ctx, stop context.Context, pause time.Duration, call func(context.Context)) {
	d.load.running.Go(func() {
		for sleep(stop, rand.N(2*pause)); stop.Err() == nil; sleep(stop, rand.N(2*pause)) {
			if !d.load.resting.Load() {
				ctx, cancel := context.WithTimeout(ctx, d.load.patience)
				call(ctx)
				cancel()
			}
		}
	})
}

// counters are the metrics that show what the faults brought about.
var counters = map[string]string{
	"covey_takeovers_total": "takeovers", "covey_takeover_refusals_total": "refused candidates", "covey_rotations_total": "rotations",
	"covey_seals_total": "seals", "covey_damaged_copies_total": "damaged copies", "covey_idempotent_replays_total": "replays",
	`covey_releases_total{by="bucket"}`:                               "releases by the bucket",
	`covey_bucket_requests_by_purpose_total{op="put",purpose="pack"}`: "packs", "covey_lazy_chunks_total": "chunks of lazy bases",
	"covey_passes_total": "objects passed on", "covey_scrubbed_bytes_total": "bytes scrubbed",
	`covey_scheduled_calls_total{outcome="waited"}`: "scheduled calls that waited", `covey_scheduled_calls_total{outcome="failed"}`: "scheduled calls that failed",
}

// watchCounters sums a node's counters over its runs. It misses a run's last moments.
func (d *drill) watchCounters(stop context.Context, h *host) {
	last := counts{}
	for ; stop.Err() == nil; sleep(stop, time.Second) {
		page, _ := h.Get(stop, "/metrics")
		for line := range strings.Lines(page) {
			metric, text, _ := strings.Cut(line, " ")
			// From a million on, a value has an exponent.
			var number float64
			if _, err := fmt.Sscan(text, &number); err != nil || counters[metric] == "" {
				continue
			}
			value := int(number)
			if value < last[metric] {
				last[metric] = 0
			}
			d.tally(d.report.events, counters[metric], value-last[metric])
			last[metric] = value
		}
	}
}

// tally adds to one of the report's counts, from any goroutine.
func (d *drill) tally(c counts, name string, n int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	c[name] += n
}

// problem adds to the report's problems, from any goroutine.
func (d *drill) problem(kind, format string, args ...any) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.report.problems.add(kind, format, args...)
}

// alarms are what a sound node never logs, whatever the faults.
var alarms = []string{"panic", "fatal error:", "DATA RACE", "a released write", "accepted any loss", "an object cannot be opened"}

func (d *drill) checkLogs() {
	for _, n := range d.described {
		for line := range strings.Lines(n.Log()) {
			if slices.ContainsFunc(alarms, func(alarm string) bool { return strings.Contains(line, alarm) }) && !d.excusesLine(line) {
				d.report.problems.add(nodeFailed, "%s logged %.400s", n.Name, strings.TrimSpace(line))
			}
		}
	}
}

// note adds a line to the timeline, with the time as the logs and the history have it.
func (d *drill) note(format string, args ...any) {
	d.mu.Lock()
	defer d.mu.Unlock()
	when := fmt.Sprintf("%s %8.3fs ", time.Now().Format("15:04:05.000"), time.Since(d.load.begun).Seconds())
	d.timeline = append(d.timeline, when+fmt.Sprintf(format, args...)+"\n")
}

func (d *drill) keepEvidence(final map[string]state) error {
	found, _ := json.MarshalIndent(d.report.problems, "", " ")
	states, _ := json.Marshal(final)
	return errors.Join(d.load.save(filepath.Join(d.dir, "history.jsonl")),
		os.WriteFile(filepath.Join(d.dir, "faults.log"), []byte(strings.Join(d.timeline, "")), 0o600),
		os.WriteFile(filepath.Join(d.dir, "problems.json"), found, 0o600),
		os.WriteFile(filepath.Join(d.dir, "final.json"), states, 0o600))
}

// persist repeats something until it works. It gives up after minutes, not seconds, so a slow machine is no failure.
func persist(ctx context.Context, what string, try func(context.Context) error) (last error) {
	err := cluster.Await(ctx, "it could "+what, func() bool {
		ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
		defer cancel()
		if last = try(ctx); last != nil {
			sleep(ctx, 100*time.Millisecond)
		}
		return last == nil
	})
	return errors.Join(err, last)
}
