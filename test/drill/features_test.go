package main

import (
	"slices"
	"testing"
)

func TestFlagsOverruleTheSeed(t *testing.T) {
	if got := (options{}).featuresOf(1); !slices.Equal(got, featureList{withTLS, withLarge}) {
		t.Errorf("seed 1, which must need no second build, has %v", got)
	}
	o := options{with: featureList{withClocks}, without: featureList{withTLS}}
	if got := o.featuresOf(1); !slices.Equal(got, featureList{withLarge, withClocks}) {
		t.Errorf("got %v", got)
	}
}

func TestALongRunInWhichNothingWasRestoredFails(t *testing.T) {
	for missing, want := range map[string]int{"": 0, opRestore: 1} {
		r := newReport()
		r.elapsed, r.events[socketCalls] = timeForEverything, 1
		r.succeeded = counts{opEntry: 1, opRestore: 1, opUndo: 1, opReplace: 1, opDelete: 1, opPurge: 1, opFork: 1}
		delete(r.succeeded, missing)
		if r.checkCoverage(profile{}); len(r.problems[noProgress]) != want {
			t.Errorf("with no %q: %v", missing, r.problems)
		}
	}
}
