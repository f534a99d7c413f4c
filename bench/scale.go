package main

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/coveydb/covey/internal/clock"
	"github.com/coveydb/covey/internal/config"
	"github.com/coveydb/covey/test/cluster"
)

const (
	residentObjects = 10_000
	coldObjects     = 100_000
	// quietTime lets connections close and the Go runtime return memory.
	quietTime = 45 * time.Second

	// Either body fills a page. The first compresses to half, and the second not at all.
	hexBody, randomBody = "hex(randomblob(1990))", "randomblob(3980)"
	megabyteRows        = 250
)

type footprint struct{ memoryBytes, descriptors float64 }

func footprintOf(ctx context.Context, n *cluster.Node) (f footprint, err error) {
	if f.memoryBytes, err = n.Metric(ctx, "process_resident_memory_bytes"); err == nil {
		f.descriptors, err = n.Metric(ctx, "process_open_fds")
	}
	return f, err
}

func (f footprint) String() string {
	return fmt.Sprintf("%.0f MB, %.0f descriptors", f.memoryBytes/1e6, f.descriptors)
}

// ownedByFirst starts three nodes, and makes objects that the first one owns.
func (b *bench) ownedByFirst(ctx context.Context, objects int) (c *covey, dbs []string, empty footprint, err error) {
	if c, err = b.startCovey(ctx, 3, fmt.Sprint("NODE_SPREAD_OBJECTS=", objects)); err != nil {
		return nil, nil, empty, err
	}
	dbs = databaseNames("db", objects)
	empty, err = footprintOf(ctx, c.Nodes[0])
	if err = errors.Join(err, c.useOnly(c.Nodes[0]), createAll(ctx, c, dbs), c.settle(ctx)); err != nil {
		c.close()
	}
	return c, dbs, empty, err
}

func (b *bench) resident(ctx context.Context) error {
	c, _, empty, err := b.ownedByFirst(ctx, residentObjects)
	if err != nil {
		return err
	}
	defer c.close()
	clock.Sleep(ctx, clock.Real, quietTime)
	full, err := footprintOf(ctx, c.Nodes[0])
	if err != nil {
		return err
	}
	if n, err := c.Nodes[0].Metric(ctx, "covey_resident_objects"); err != nil || n != residentObjects {
		return errors.Join(err, fmt.Errorf("the node owns %.0f objects", n))
	}
	fmt.Printf("%d resident objects on one node: %s, against %s with none: %.0f KB each\n",
		residentObjects, full, empty, (full.memoryBytes-empty.memoryBytes)/residentObjects/1e3)
	return nil
}

// busy measures what 1,000 objects that are all being written cost the bucket,
// and how long they pause when their owner dies.
func (b *bench) busy(ctx context.Context) error {
	c, dbs, _, err := b.ownedByFirst(ctx, manyObjects)
	if err != nil {
		return err
	}
	defer c.close()
	interval := config.Default().ShipInterval
	requestsIn := func(intervals time.Duration) (float64, error) {
		before, err := c.metric(ctx, "covey_bucket_requests_total")
		clock.Sleep(ctx, clock.Real, intervals*interval)
		after, err2 := c.metric(ctx, "covey_bucket_requests_total")
		return after - before, errors.Join(err, err2)
	}
	idle, err := requestsIn(2)
	if err = errors.Join(err, c.useOnly()); err != nil {
		return err
	}

	load := startBusyLoad(ctx, c, dbs)
	clock.Sleep(ctx, clock.Real, interval)
	requests, err := requestsIn(4)
	owned, pause, err2 := load.killOwner(ctx)
	if err := errors.Join(err, err2); err != nil {
		return err
	}
	fmt.Printf("Bucket requests: %.2f for each busy object in each ship interval; %.0f in all while idle for two intervals\n", requests/4/manyObjects, idle)
	fmt.Printf("Under full load the node kept %.0f of its %d objects. After kill -9, all took a write again in %s\n", owned, manyObjects, ms(pause))
	return nil
}

// takeovers is the pause of busy, with a bucket that takes time.
func (b *bench) takeovers(ctx context.Context) error {
	b = b.withLatency(usualLatency)
	c, dbs, _, err := b.ownedByFirst(ctx, manyObjects)
	if err != nil {
		return err
	}
	defer c.close()
	if err := c.useOnly(); err != nil {
		return err
	}
	load := startBusyLoad(ctx, c, dbs)
	clock.Sleep(ctx, clock.Real, 2*config.Default().ShipInterval)
	owned, pause, err := load.killOwner(ctx)
	if err != nil {
		return err
	}
	fmt.Printf("| fault, at %s | until all take a write again | target |\n| --- | ---: | ---: |\n", *b.latency)
	fmt.Printf("| kill -9 of the owner of %.0f of %d busy objects | %s | 5 s |\n", owned, len(dbs), ms(pause))
	return nil
}

// busyLoad is W3, and notes when each object last began a write that was acknowledged.
type busyLoad struct {
	covey   *covey
	dbs     []string
	written map[string]*atomic.Int64
	stopped atomic.Bool
	acked   int
	group   errgroup.Group
}

func startBusyLoad(ctx context.Context, c *covey, dbs []string) *busyLoad {
	l := &busyLoad{covey: c, dbs: dbs, written: map[string]*atomic.Int64{}}
	for _, db := range dbs {
		l.written[db] = new(atomic.Int64)
	}
	w, inTime := workload{clients: manyClients}, during(5*time.Minute)
	l.group.Go(func() error {
		s, err := measure(ctx, w.clients, func() bool { return !l.stopped.Load() && inTime() }, func(ctx context.Context, client, i int) error {
			db, began := w.pick(dbs, client, i), time.Now()
			err := c.insert(ctx, client, db)
			if err == nil {
				l.written[db].Store(began.UnixNano())
			}
			return err
		})
		l.acked = s.count
		return err
	})
	return l
}

