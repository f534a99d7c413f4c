package main

import (
	"slices"
	"testing"
	"time"
)

func roundAt(rate, steal float64) round {
	return round{sample{count: 1000, rate: rate, p50: time.Millisecond, p99: 2 * time.Millisecond}, cpuTime{30 * time.Millisecond, 10 * time.Millisecond}, steal}
}

func TestRatioIsTheMedianOfTheCalmPairs(t *testing.T) {
	all := pairs{
		{roundAt(200, 0), roundAt(100, 0)},
		{roundAt(900, 0), roundAt(100, 0.2)},
		{roundAt(150, 0.01), roundAt(50, 0)},
		{roundAt(100, 0), roundAt(100, 0)},
	}
	const want = "150/s, p50 1.00 ms, p99 2.00 ms | 40 (30) | 100/s, p50 1.00 ms, p99 2.00 ms | 40 (30) | 2.00 (1.00 to 3.00) | 3 of 4"
	if got := all.row(); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestStealThatAWorkloadAlwaysCausesDropsNoPair(t *testing.T) {
	all := pairs{
		{roundAt(1, 0.06), roundAt(1, 0)},
		{roundAt(2, 0.08), roundAt(1, 0.02)},
		{roundAt(3, 0.10), roundAt(1, 0)},
		{roundAt(4, 0.06), roundAt(1, 0.06)},
	}
	if got := figures(all.calm(), func(p pair) float64 { return p[0].rate }); !slices.Equal(got, []float64{1, 2}) {
		t.Errorf("the pairs %v were kept", got)
	}
}

func TestRowWarnsWhenNoPairWasCalm(t *testing.T) {
	const want = "200/s, p50 1.00 ms, p99 2.00 ms | 40 (30) | | | | 0 of 1: DO NOT TRUST"
	if got := (pairs{{roundAt(200, 0.5)}}).row(); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}
