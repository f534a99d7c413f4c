package main

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestACaseIsJudgedByEachBound(t *testing.T) {
	quiet := func(p50, p99 time.Duration) quietResult {
		return quietResult{probes: []probeResult{{"write", 1000, 2000}, {"read", p50, p99}}}
	}
	for want, spoil := range map[string]func(*tenantCase, *caseResult){
		"| pass |":          func(*tenantCase, *caseResult) {},
		" pass |":           func(c *tenantCase, r *caseResult) { c.anyLatency, r.quiet = true, quiet(900, 9000) },
		"| FAIL: memory |":  func(_ *tenantCase, r *caseResult) { r.memoryBytes++ },
		"| FAIL: errors |":  func(_ *tenantCase, r *caseResult) { r.quiet.errors = 1 },
		"| FAIL: p50 |":     func(_ *tenantCase, r *caseResult) { r.quiet = quiet(301, 2000) },
		"| FAIL: p99 |":     func(_ *tenantCase, r *caseResult) { r.quiet = quiet(300, 2001) },
		"| FAIL: SIGTERM |": func(_ *tenantCase, r *caseResult) { r.exitErr = errors.New("exit status 2") },
		"FAIL: killed":      func(_ *tenantCase, r *caseResult) { r.killed = true },
		"FAIL: x did":       func(_ *tenantCase, r *caseResult) { r.loud[0].counts = map[string]int{gotDropped: 3} },
		"FAIL: x did not":   func(_ *tenantCase, r *caseResult) { r.loud[0].modest = true },
		"FAIL: x got BAD_":  func(_ *tenantCase, r *caseResult) { r.loud[0].counts["BAD_REQUEST"] = 1 },
	} {
		c, result := tenantCase{name: "x"}, caseResult{
			peaks: peaks{memoryBytes: 1280 * megabyte}, quiet: quiet(300, 2000), exit: 20 * time.Second,
			loud: []loudResult{{load: load{name: "x"}, counts: map[string]int{"UNAVAILABLE": 7}}},
		}
		spoil(&c, &result)
		var out strings.Builder
		report := newTenantReport(&out, 1, caseResult{quiet: quiet(100, 200)})
		report.add(c, result)
		if err := report.finish(); !strings.Contains(out.String(), want) || (err != nil) != strings.Contains(want, "FAIL") {
			t.Errorf("want %q, got %v and:\n%s", want, err, &out)
		}
	}
}

func TestAStallCountsForEveryCallThatWasDue(t *testing.T) {
	if got := appendWithMissed(nil, 75, 20); !slices.Equal(got, []time.Duration{75, 55, 35}) {
		t.Error(got)
	}
}

func TestOnlyUnlinkedFilesCountAsTemporary(t *testing.T) {
	if _, err := peakMemoryBytes(os.Getpid()); err != nil {
		t.Skip("needs /proc")
	}
	before := unlinkedBytes(os.Getpid())
	file, err := os.CreateTemp(t.TempDir(), "")
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	_, err = file.Write(make([]byte, megabyte))
	named := unlinkedBytes(os.Getpid()) - before
	err = errors.Join(err, os.Remove(file.Name()))
	if unlinked := unlinkedBytes(os.Getpid()) - before; err != nil || named != 0 || unlinked < megabyte {
		t.Errorf("%d bytes with a name and %d without: %v", named, unlinked, err)
	}
}
