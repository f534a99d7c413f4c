package main

import (
	"io"
	"testing"
)

func TestJudge(t *testing.T) {
	for name, c := range map[string]struct {
		shape func(i int) float64
		flat  bool
	}{
		"level":           {func(int) float64 { return 1 }, true},
		"warming up":      {func(i int) float64 { return float64(min(i, 30)) / 30 }, true},
		"a sawtooth":      {func(i int) float64 { return 1 + float64(i%10) }, true},
		"one late spike":  {func(i int) float64 { return 1 + 9*float64(i/(sampleCount-1)) }, true},
		"a steady leak":   {func(i int) float64 { return 1 + float64(i)/sampleCount }, false},
		"a leak, at last": {func(i int) float64 { return 1 + float64(max(i-80, 0))/40 }, false},
	} {
		for shaped, r := range resources {
			var samples []sample
			for i := range sampleCount {
				s := sample{values: make([]float64, len(resources))}
				s.values[shaped] = 100 * r.slack * c.shape(i)
				samples = append(samples, s)
			}
			if err := judge(io.Discard, samples); (err == nil) != c.flat {
				t.Errorf("%s in %s: %v", name, r.name, err)
			}
		}
	}
}
