package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/coveydb/covey/internal/config"
)

const (
	day        = 24 * time.Hour
	dayNodes   = 3
	dayObjects = 6
	// Each object is written once in a virtual second.
	dayWrites = int(day / time.Second)
	// History must have begun to expire when the count begins. The warm-up
	// covers an object's first rotation, and this retention after it.
	dayRetention, dayWarmUp = time.Hour, 5 * time.Hour
	warmWrites              = int(dayWarmUp / time.Second)
)

// month counts the requests of a few objects in a day of compressed time, and prices a month of many.
func (b *bench) month(ctx context.Context) error {
	b = b.withLatency(usualLatency)
	factor := float64(day) / float64(b.day)
	compressed := func(d time.Duration) time.Duration { return time.Duration(float64(d) / factor) }
	// The times that detect faults stay as they are: no request depends on them.
	defaults := config.Default()
	c, err := b.startCovey(ctx, dayNodes,
		fmt.Sprintf("OBJECT_SHIP_INTERVAL_MS=%f", compressed(defaults.ShipInterval).Seconds()*1000),
		fmt.Sprintf("OBJECT_GC_INTERVAL_SECS=%f", compressed(defaults.CollectInterval).Seconds()),
		fmt.Sprintf("OBJECT_IDLE_SECS=%f", compressed(defaults.Idle).Seconds()),
		fmt.Sprintf("OBJECT_REPLICA_IDLE_SECS=%f", compressed(defaults.ReplicaIdle).Seconds()),
		fmt.Sprintf("OBJECT_RETENTION_HOURS=%f", compressed(dayRetention).Hours()),
		fmt.Sprintf("IDEMPOTENCY_KEY_HOURS=%f", compressed(defaults.Limits.KeyLifetime).Hours()))
	if err != nil {
		return err
	}
	defer c.close()
	c.s3.setLatency(compressed(*b.latency))
	dbs := databaseNames("db", dayObjects)
	if err := c.createSpread(ctx, dbs); err != nil {
		return err
	}
	// A machine that is far too slow should say so now, and not after the whole day.
	warming, cancel := context.WithTimeout(ctx, 2*compressed(dayWarmUp))
	defer cancel()
	if err := c.writePaced(warming, dbs, warmWrites, compressed(time.Second)); err != nil {
		if errors.Is(warming.Err(), context.DeadlineExceeded) {
			return errors.New("the writes ran at less than half of their pace; raise --day")
		}
		return err
	}
	counted, elapsed, err := c.s3.countDuring(func() error { return c.writePaced(ctx, dbs, dayWrites, compressed(time.Second)) })
	if err != nil {
		return err
	}
	stored, err := c.s3.keysUnder(dataKeys)
	if err != nil {
		return err
	}
	if err := checkRows(ctx, c, dbs, 1+warmWrites+dayWrites); err != nil {
		return err
	}

	fmt.Printf("%d objects on three nodes took %d writes each in %.0f s: a day at 1:%.0f. In virtual time the latency is %s, the retention %.0f h, and the warm-up %.0f h.\n",
		len(dbs), dayWrites, elapsed.Seconds(), factor, *b.latency, dayRetention.Hours(), dayWarmUp.Hours())
	if elapsed > b.day+b.day/20 {
		fmt.Printf("**The writes fell behind, so timers fired up to %.2f times too often. Raise --day.**\n", float64(elapsed)/float64(b.day))
	}
	if counted.sum(http.MethodDelete, dataKeys) == 0 {
		fmt.Println("**Collection deleted nothing, so it was not in its steady state.**")
	}
	bill{counted, stored}.print()
	return nil
}
