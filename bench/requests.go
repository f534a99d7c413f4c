package main

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/coveydb/covey/internal/clock"
	"github.com/coveydb/covey/internal/config"
)

const (
	// usualLatency is about what S3 takes for a small request.
	usualLatency = 50 * time.Millisecond

	steadyObjects = 300
	// Each object is written once a second, so these count writes too.
	warmSeconds, steadySeconds = 10, 20
)

// requests counts what objects that are written once a second ask of the bucket, and then what sealed ones do.
func (b *bench) requests(ctx context.Context) error {
	b = b.withLatency(usualLatency)
	// Only so that the objects are sealed without a wait of five minutes.
	c, err := b.startCovey(ctx, 3, "OBJECT_IDLE_SECS=10")
	if err != nil {
		return err
	}
	defer c.close()
	dbs := databaseNames("db", steadyObjects)
	if err := c.createSpread(ctx, dbs); err != nil {
		return err
	}
	if err := c.writePaced(ctx, dbs, warmSeconds, time.Second); err != nil {
		return err
	}
	steady, elapsed, err := c.s3.countDuring(func() error { return c.writePaced(ctx, dbs, steadySeconds, time.Second) })
	if err != nil {
		return err
	}
	if err := c.awaitZero(ctx, "covey_resident_objects"); err != nil {
		return err
	}
	interval := config.Default().ShipInterval
	// What the seals made needless may still be deleted.
	clock.Sleep(ctx, clock.Real, interval)
	idle, idleFor, _ := c.s3.countDuring(func() error {
		clock.Sleep(ctx, clock.Real, 2*interval)
		return nil
	})
	if err := checkRows(ctx, c, dbs, 1+warmSeconds+steadySeconds); err != nil {
		return err
	}
	fmt.Printf("| %d objects on three nodes, at %s | PUTs | all requests | target |\n| --- | ---: | --- | --- |\n", len(dbs), *b.latency)
	fmt.Printf("| Each written once a second, for %.1f s | %d | %s | 30 PUTs |\n", elapsed.Seconds(), steady.sum(http.MethodPut, ""), steady)
	fmt.Printf("| All sealed, for %.1f s | %d | %s | no requests |\n", idleFor.Seconds(), idle.sum(http.MethodPut, ""), idle)
	return nil
}

// createSpread makes objects, of which each node owns an equal share.
func (c *covey) createSpread(ctx context.Context, dbs []string) error {
	for i, n := range c.Nodes {
		if err := c.useOnly(n); err != nil {
			return err
		}
		if err := createAll(ctx, c, dbs[i*len(dbs)/len(c.Nodes):(i+1)*len(dbs)/len(c.Nodes)]); err != nil {
			return err
		}
	}
	return c.useOnly()
}

// writePaced writes to each object once in each period, evenly staggered. A writer that is late
// catches up, but one write at a time, since writes that share a commit make less WAL.
func (c *covey) writePaced(ctx context.Context, dbs []string, writes int, period time.Duration) error {
	group, ctx := errgroup.WithContext(ctx)
	began := time.Now()
	for i, db := range dbs {
		first := began.Add(period * time.Duration(i+1) / time.Duration(len(dbs)))
		group.Go(func() error {
			for n := range writes {
				clock.Sleep(ctx, clock.Real, time.Until(first.Add(period*time.Duration(n))))
				if err := c.insert(ctx, 0, db); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}