// killOwner kills the first node, times the pause, and ends the load.
func (l *busyLoad) killOwner(ctx context.Context) (owned float64, pause time.Duration, err error) {
	owner := l.covey.Nodes[0]
	owned, err = owner.Metric(ctx, "covey_resident_objects")
	owner.Kill()
	pause, err2 := l.untilAllWritten(ctx)
	return owned, pause, errors.Join(err, err2, l.stop(ctx))
}

func (l *busyLoad) untilAllWritten(ctx context.Context) (time.Duration, error) {
	began := time.Now()
	err := cluster.Await(ctx, "every object takes a write", func() bool {
		for _, at := range l.written {
			if at.Load() < began.UnixNano() {
				return false
			}
		}
		return true
	})
	return time.Since(began), err
}

func (l *busyLoad) stop(ctx context.Context) error {
	l.stopped.Store(true)
	if err := l.group.Wait(); err != nil {
		return err
	}
	rows, err := totalRows(ctx, l.covey, l.dbs)
	if err == nil && rows != l.acked+len(l.dbs) {
		return fmt.Errorf("%d writes were acknowledged, but there are %d rows", l.acked+len(l.dbs), rows)
	}
	return err
}

// large compares an object of a gigabyte with one of a megabyte.
func (b *bench) large(ctx context.Context) error {
	c, err := b.startCovey(ctx, 3)
	if err != nil {
		return err
	}
	defer c.close()
	fmt.Println("| object | W1, through a rotation | takeover by a member |\n| --- | --- | --- |")
	for _, megabytes := range []int{1, 1000} {
		db := fmt.Sprintf("mb%d", megabytes)
		if err := errors.Join(c.useOnly(), c.fill(ctx, db, megabytes, hexBody), c.settle(ctx)); err != nil {
			return err
		}
		pauses, err := c.failovers(ctx, db, syscall.SIGKILL, failoverTrials)
		if err = errors.Join(err, c.useOnly()); err != nil {
			return err
		}
		s, err := c.writeThroughRotation(ctx, db, 2*b.duration)
		if err != nil {
			return err
		}
		fmt.Printf("| %d MB | %d writes, p50 %s, p99 %s | %s |\n", megabytes, s.count, ms(s.p50), ms(s.p99), spread(pauses))
	}
	return nil
}

// fill makes an object of rows whose body is the value of an SQL expression.
func (c *covey) fill(ctx context.Context, db string, megabytes int, bodySQL string) error {
	if err := c.create(ctx, 0, db); err != nil {
		return err
	}
	megabyte := fmt.Sprintf("WITH RECURSIVE s(i) AS (SELECT 1 UNION ALL SELECT i+1 FROM s WHERE i < %d) INSERT INTO t (body) SELECT %s FROM s", megabyteRows, bodySQL)
	for range megabytes {
		if _, err := c.driver.Object(db).Exec(ctx, megabyte); err != nil {
			return err
		}
	}
	return nil
}

// writeThroughRotation runs W1 until the object has rotated, and for tail after that.
func (c *covey) writeThroughRotation(ctx context.Context, db string, tail time.Duration) (sample, error) {
	before, err := c.metric(ctx, "covey_rotations_total")
	if err != nil {
		return sample{}, err
	}
	var done atomic.Bool
	var watcher errgroup.Group
	watcher.Go(func() error {
		defer done.Store(true)
		for inTime := during(10 * time.Minute); inTime() && ctx.Err() == nil && !done.Load(); clock.Sleep(ctx, clock.Real, time.Second) {
			if now, err := c.metric(ctx, "covey_rotations_total"); err != nil || now > before {
				clock.Sleep(ctx, clock.Real, tail)
				return err
			}
		}
		return errors.New("the object did not rotate")
	})
	s, err := measure(ctx, 1, func() bool { return !done.Load() }, func(ctx context.Context, client, _ int) error { return c.insert(ctx, client, db) })
	done.Store(true)
	return s, errors.Join(err, watcher.Wait())
}

// cold restarts a node with 100,000 objects that have gone cold, and one with none.
func (b *bench) cold(ctx context.Context) error {
	return errors.Join(b.restartWith(ctx, coldObjects), b.restartWith(ctx, 0))
}

func (b *bench) restartWith(ctx context.Context, objects int) error {
	// Only so that the objects go cold without a wait of half an hour.
	c, err := b.startCovey(ctx, 1, "OBJECT_REPLICAS=1", "OBJECT_IDLE_SECS=0.5", "OBJECT_REPLICA_IDLE_SECS=1")
	if err != nil {
		return err
	}
	defer c.close()
	if err := createAll(ctx, c, databaseNames("db", objects)); err != nil {
		return err
	}
	// Copies leave the disk more slowly than they were made, which takes several waits.
	for range 10 {
		if err = c.awaitZero(ctx, "covey_copies"); err == nil {
			break
		}
	}
	if err != nil {
		return err
	}
	n := c.Nodes[0]
	var starts []time.Duration
	for range 5 {
		if err := n.Terminate(ctx); err != nil {
			return err
		}
		began := time.Now()
		if err := n.Start(ctx); err != nil {
			return err
		}
		starts = append(starts, time.Since(began))
	}
	clock.Sleep(ctx, clock.Real, 3*time.Second)
	f, err := footprintOf(ctx, n)
	if err == nil {
		fmt.Printf("%d cold objects: ready in %s, with %s\n", objects, spread(starts), f)
	}
	return err
}
