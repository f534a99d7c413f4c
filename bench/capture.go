package main

import (
	"context"
	"fmt"

	"github.com/coveydb/covey/client"
)

// capture runs W2 on a cluster that records changes, and on one that does not.
func (b *bench) capture(ctx context.Context) error {
	with, err := b.startCovey(ctx, 3)
	if err != nil {
		return err
	}
	defer with.close()
	without, err := b.startCovey(ctx, 3)
	if err != nil {
		return err
	}
	defer without.close()
	if err := with.captureUnder(ctx, "w2_"); err != nil {
		return err
	}
	c := &contest{bench: b, runner: driverRunner, workload: workloadNamed("W2"), systems: []system{with, without}}
	all, err := c.run(ctx)
	if err != nil {
		return err
	}
	printPairsHeader("capture=true", "capture=false")
	fmt.Printf("| %s: %s | %s |\n", c.workload.name, c.workload.title, all.row())
	fmt.Printf("\nCapture costs %.1f%% of the rate; the target is under 20%%.\n", 100*(1-median(all.kept().ratios())))
	return with.checkFeed(ctx, c.dbs[0], c.written[0].least)
}

func (c *covey) captureUnder(ctx context.Context, prefix string) error {
	applied, err := c.driver.Admin().SetPrefix(ctx, prefix, client.SettingsChange{Set: client.SettingValues{Capture: new(true)}})
	if err == nil && len(applied.Pending) > 0 {
		return fmt.Errorf("%v did not confirm capture=true", applied.Pending)
	}
	return err
}

// checkFeed fails unless the feed has an insert for each row.
func (c *covey) checkFeed(ctx context.Context, db string, rows int) error {
	inserted := 0
	for event, err := range c.driver.Object(db).Changes(ctx, client.ChangesOptions{UntilNow: true}) {
		if err != nil {
			return fmt.Errorf("read the feed: %w", err)
		}
		for _, change := range event.Changes {
			if change.Op == client.OpInsert {
				inserted++
			}
		}
	}
	if inserted != rows {
		return fmt.Errorf("%d rows were acknowledged, but the feed has %d", rows, inserted)
	}
	fmt.Printf("The feed has all %d rows.\n", rows)
	return nil
}
