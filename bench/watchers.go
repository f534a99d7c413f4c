package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"path/filepath"
	"time"

	"github.com/coveydb/covey/internal/clock"
)

// fewObjects is what the watchers of different queries share.
const fewObjects = 10

// watcherOptions size the part watchers.
type watcherOptions struct {
	count int
	quiet time.Duration
}

func (o *watcherOptions) addFlags() {
	flag.IntVar(&o.count, "watchers", 10_000, "the watchers of the part watchers")
	flag.DurationVar(&o.quiet, "watcher-quiet", 30*time.Second, "how long the part watchers waits for memory to be returned, once SQLite's connections have closed")
}

func (o watcherOptions) check() error {
	if o.count < fewObjects || o.quiet < time.Second {
		return fmt.Errorf("--watchers must be %d or more, and --watcher-quiet 1s or more", fewObjects)
	}
	return nil
}

// watcherShape says what the watchers have in common.
type watcherShape struct {
	name, title      string
	objects, queries int
}

// watchers measures the nodes' memory for live queries that have nothing to show.
func (b *bench) watchers(ctx context.Context) error {
	n := b.watcherOptions.count
	fmt.Printf("| %d idle watchers | resident, each | target | live heap + stacks, each | the nodes' resident memory | their idle CPU | a write to each object reaches all in |\n", n)
	fmt.Println("| --- | ---: | ---: | ---: | --- | --- | ---: |")
	for _, shape := range []watcherShape{
		{"equal", "one query on one object", 1, 1},
		{"queries", fmt.Sprintf("a query each, on %d objects", fewObjects), fewObjects, n},
		{"objects", "an object each", n, 1},
	} {
		if err := b.watchIn(ctx, shape); err != nil {
			return fmt.Errorf("%s: %w", shape.title, err)
		}
	}
	return nil
}

// watchIn has a cluster of its own, since the next shape would reuse what this one frees.
func (b *bench) watchIn(ctx context.Context, shape watcherShape) error {
	// A seal between the two looks would count in the watchers' favour.
	c, err := b.startCovey(ctx, 3, stayResident)
	if err != nil {
		return err
	}
	defer c.close()
	o, dbs := b.watcherOptions, databaseNames("watched", shape.objects)
	if err := createAll(ctx, c, dbs); err != nil {
		return err
	}
	if err := errors.Join(checkRows(ctx, c, dbs, 1), c.settle(ctx)); err != nil {
		return err
	}
	before, err := c.atRest(ctx, o.quiet)
	if err != nil {
		return err
	}
	crowd, err := gatherCrowd(ctx, c, o.count, dbs, shape.queries)
	if err != nil {
		return err
	}
	defer crowd.leave()
	after, err := c.atRest(ctx, o.quiet)
	if err != nil {
		return err
	}
	if b.profiles != "" {
		saveHeaps(ctx, c.Nodes, filepath.Join(b.profiles, "watchers-"+shape.name))
	}
	reached, err := crowd.timeWrite(ctx, c, dbs)
	if err != nil {
		return err
	}
	if int(after.connections) < o.count {
		return fmt.Errorf("the nodes had only %.0f connections", after.connections)
	}
	kb := func(bytes float64) float64 { return bytes / float64(o.count) / 1e3 }
	fmt.Printf("| %s | %.1f KB | 50 KB | %.1f + %.1f KB | %.0f to %.0f MB | %.2f to %.2f cores | %s |\n", shape.title,
		kb(after.resident-before.resident), kb(after.heap-before.heap), kb(after.stacks-before.stacks),
		before.resident/1e6, after.resident/1e6, before.cores, after.cores, ms(reached))
	return nil
}

// restingCost is summed over the nodes. Memory is in bytes.
type restingCost struct{ resident, heap, stacks, connections, cores float64 }

// atRest collects garbage before the wait, which lets the runtime return it, and after, to count the live heap.
func (c *covey) atRest(ctx context.Context, quiet time.Duration) (cost restingCost, _ error) {
	// Idle SQLite connections close after half a minute, and until then outweigh the watchers.
	if err := errors.Join(c.awaitZero(ctx, "covey_sqlite_connections"), c.collectGarbage(ctx)); err != nil {
		return cost, err
	}
	clock.Sleep(ctx, clock.Real, quiet/2)
	before, err := readCPU(c.processes())
	clock.Sleep(ctx, clock.Real, quiet/2)
	after, err2 := readCPU(c.processes())
	cost.cores = float64(after.since(before).servers) / float64(quiet/2)
	return cost, errors.Join(err, err2,
		c.readMetrics(ctx, map[string]*float64{"process_resident_memory_bytes": &cost.resident, "covey_client_connections ": &cost.connections}),
		c.collectGarbage(ctx),
		c.readMetrics(ctx, map[string]*float64{"go_gc_heap_live_bytes": &cost.heap, "go_memstats_stack_inuse_bytes": &cost.stacks}))
}

func (c *covey) collectGarbage(ctx context.Context) error {
	for _, n := range c.Running() {
		if _, err := n.Get(ctx, "/debug/pprof/heap?gc=1"); err != nil {
			return err
		}
	}
	return nil
}
