package main

import (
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

func TestRowWarnsWhenNoPairWasCalm(t *testing.T) {
	const want = "200/s, p50 1.00 ms, p99 2.00 ms | 40 (30) | | | | 0 of 1: DO NOT TRUST"
	if got := (pairs{{roundAt(200, 0.5)}}).row(); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}
