package main

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"
)

// The bounds that every case must keep.
const (
	maxMemoryBytes = nodeMemoryMB * megabyte * 5 / 4
	maxP50Ratio    = 3
	maxP99Ratio    = 10
	maxExitTime    = 20 * time.Second
)

// tenantReport prints a row as each case ends, and the details last.
type tenantReport struct {
	out    io.Writer
	alone  quietResult
	notes  []string
	failed []tenantCase
}

func newTenantReport(out io.Writer, nodes int, alone caseResult) *tenantReport {
	fmt.Fprintf(out, "Nodes: %d, with NODE_MEMORY_MB=%d. Alone, the quiet tenant makes %d calls a second, and a node peaks at %d MB.\n\n",
		nodes, nodeMemoryMB, quietRate, alone.memoryBytes/megabyte)
	fmt.Fprintln(out, "| alone | p50 | p99 |\n| --- | ---: | ---: |")
	for _, p := range alone.quiet.probes {
		fmt.Fprintf(out, "| %s | %s | %s |\n", p.name, ms(p.p50), ms(p.p99))
	}
	fmt.Fprintf(out, "\nBounds: %d MB, no error, %d times the p50 and %d times the p99 of each kind of call, and %s to exit. The worst kind is shown.\n\n",
		maxMemoryBytes/megabyte, maxP50Ratio, maxP99Ratio, maxExitTime)
	fmt.Fprintln(out, "| load | memory | temporary disk | quiet errors | quiet p50 | quiet p99 | the loud tenant got | SIGTERM | result |")
	fmt.Fprintln(out, "| --- | ---: | ---: | ---: | --- | --- | --- | ---: | --- |")
	return &tenantReport{out: out, alone: alone.quiet}
}

// slowdown is one kind of call's latency, against its own alone.
type slowdown struct {
	name    string
	latency time.Duration
	ratio   float64
}

func (s slowdown) String() string {
	return fmt.Sprintf("%s, %.1fx (%s)", ms(s.latency), s.ratio, s.name)
}

func (r *tenantReport) worst(loaded quietResult, of func(probeResult) time.Duration) (worst slowdown) {
	for i, p := range loaded.probes {
		if ratio := float64(of(p)) / float64(of(r.alone.probes[i])); ratio >= worst.ratio {
			worst = slowdown{p.name, of(p), ratio}
		}
	}
	return worst
}

func (r *tenantReport) add(c tenantCase, result caseResult) {
	p50 := r.worst(result.quiet, func(p probeResult) time.Duration { return p.p50 })
	p99 := r.worst(result.quiet, func(p probeResult) time.Duration { return p.p99 })
	verdict, exit := "pass", fmt.Sprintf("%.1f s", result.exit.Seconds())
	if misses := result.misses(c, p50, p99); misses != nil {
		verdict, r.failed = "FAIL: "+strings.Join(misses, ", "), append(r.failed, c)
	}
	if result.killed {
		exit = "-"
	} else if result.exitErr != nil {
		r.note(c.name, "%v", result.exitErr)
	}
	if err := result.quiet.firstError; err != nil {
		r.note(c.name, "the quiet tenant's first error: %.400s", err.Error())
	}
	fmt.Fprintf(r.out, "| %s | %d MB | %d MB | %d | %s | %s | %s | %s | %s |\n", c.name, result.memoryBytes/megabyte, result.diskBytes/megabyte,
		result.quiet.errors, p50, p99, r.loudCell(c, result.loud), exit, verdict)
}

// misses names the bounds that a case did not keep.
func (r caseResult) misses(c tenantCase, p50, p99 slowdown) (misses []string) {
	miss := func(missed bool, what string) {
		if missed {
			misses = append(misses, what)
		}
	}
	miss(r.killed, "killed by the safety stop")
	miss(r.memoryBytes > maxMemoryBytes, "memory")
	miss(r.quiet.errors > 0, "errors")
	miss(!c.anyLatency && p50.ratio > maxP50Ratio, "p50")
	miss(!c.anyLatency && p99.ratio > maxP99Ratio, "p99")
	miss(!r.killed && (r.exitErr != nil || r.exit > maxExitTime), "SIGTERM")
	for _, l := range r.loud {
		// A kill comes before some loads begin, and cuts off the rest.
		flaw := l.flaw(len(r.loud) == 1)
		miss(!r.killed && flaw != "", flaw)
	}
	return misses
}

// loudCell sums a case's outcomes, and leaves each load's own to the notes.
func (r *tenantReport) loudCell(c tenantCase, louds []loudResult) string {
	if len(louds) == 1 {
		for _, code := range slices.Sorted(maps.Keys(louds[0].counts)) {
			if message := louds[0].messages[code]; message != "" {
				r.note(c.name, "%s: %.200s", code, message)
			}
		}
		return louds[0].String()
	}
	sum := loudResult{counts: map[string]int{}}
	for _, l := range louds {
		r.note(c.name, "%s: %s", l.name, l)
		for code, n := range l.counts {
			if sum.counts[code] += n; slices.Contains(mistakes, code) && code != l.expects {
				r.note(c.name, "%s: %s: %.200s", l.name, code, l.messages[code])
			}
		}
	}
	return sum.String()
}

func (r loudResult) String() string {
	var counts []string
	for _, code := range slices.Sorted(maps.Keys(r.counts)) {
		counts = append(counts, fmt.Sprintf("%d %s", r.counts[code], code))
	}
	return strings.TrimSuffix(cmp.Or(strings.Join(counts, ", "), "nothing")+"; "+r.remark, "; ")
}

func (r *tenantReport) note(name, format string, args ...any) {
	r.notes = append(r.notes, "- "+name+": "+strings.Join(strings.Fields(fmt.Sprintf(format, args...)), " "))
}

func (r *tenantReport) finish() error {
	if r.notes != nil {
		fmt.Fprintf(r.out, "\n%s\n", strings.Join(r.notes, "\n"))
	}
	if r.failed != nil {
		return fmt.Errorf("out of bounds: %s", caseNames(r.failed))
	}
	return nil
}
