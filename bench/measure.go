package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
)

// sample is one round of one workload.
type sample struct {
	count    int
	rate     float64
	p50, p99 time.Duration
	// written is how many rows the operations added.
	written int
}

// measure has each of clients call op in a loop for as long as more allows.
func measure(ctx context.Context, clients int, more func() bool, op func(ctx context.Context, client, i int) error) (sample, error) {
	latencies := make([][]time.Duration, clients)
	group, ctx := errgroup.WithContext(ctx)
	began := time.Now()
	for client := range clients {
		group.Go(func() error {
			for i := 0; more(); i++ {
				start := time.Now()
				if err := op(ctx, client, i); err != nil {
					return err
				}
				latencies[client] = append(latencies[client], time.Since(start))
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return sample{}, err
	}
	elapsed, all := time.Since(began), slices.Concat(latencies...)
	return sample{count: len(all), rate: float64(len(all)) / elapsed.Seconds(), p50: quantile(all, 0.5), p99: quantile(all, 0.99)}, nil
}

func during(d time.Duration) func() bool {
	end := time.Now().Add(d)
	return func() bool { return time.Now().Before(end) }
}

// each calls do for 0 to n-1, from 64 goroutines.
func each(ctx context.Context, n int, do func(ctx context.Context, client, i int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	for client := range manyClients {
		group.Go(func() error {
			for i := client; i < n; i += manyClients {
				if err := do(ctx, client, i); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

func quantile[T cmp.Ordered](values []T, q float64) T {
	if len(values) == 0 {
		var none T
		return none
	}
	return slices.Sorted(slices.Values(values))[int(q*float64(len(values)))]
}

func median[T cmp.Ordered](values []T) T { return quantile(values, 0.5) }

func ms(d time.Duration) string { return fmt.Sprintf("%.2f ms", d.Seconds()*1000) }

func percentiles(values []time.Duration) string {
	return fmt.Sprintf("p50 %s, p99 %s", ms(median(values)), ms(quantile(values, 0.99)))
}

func spread(values []time.Duration) string {
	return fmt.Sprintf("%s (%s to %s)", ms(median(values)), ms(slices.Min(values)), ms(slices.Max(values)))
}
