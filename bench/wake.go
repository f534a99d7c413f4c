package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/test/cluster"
)

// wake times the first write to a large object that only the bucket holds.
func (b *bench) wake(ctx context.Context) error {
	b = b.withLatency(tripLatency)
	fmt.Printf("| cold object | first INSERT, at %s | round trips | target | requests meanwhile |\n| --- | ---: | ---: | ---: | --- |\n", *b.latency)
	for _, megabytes := range []int{300, 1000} {
		if err := b.wakeOne(ctx, megabytes); err != nil {
			return fmt.Errorf("%d MB: %w", megabytes, err)
		}
	}
	return nil
}

func (b *bench) wakeOne(ctx context.Context, megabytes int) error {
	const db = "cold"
	c, err := b.startCovey(ctx, 3)
	if err != nil {
		return err
	}
	defer c.close()
	c.s3.setLatency(0)
	if err := errors.Join(c.fill(ctx, db, megabytes, randomBody), c.settle(ctx)); err != nil {
		return err
	}
	// No vote can be had after this, so the write also shows that the object was sealed.
	if err := c.replaceDisks(ctx); err != nil {
		return err
	}
	c.s3.setLatency(*b.latency)
	counted, elapsed, err := c.s3.countDuring(func() error { return c.insertPatiently(ctx, db) })
	if err != nil {
		return err
	}
	c.s3.setLatency(0)
	if err := checkRows(ctx, c, []string{db}, 1+megabytes*megabyteRows+1); err != nil {
		return err
	}
	fmt.Printf("| %d MB | %s | %s | 10 | %s |\n", megabytes, ms(elapsed), inTrips(elapsed, *b.latency), counted)
	return nil
}

// replaceDisks stops every node cleanly, and starts it again with nothing.
func (c *covey) replaceDisks(ctx context.Context) error {
	for _, n := range c.Nodes {
		if err := errors.Join(n.Terminate(ctx), n.Wipe()); err != nil {
			return err
		}
	}
	for _, n := range c.Nodes {
		if err := n.Launch(); err != nil {
			return err
		}
	}
	return errors.Join(c.AwaitLinked(ctx), c.useOnly())
}

// insertPatiently outlasts the driver's retries, as fetching a whole object may.
func (c *covey) insertPatiently(ctx context.Context, db string) (err error) {
	gaveUp := cluster.Await(ctx, db+" takes a write", func() bool {
		err = c.insert(ctx, 0, db)
		failure, ok := errors.AsType[*client.Error](err)
		return !ok || failure.Code != client.CodeUnavailable
	})
	return errors.Join(gaveUp, err)
}
