package main

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"
)

// counts are numbers by name.
type counts map[string]int

func (c counts) sum() (total int) {
	for _, n := range c {
		total += n
	}
	return total
}

func (c counts) add(other counts) {
	for name, n := range other {
		c[name] += n
	}
}

func (c counts) String() string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(c)) {
		parts = append(parts, fmt.Sprint(name, " ", c[name]))
	}
	return strings.Join(parts, ", ")
}

// report is of one seed, or the sum of several.
type report struct {
	seeds, failed []uint64
	elapsed       time.Duration
	// succeeded is by kind of operation, and errors by code.
	faults, moves, migrations, payments, feeds, succeeded, errors, events counts
	problems                                                              problems
}

func newReport() *report {
	return &report{
		faults: counts{}, moves: counts{}, migrations: counts{}, payments: counts{}, feeds: counts{},
		succeeded: counts{}, errors: counts{}, events: counts{}, problems: problems{},
	}
}

func (r *report) count(operations []*operation) {
	for _, op := range operations {
		if op.Outcome != done {
			r.errors[op.Code]++
			continue
		}
		if r.succeeded[op.Kind]++; op.Role == "replica" {
			r.events["replica reads"]++
		}
	}
}

func (r *report) add(other *report) {
	r.seeds, r.elapsed = append(r.seeds, other.seeds...), r.elapsed+other.elapsed
	if len(other.problems) > 0 {
		r.failed = append(r.failed, other.seeds...)
	}
	r.faults.add(other.faults)
	r.moves.add(other.moves)
	r.migrations.add(other.migrations)
	r.payments.add(other.payments)
	r.feeds.add(other.feeds)
	r.succeeded.add(other.succeeded)
	r.errors.add(other.errors)
	r.events.add(other.events)
}

func (r *report) printSeed(w io.Writer) {
	verdict := "ok"
	if len(r.problems) > 0 {
		verdict = "FAILED"
	}
	fmt.Fprintf(w, "  %s: %d faults, %d operations, %d takeovers, %d of %d moves made\n",
		verdict, r.faults.sum(), r.succeeded.sum()+r.errors.sum(), r.events["takeovers"], r.moves[movesMade], r.moves[movesOrdered])
	for _, kind := range slices.Sorted(maps.Keys(r.problems)) {
		fmt.Fprintf(w, "  %s (%d): %s\n", kind, len(r.problems[kind]), r.problems[kind][0])
	}
}

func (r *report) printTotal(w io.Writer) {
	fmt.Fprintf(w, "\nseeds      %d, of which %d failed; %s under faults\n", len(r.seeds), len(r.failed), r.elapsed.Round(time.Second))
	fmt.Fprintf(w, "faults     %d: %v\n", r.faults.sum(), r.faults)
	fmt.Fprintf(w, "moves      %d made of %d ordered; rebalances made %d of %d planned\n",
		r.moves[movesMade], r.moves[movesOrdered], r.moves[rebalanceMade], r.moves[rebalancePlanned])
	fmt.Fprintf(w, "migrations %v\n", r.migrations)
	fmt.Fprintf(w, "payments   %v\n", r.payments)
	fmt.Fprintf(w, "feeds      %v\n", r.feeds)
	fmt.Fprintf(w, "succeeded  %d: %v\n", r.succeeded.sum(), r.succeeded)
	fmt.Fprintf(w, "errors     %d: %v\n", r.errors.sum(), r.errors)
	fmt.Fprintf(w, "seen       %v\n", r.events)
}
