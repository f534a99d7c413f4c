package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/coveydb/covey/test/cluster"
)

// loadTime is how long each case runs.
const loadTime = 10 * time.Second

const (
	megabyte     = 1 << 20
	nodeMemoryMB = 1024
	spreadOver   = 200
	// exitPatience is a little past the bound, to tell a near miss from a hang.
	exitPatience = maxExitTime + 5*time.Second
)

// tenantCase is what runs beside the quiet tenant on one cluster.
type tenantCase struct {
	name  string
	loads []load
	// objects names those that a load is sent to.
	objects func(load) []string
	// anyLatency says that only memory and errors are judged.
	anyLatency bool
}

func tenantCases() (cases []tenantCase) {
	one := func(load) []string { return []string{"loud"} }
	for _, l := range loads {
		cases = append(cases, tenantCase{name: l.name, loads: []load{l}, objects: one})
	}
	return append(cases,
		tenantCase{name: "together", loads: loads, objects: one},
		tenantCase{name: "apart", loads: loads, objects: func(l load) []string { return []string{"loud-" + l.name} }},
		tenantCase{name: "spread", loads: loads, objects: func(load) []string { return databaseNames("loud", spreadOver) }, anyLatency: true})
}

// chooseCases returns the cases in a list with commas, or all for an empty one.
func chooseCases(list string) (chosen []tenantCase, err error) {
	all := tenantCases()
	if list == "" {
		return all, nil
	}
	for name := range strings.SplitSeq(list, ",") {
		i := slices.IndexFunc(all, func(c tenantCase) bool { return c.name == name })
		if i < 0 {
			return nil, fmt.Errorf("there is no load %q; choose from %s", name, caseNames(all))
		}
		chosen = append(chosen, all[i])
	}
	return chosen, nil
}

func caseNames(cases []tenantCase) string {
	var names []string
	for _, c := range cases {
		names = append(names, c.name)
	}
	return strings.Join(names, ", ")
}

// tenants measures what a loud tenant does to its node, and to a quiet tenant there.
func (b *bench) tenants(ctx context.Context) error {
	if _, err := peakMemoryBytes(os.Getpid()); err != nil {
		return fmt.Errorf("this part needs Linux's /proc: %w", err)
	}
	alone, err := b.runCase(ctx, tenantCase{name: "alone"})
	if err == nil {
		err = alone.quiet.firstError
	}
	if err != nil {
		return fmt.Errorf("the quiet tenant alone: %w", err)
	}
	report := newTenantReport(os.Stdout, b.tenantNodes, alone)
	for _, c := range b.cases {
		result, err := b.runCase(ctx, c)
		if err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
		report.add(c, result)
	}
	return report.finish()
}

// caseResult is what was seen in one case.
type caseResult struct {
	peaks
	quiet quietResult
	loud  []loudResult
	// exit is the longest time from SIGTERM to a node's exit.
	exit    time.Duration
	exitErr error
}

func (b *bench) runCase(ctx context.Context, tc tenantCase) (result caseResult, err error) {
	env := []string{fmt.Sprintf("NODE_MEMORY_MB=%d", nodeMemoryMB)}
	if len(tc.loads) == 1 {
		env = append(env, tc.loads[0].env...)
	}
	c, err := b.startCovey(ctx, b.tenantNodes, env...)
	if err != nil {
		return result, err
	}
	defer c.close()
	// The node that creates an object owns it.
	if err := c.useOnly(c.Nodes[0]); err != nil {
		return result, err
	}
	entries := c.Nodes[:min(2, len(c.Nodes))]
	quiet, err := newQuietTenant(ctx, c, entries)
	if err != nil {
		return result, err
	}
	defer quiet.close()
	louds, err := prepareLoads(ctx, c, entries, tc)
	if err != nil {
		return result, err
	}

	loading, stop := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { result.peaks = watchNodes(loading, c.Nodes, stop) })
	for _, l := range louds {
		running.Go(func() { l.start(loading, loadTime, len(louds) > 1) })
	}
	result.quiet = quiet.measure(loading, loadTime)
	for _, l := range louds {
		result.loud = append(result.loud, l.result(loading))
	}
	if b.profiles != "" && loading.Err() == nil {
		saveHeaps(loading, entries, filepath.Join(b.profiles, "tenants-"+tc.name))
	}
	result.exit, result.exitErr = timeExits(loading, entries)
	stop()
	running.Wait()
	return result, ctx.Err()
}

// timeExits stops nodes one after another, as an upgrade does.
func timeExits(ctx context.Context, nodes []*cluster.Node) (longest time.Duration, err error) {
	for _, n := range nodes {
		if !n.Running() {
			return longest, fmt.Errorf("%s had ended before SIGTERM", n.Name)
		}
		patient, cancel := context.WithTimeout(ctx, exitPatience)
		began := time.Now()
		err := n.Terminate(patient)
		cancel()
		if longest = max(longest, time.Since(began)); errors.Is(err, context.DeadlineExceeded) {
			return longest, fmt.Errorf("%s still ran %s after SIGTERM", n.Name, exitPatience)
		} else if err != nil {
			return longest, err
		}
	}
	return longest, nil
}

func saveHeaps(ctx context.Context, nodes []*cluster.Node, prefix string) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	for _, n := range nodes {
		profile, err := n.Get(ctx, "/debug/pprof/heap")
		if err == nil {
			err = os.WriteFile(prefix+"-"+n.Name+".heap", []byte(profile), 0o600)
		}
		if err != nil {
			fmt.Fprintln(os.Stderr, "bench: no profile:", err)
		}
	}
}
