package main

import (
	"testing"
	"time"

	"github.com/coveydb/covey/client"
)

func TestARunWhoseMovesAllFailedFails(t *testing.T) {
	for name, c := range map[string]struct {
		elapsed time.Duration
		moves   counts
		fails   bool
	}{
		"none made":          {2 * time.Minute, counts{movesOrdered: 40}, true},
		"only a rebalance's": {2 * time.Minute, counts{movesOrdered: 40, rebalanceMade: 3}, true},
		"one made":           {2 * time.Minute, counts{movesOrdered: 40, movesMade: 1}, false},
		"none ordered":       {2 * time.Minute, counts{}, false},
		"a short run":        {5 * time.Second, counts{movesOrdered: 2}, false},
	} {
		r := newReport()
		r.elapsed, r.moves = c.elapsed, c.moves
		if r.checkMoves(); (len(r.problems[noProgress]) > 0) != c.fails {
			t.Errorf("%s: the problems are %v", name, r.problems)
		}
	}
}

func TestAnOrderMayBeRefusedButNotBreak(t *testing.T) {
	d := &drill{report: newReport()}
	for _, code := range []string{client.CodeUnavailable, client.CodeOutcomeUnknown, "INTERNAL"} {
		d.checkOrder("move", &client.Error{Code: code})
	}
	if len(d.report.problems[unexpectedError]) != 1 {
		t.Errorf("the problems are %v", d.report.problems)
	}
}
