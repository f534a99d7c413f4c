package main

import (
	"context"
	"fmt"
	"syscall"
	"time"
)

const (
	// tripLatency is long enough that a round trip stands out from the machine's noise.
	tripLatency    = 100 * time.Millisecond
	creationTrials = 21
	// busyWrites precede each failover, so that the takeover has more than a row or two to put in the bucket.
	busyWrites = 1000
)

// trips finds how many requests to the bucket, one after another, a failover and a new object wait for.
func (b *bench) trips(ctx context.Context) error {
	b = b.withLatency(tripLatency)
	c, err := b.startCovey(ctx, 3)
	if err != nil {
		return err
	}
	defer c.close()
	fmt.Printf("| to an acknowledged write | no latency | at %s | round trips | target |\n| --- | --- | --- | ---: | ---: |\n", *b.latency)
	// Failovers come first, while the killed node owns nothing else.
	if err := c.failoverTrips(ctx, *b.latency); err != nil {
		return err
	}
	return c.creationTrips(ctx, *b.latency)
}

func (c *covey) failoverTrips(ctx context.Context, latency time.Duration) error {
	dbs := []string{"f1"}
	if err := createAll(ctx, c, dbs); err != nil {
		return err
	}
	err := c.printTrips("kill -9 of a busy object's owner", latency, failoverTrials, func(int) (time.Duration, error) {
		if err := c.writePaced(ctx, dbs, busyWrites, 0); err != nil {
			return 0, err
		}
		return c.failover(ctx, dbs[0], syscall.SIGKILL)
	})
	if err != nil {
		return err
	}
	// A failover writes a row before the fault, and one after.
	return checkRows(ctx, c, dbs, 1+2*failoverTrials*(busyWrites+2))
}

func (c *covey) creationTrips(ctx context.Context, latency time.Duration) error {
	dbs := databaseNames("new", 2*creationTrials)
	err := c.printTrips("A new object and its first row", latency, creationTrials, func(i int) (time.Duration, error) {
		began := time.Now()
		err := c.create(ctx, 0, dbs[i])
		return time.Since(began), err
	})
	if err != nil {
		return err
	}
	return checkRows(ctx, c, dbs, 1)
}

// printTrips runs trials with no latency and with it in turn, so that the machine's drift falls on both alike.
func (c *covey) printTrips(name string, latency time.Duration, trials int, trial func(i int) (time.Duration, error)) error {
	var times [2][]time.Duration
	for i := range 2 * trials {
		c.s3.setLatency(time.Duration(i%2) * latency)
		elapsed, err := trial(i)
		if err != nil {
			return err
		}
		times[i%2] = append(times[i%2], elapsed)
	}
	fmt.Printf("| %s | %s | %s | %s | 2 |\n", name, spread(times[0]), spread(times[1]), inTrips(median(times[1])-median(times[0]), latency))
	return nil
}

func inTrips(d, latency time.Duration) string {
	if latency == 0 {
		return "unknown"
	}
	return fmt.Sprintf("%.1f", float64(d)/float64(latency))
}
