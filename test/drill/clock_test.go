package main

import (
	"testing"
	"time"
)

// The payment is ordered at second 100, and due at 110.
func TestOnlyAJumpThatMetAPaymentExcusesAnEarlyCredit(t *testing.T) {
	for name, c := range map[string]struct{ from, to, offset, want int64 }{
		"ahead meanwhile":           {105, 106, 5, 5},
		"ahead before":              {90, 99, 60, 0},
		"ahead afterwards":          {111, 120, 5, 0},
		"behind, to before its due": {112, 120, -5, 5},
		"behind, but not so far":    {116, 120, -5, 0},
		"behind before":             {90, 99, -5, 0},
	} {
		js := jumps{all: []*jump{{time.Unix(c.from, 0), time.Unix(c.to, 0), time.Duration(c.offset) * time.Second}}}
		if got := js.earliness(time.Unix(100, 0), time.Unix(110, 0)); got != time.Duration(c.want)*time.Second {
			t.Errorf("%s: got %s, want %d s", name, got, c.want)
		}
	}
}

func TestTimesAreTrueOnceEveryClockHasCaughtUp(t *testing.T) {
	for _, c := range []struct {
		offset, since int64
		want          bool
	}{{60, 130, false}, {60, 171, true}, {-60, 109, false}, {-60, 111, true}} {
		js := jumps{all: []*jump{{time.Unix(100, 0), time.Unix(110, 0), time.Duration(c.offset) * time.Second}}}
		if got := js.trueSince(time.Unix(c.since, 0)); got != c.want {
			t.Errorf("after a jump by %d s from 100 to 110, times since %d are true: %v", c.offset, c.since, got)
		}
	}
}

func TestTheClockOverlayStillApplies(t *testing.T) {
	if err := (overlay{}).offsetClock(t.Context()); err != nil {
		t.Fatal(err)
	}
}
