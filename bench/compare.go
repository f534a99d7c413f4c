package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"
)

// runner runs a workload for a time. It may leave up to unanswered calls in flight when it stops.
type runner struct {
	run        func(ctx context.Context, s system, w workload, dbs []string, d time.Duration) (sample, error)
	unanswered int
	overHTTP   bool
	// env is for Covey's nodes. only, unless empty, names the one workload to run.
	env  []string
	only string
}

var driverRunner = runner{run: func(ctx context.Context, s system, w workload, dbs []string, d time.Duration) (sample, error) {
	return w.drive(ctx, s, dbs, d)
}}

// profiler is a system whose servers are Covey's nodes.
type profiler interface {
	profile(ctx context.Context, dir, name string, d time.Duration) func()
}

func (b *bench) throughDriver(ctx context.Context) error { return b.compare(ctx, driverRunner) }

var httpRunner = runner{overHTTP: true, unanswered: manyClients, run: func(ctx context.Context, s system, w workload, dbs []string, d time.Duration) (sample, error) {
	return s.generate(ctx, w, dbs, d)
}}

// throughHTTP calls the owner, so the node that wrk calls must pass no object on.
func (b *bench) throughHTTP(ctx context.Context) error {
	r := httpRunner
	r.env = []string{"NODE_SPREAD_OBJECTS=1000000"}
	return b.compare(ctx, r)
}

// forwarded lets the objects spread, so that two calls in three go on to another node.
func (b *bench) forwarded(ctx context.Context) error {
	r := httpRunner
	r.only = "W3"
	return b.compare(ctx, r)
}

// compare runs each workload on Covey and on its rival in turn.
func (b *bench) compare(ctx context.Context, r runner) error {
	systems, rival, err := b.startSystems(ctx, r)
	for _, s := range systems {
		defer s.close()
	}
	if err != nil {
		return err
	}
	printPairsHeader("Covey", rival)
	for _, w := range workloads {
		if !slices.Contains(b.workloads, w.name) || r.overHTTP && w.driverOnly() || r.only != "" && w.name != r.only {
			continue
		}
		c := &contest{bench: b, runner: r, workload: w, systems: systems}
		all, err := c.run(ctx)
		if err != nil {
			return fmt.Errorf("%s: %w", w.name, err)
		}
		fmt.Printf("| %s: %s | %s |\n", w.name, w.title, all.row())
	}
	return nil
}

// startSystems returns those that have started, also with an error.
func (b *bench) startSystems(ctx context.Context, r runner) (systems []system, rival string, _ error) {
	binaries := []string{b.binary}
	if b.against != "" {
		binaries, rival = append(binaries, b.against), "the other build"
	}
	for _, binary := range binaries {
		with := *b
		with.binary = binary
		c, err := with.startCovey(ctx, 3, r.env...)
		if err != nil {
			return systems, "", err
		}
		// wrk has one URL, so its databases are made through that node, as PostgreSQL's are on its primary.
		if systems = append(systems, c); r.overHTTP {
			if err := c.useOnly(c.Nodes[0]); err != nil {
				return systems, "", err
			}
		}
	}
	if b.alone || b.against != "" {
		return systems, rival, nil
	}
	p, err := startPostgres(ctx)
	if err != nil {
		return systems, "", err
	}
	return append(systems, p), "PostgreSQL", nil
}

// contest is one workload on all systems.
type contest struct {
	bench    *bench
	runner   runner
	workload workload
	systems  []system
	dbs      []string
	// written is how many rows each system must have, at least and at most.
	written []struct{ least, most int }
	rounds  int
}

// run makes pairs until enough are calm, or twice as many have been tried.
func (c *contest) run(ctx context.Context) (all pairs, err error) {
	c.written = make([]struct{ least, most int }, len(c.systems))
	for i, s := range c.systems {
		if c.dbs, err = c.workload.prepare(ctx, s); err != nil {
			return nil, err
		}
		rows, err := totalRows(ctx, s, c.dbs)
		if err = errors.Join(err, s.rest(ctx)); err != nil {
			return nil, err
		}
		c.written[i].least, c.written[i].most = rows, rows
	}
	// The first pair only fills the caches.
	if _, err := c.pair(ctx, false); err != nil {
		return nil, err
	}
	for wanted := c.bench.rounds; len(all.calm()) < wanted && len(all) < 2*wanted; {
		p, err := c.pair(ctx, len(all) == 0 && c.bench.profiles != "")
		if err != nil {
			return nil, err
		}
		all = append(all, p)
	}
	return all, c.check(ctx)
}

func (c *contest) pair(ctx context.Context, profiled bool) (p pair, _ error) {
	for i := range c.systems {
		r, err := c.round(ctx, i, profiled && i == 0)
		if err != nil {
			return nil, err
		}
		p = append(p, r)
	}
	return p, nil
}

// round runs the workload once. What the system does afterwards is charged to the
// round as if it had had every core, so that no system gains by putting work off.
func (c *contest) round(ctx context.Context, system int, profiled bool) (r round, err error) {
	s, dbs, cores := c.systems[system], c.dbs, time.Duration(runtime.NumCPU())
	if c.rounds++; c.workload.kind == creates {
		dbs = databaseNames(fmt.Sprintf("%s_%d", c.workload.name, c.rounds), creations)
	}
	if covey, ok := s.(profiler); ok && profiled {
		defer covey.profile(ctx, c.bench.profiles, c.workload.name, c.bench.duration)()
	}
	before, err := readCPU(s.processes())
	stolenBefore, err2 := readSteal()
	if err := errors.Join(err, err2); err != nil {
		return r, err
	}
	began := time.Now()
	if r.sample, err = c.runner.run(ctx, s, c.workload, dbs, c.bench.duration); err != nil {
		return r, err
	}
	stolen, err := readSteal()
	r.steal = float64(stolen-stolenBefore) / float64(time.Since(began)*cores)
	ran, err2 := readCPU(s.processes())
	if err := errors.Join(err, err2); err != nil {
		return r, err
	}
	settled := ran
	if !c.bench.quick {
		err = s.settle(ctx)
		settled, err2 = readCPU(s.processes())
	}
	afterwards := settled.since(ran).servers
	r.cpu = ran.since(before)
	r.cpu.servers += afterwards
	r.rate = float64(r.count) / (float64(r.count)/r.rate + (afterwards / cores).Seconds())
	return r, errors.Join(err, err2, c.count(ctx, system, dbs, r.sample))
}

// count notes what a round has written.
func (c *contest) count(ctx context.Context, system int, dbs []string, s sample) error {
	if c.workload.kind == creates {
		return checkRows(ctx, c.systems[system], dbs, 1)
	}
	c.written[system].least += s.written
	if c.written[system].most += s.written; s.written > 0 {
		c.written[system].most += c.runner.unanswered
	}
	return nil
}

// check compares the rows with the acknowledgements.
func (c *contest) check(ctx context.Context) error {
	for i, s := range c.systems {
		rows, err := totalRows(ctx, s, c.dbs)
		if err != nil {
			return err
		}
		if w := c.written[i]; rows < w.least || rows > w.most {
			return fmt.Errorf("%d rows were acknowledged, but there are %d", w.least, rows)
		}
	}
	return nil
}
