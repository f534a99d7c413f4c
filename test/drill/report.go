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
	faults, moves, migrations, payments, feeds, guests, succeeded, errors, events counts
	problems                                                                      problems
}

func newReport() *report {
	return &report{
		faults: counts{}, moves: counts{}, migrations: counts{}, payments: counts{}, feeds: counts{}, guests: counts{},
		succeeded: counts{}, errors: counts{}, events: counts{}, problems: problems{},
	}
}

const socketCalls = "calls over WebSockets"

func (r *report) count(operations []*operation) {
	for _, op := range operations {
		if op.Outcome != done {
			r.errors[op.Code]++
			continue
		}
		if r.succeeded[op.Kind]++; op.Role == "replica" {
			r.events["replica reads"]++
		}
		if strings.HasSuffix(op.Via, socketSuffix) {
			r.events[socketCalls]++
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
	r.guests.add(other.guests)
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
	fmt.Fprintf(w, "tokens     %v\n", r.guests)
	fmt.Fprintf(w, "succeeded  %d: %v\n", r.succeeded.sum(), r.succeeded)
	fmt.Fprintf(w, "errors     %d: %v\n", r.errors.sum(), r.errors)
	fmt.Fprintf(w, "seen       %v\n", r.events)
}

// timeForEverything is how long a run must be for each kind of operation to have met no fault at some time.
const timeForEverything = 90 * time.Second

// checkCoverage fails a run in which something that it is to drill never happened, since its checks would pass.
func (r *report) checkCoverage(p profile) {
	if r.elapsed < timeForEverything {
		return
	}
	seen := counts{socketCalls: r.events[socketCalls]}
	for _, kind := range []string{opEntry, opRestore, opUndo, opReplace, opDelete, opPurge, opFork} {
		seen[kind] = r.succeeded[kind]
	}
	if p.has(withTLS) {
		for _, name := range []string{guestsAdmitted, guestsTurnedAway, tokensRevoked} {
			seen[name] = r.guests[name]
		}
	}
	if p.has(withClocks) {
		seen["jumps of a clock"] = r.faults[clockAhead] + r.faults[clockBehind]
	}
	for name, n := range seen {
		if n == 0 {
			r.problems.add(noProgress, "the count of %q is 0", name)
		}
	}
}
