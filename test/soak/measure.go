package main

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/coveydb/covey/test/cluster"
)

const (
	sampleCount = 120
	// tolerance is the share by which anything may rise, beside its own slack.
	tolerance = 0.10
)

// resource is one thing that must stay flat, summed over the nodes.
type resource struct {
	name string
	// metric is a node's; without one, the resource is the bytes below dirs.
	metric string
	dirs   string
	unit   float64
	// slack is noise. perName is what every name leaves for good: its fence (M2, B2).
	slack, perName float64
}

const kilobyte, megabyte = 1 << 10, 1 << 20

var resources = []resource{
	// Not the bytes allocated: those count the garbage of the profile that measure asks for, which grows.
	{name: "live heap MB", metric: "go_gc_heap_live_bytes ", unit: megabyte, slack: 3 * megabyte},
	{name: "resident memory MB", metric: "process_resident_memory_bytes ", unit: megabyte, slack: 10 * megabyte},
	{name: "goroutines", metric: "go_goroutines ", unit: 1, slack: 10},
	{name: "descriptors", metric: "process_open_fds ", unit: 1, slack: 10},
	// A journal stays as large as its busiest half minute made it.
	{name: "journals MB", dirs: "n?/store/journal", unit: megabyte, slack: 12 * megabyte},
	{name: "copies MB", dirs: "n?/store/[^j]*", unit: megabyte, slack: megabyte, perName: kilobyte},
	{name: "bucket MB", dirs: "bucket", unit: megabyte, slack: megabyte, perName: 2 * kilobyte},
	{name: "of which packs MB", dirs: "bucket/packs", unit: megabyte, slack: megabyte},
}

// sample has a value for each resource, and the number of names used so far.
type sample struct {
	values []float64
	names  int64
}

func measure(ctx context.Context, c *cluster.Cluster, names int64) (sample, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	s := sample{make([]float64, len(resources)), names}
	for _, n := range c.Nodes {
		// This collects garbage, and so brings the live heap up to date.
		if _, err := n.Get(ctx, "/debug/pprof/heap?gc=1"); err != nil {
			return s, fmt.Errorf("%s: %w", n.Name, err)
		}
		for i, r := range resources {
			if r.metric == "" {
				continue
			}
			value, err := n.Metric(ctx, r.metric)
			if err != nil {
				return s, err
			}
			s.values[i] += value
		}
	}
	for i, r := range resources {
		if r.dirs != "" {
			s.values[i] = bytesBelow(filepath.Join(c.Dir, r.dirs))
		}
	}
	return s, nil
}

// bytesBelow ignores errors, since files come and go as it walks.
func bytesBelow(pattern string) (total float64) {
	dirs, _ := filepath.Glob(pattern)
	for _, dir := range dirs {
		_ = filepath.Walk(dir, func(_ string, info fs.FileInfo, _ error) error {
			if info != nil && info.Mode().IsRegular() {
				total += float64(info.Size())
			}
			return nil
		})
	}
	return total
}

// judge compares the medians of the last two thirds of the run. The first third is for warming up.
func judge(w io.Writer, samples []sample) error {
	third := len(samples) / 3
	if third < 5 {
		return fmt.Errorf("only %d samples were taken", len(samples))
	}
	early, middle, late := samples[:third], samples[third:2*third], samples[2*third:]
	newNames := float64(late[len(late)/2].names - middle[len(middle)/2].names)

	var grew []string
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintln(table, "all nodes\tfirst third\tsecond\tlast\tallowed\t")
	for i, r := range resources {
		before, after := median(middle, i), median(late, i)
		allowed := before*(1+tolerance) + r.slack + r.perName*newNames
		fmt.Fprintf(table, "%s\t%.1f\t%.1f\t%.1f\t%.1f\t\n", r.name, median(early, i)/r.unit, before/r.unit, after/r.unit, allowed/r.unit)
		if after > allowed {
			grew = append(grew, r.name)
		}
	}
	if err := table.Flush(); err != nil || len(grew) == 0 {
		return err
	}
	return fmt.Errorf("not flat: %s", strings.Join(grew, ", "))
}

func median(samples []sample, resource int) float64 {
	var values []float64
	for _, s := range samples {
		values = append(values, s.values[resource])
	}
	slices.Sort(values)
	return values[len(values)/2]
}
