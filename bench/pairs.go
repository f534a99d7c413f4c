package main

import (
	"fmt"
	"slices"
	"time"
)

// The share of the machine that the host may take during a round that counts: in all, and beyond the
// least of that system's rounds. A workload causes some itself, since the host runs its disk.
const maxSteal, maxExtraSteal = 0.12, 0.03

// round is one run of a workload on one system.
type round struct {
	sample
	// cpu includes what the system did afterwards, until it had settled.
	cpu cpuTime
	// steal is the share of the machine that the host took.
	steal float64
}

// pair has a round of each system, one right after the other.
type pair []round

// pairs are all of one workload.
type pairs []pair

func (all pairs) calm() pairs {
	return slices.DeleteFunc(slices.Clone(all), func(p pair) bool {
		for system, r := range p {
			least := slices.Min(figures(all, func(p pair) float64 { return p[system].steal }))
			if r.steal > min(least+maxExtraSteal, maxSteal) {
				return true
			}
		}
		return false
	})
}

func figures[T any](all pairs, of func(pair) T) (values []T) {
	for _, p := range all {
		values = append(values, of(p))
	}
	return values
}

// describe gives the medians of one system's rounds.
func (all pairs) describe(system int) string {
	perOperation := func(of func(cpuTime) time.Duration) float64 {
		return median(figures(all, func(p pair) float64 { return float64(of(p[system].cpu).Microseconds()) / float64(p[system].count) }))
	}
	return fmt.Sprintf("%.0f/s, p50 %s, p99 %s | %.0f (%.0f)",
		median(figures(all, func(p pair) float64 { return p[system].rate })),
		ms(median(figures(all, func(p pair) time.Duration { return p[system].p50 }))),
		ms(median(figures(all, func(p pair) time.Duration { return p[system].p99 }))),
		perOperation(cpuTime.total), perOperation(func(c cpuTime) time.Duration { return c.servers }))
}

func printPairsHeader(first, second string) {
	fmt.Printf("| workload | %s | CPU µs (servers') | %s | CPU µs (servers') | ratio of rates | calm pairs |\n| --- | --- | ---: | --- | ---: | --- | --- |\n", first, second)
}

// kept is the calm pairs, or all if none was.
func (all pairs) kept() pairs {
	if calm := all.calm(); len(calm) > 0 {
		return calm
	}
	return all
}

func (all pairs) ratios() []float64 {
	return figures(all, func(p pair) float64 { return p[0].rate / p[1].rate })
}

// row is the cells of a table's row after the first. With no calm pair it shows the others, and says so.
func (all pairs) row() string {
	kept, calm := all.kept(), len(all.calm())
	count := fmt.Sprintf("%d of %d", calm, len(all))
	if calm == 0 {
		count += ": DO NOT TRUST"
	}
	if len(kept[0]) == 1 {
		return fmt.Sprintf("%s | | | | %s", kept.describe(0), count)
	}
	ratios := kept.ratios()
	return fmt.Sprintf("%s | %s | %.2f (%.2f to %.2f) | %s", kept.describe(0), kept.describe(1), median(ratios), slices.Min(ratios), slices.Max(ratios), count)
}
