package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/coveydb/covey/internal/clock"
	"github.com/coveydb/covey/test/cluster"
)

const (
	// A set must be whole again without one node. The most, with the two that join, fill a cluster's block of ports.
	leastFleetNodes, mostFleetNodes = 4, 29
	// aftermath outlasts what follows an event: the sweep of dead leases, and the seals of orphans that nobody calls.
	aftermath = 20 * time.Second
	// fleetPatience bounds each wait for a recovery.
	fleetPatience = 10 * time.Minute
	// stayResident keeps the objects from being sealed while the part runs.
	stayResident = "OBJECT_IDLE_SECS=3600"
)

// fleetOptions size the part fleet.
type fleetOptions struct {
	nodes, objects int
	env            []string
}

func (o *fleetOptions) addFlags() {
	flag.IntVar(&o.nodes, "fleet-nodes", 20, "the nodes of the part fleet")
	flag.IntVar(&o.objects, "fleet-objects", 20_000, "the resident objects of the part fleet")
	flag.Func("fleet-setting", "a `NAME=VALUE` for the nodes of the part fleet; may be repeated", func(setting string) error {
		if !strings.Contains(setting, "=") {
			return errors.New("want NAME=VALUE")
		}
		o.env = append(o.env, setting)
		return nil
	})
}

func (o fleetOptions) check() error {
	if o.nodes < leastFleetNodes || o.nodes > mostFleetNodes || o.objects < o.nodes {
		return fmt.Errorf("--fleet-nodes must be from %d to %d, and --fleet-objects no fewer", leastFleetNodes, mostFleetNodes)
	}
	return nil
}

// fleet is many nodes, and objects that are known by their index.
type fleet struct {
	*covey
	dbs []string
	// acked is how many rows each object must have.
	acked []int
}

// fleet measures what the death of one node of many costs, and the arrival of another.
func (b *bench) fleet(ctx context.Context) error {
	size, env := b.fleetOptions, append([]string{stayResident}, b.fleetOptions.env...)
	fmt.Printf("%d nodes, an external etcd, %d resident objects. Settings that are not the default: %s\n\n", size.nodes, size.objects, strings.Join(env, " "))
	c, err := b.startCovey(ctx, size.nodes, env...)
	if err != nil {
		return err
	}
	defer c.close()
	f := &fleet{covey: c, dbs: databaseNames("db", size.objects), acked: slices.Repeat([]int{1}, size.objects)}
	if err := createAll(ctx, c, f.dbs); err != nil {
		return err
	}
	fmt.Println("| event | resident | it owned | other copies on it | all owned again | all took a write | none short of copies | between looks | etcd requests | in | idle, as long |")
	fmt.Println("| --- |" + strings.Repeat(" ---: |", 10))
	for _, called := range []bool{true, false} {
		if err := f.loseNode(ctx, called); err != nil {
			return err
		}
		if err := f.addNode(ctx); err != nil {
			return err
		}
	}
	return f.checkWrites(ctx)
}

// loseNode kills the node that owns the most. Its objects are then all called at once, or left to be adopted.
func (f *fleet) loseNode(ctx context.Context, called bool) error {
	victim, owned, otherCopies, err := f.busiest(ctx)
	if err != nil {
		return err
	}
	survivors := slices.DeleteFunc(f.Running(), func(n *cluster.Node) bool { return n == victim })
	idle, err := f.idleRate(ctx, survivors)
	if err != nil {
		return err
	}
	// The bucket lacks these, so only the replicas can keep them.
	if err := f.writeAtOnce(ctx, owned); err != nil {
		return err
	}
	before, err := look(ctx, survivors)
	if err != nil {
		return err
	}
	resident, err := f.metric(ctx, residentMetric)
	if err != nil {
		return err
	}

	killed := time.Now()
	victim.Kill()
	var r recovery
	event, written := "kill -9, none called", "not called"
	group, running := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		r, err = watchRecovery(running, survivors, before, killed, len(owned))
		return err
	})
	if called {
		group.Go(func() error {
			err := f.writeAtOnce(running, owned)
			event, written = "kill -9, all called at once", seconds(time.Since(killed))
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	cost, err := etcdCost(ctx, survivors, before, idle)
	if err != nil {
		return err
	}
	if err := f.checkGone(ctx, victim); err != nil {
		return err
	}
	// Adopted objects must take a write too. Those that were sealed are then resident again.
	if err := f.writeAtOnce(ctx, owned); err != nil {
		return err
	}
	fmt.Printf("| %s | %.0f | %d | %d | %s | %s | %s | %s | %s |\n",
		event, resident, len(owned), otherCopies, seconds(r.owned), written, seconds(r.whole), seconds(r.longestGap), cost)
	return nil
}

// addNode counts the newcomer's requests with the others'.
func (f *fleet) addNode(ctx context.Context) error {
	idle, err := f.idleRate(ctx, f.Running())
	if err != nil {
		return err
	}
	before, err := look(ctx, f.Running())
	if err != nil {
		return err
	}
	if err := f.Add().Start(ctx); err != nil {
		return err
	}
	ready := time.Since(before.at)
	cost, err := etcdCost(ctx, f.Running(), before, idle)
	if err != nil {
		return err
	}
	fmt.Printf("| a node joins, ready in %s | %.0f | | | | | | | %s |\n", seconds(ready), before.sums[residentMetric], cost)
	return nil
}

// idleRate is the requests that the nodes send to etcd in a second, once the last writes have settled.
func (f *fleet) idleRate(ctx context.Context, nodes []*cluster.Node) (float64, error) {
	if err := f.settle(ctx); err != nil {
		return 0, err
	}
	before, err := look(ctx, nodes)
	if err != nil {
		return 0, err
	}
	requests, elapsed, err := requestsAfter(ctx, nodes, before)
	return requests / elapsed.Seconds(), err
}

func etcdCost(ctx context.Context, nodes []*cluster.Node, before sighting, idleRate float64) (cells string, err error) {
	requests, elapsed, err := requestsAfter(ctx, nodes, before)
	return fmt.Sprintf("%.0f | %s | %.0f", requests, seconds(elapsed), idleRate*elapsed.Seconds()), err
}

// requestsAfter waits out the aftermath, and counts the requests to etcd since before.
func requestsAfter(ctx context.Context, nodes []*cluster.Node, before sighting) (requests float64, elapsed time.Duration, err error) {
	clock.Sleep(ctx, clock.Real, aftermath)
	after, err := look(ctx, nodes)
	return after.sums[etcdMetric] - before.sums[etcdMetric], after.at.Sub(before.at), err
}

func seconds(d time.Duration) string { return fmt.Sprintf("%.2f s", d.Seconds()) }
