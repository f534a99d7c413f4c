// Soak churns objects on three real nodes, and fails unless memory, goroutines,
// descriptors and disk end flat.
//
//	go run ./test/soak --duration 20m
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/coveydb/covey/test/cluster"
)

// settings make everything that expires do so within seconds.
var settings = []string{
	"OBJECT_IDLE_SECS=2", "OBJECT_REPLICA_IDLE_SECS=4", "OBJECT_SHIP_INTERVAL_MS=500", "OBJECT_WAL_ROTATE_KB=32",
	"OBJECT_RETENTION_HOURS=0.003", "OBJECT_GC_INTERVAL_SECS=5", "IDEMPOTENCY_KEY_HOURS=0.003",
	"LIMIT_TRANSACTION_IDLE_SECS=1", "LIMIT_STREAM_IDLE_SECS=2",
}

func main() {
	duration := flag.Duration("duration", 20*time.Minute, "how long the objects churn; at least 90s")
	rate := flag.Int("rate", 100, "operations a second")
	binary := flag.String("binary", "", "a covey; by default the soak builds one")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := run(ctx, *binary, *duration, *rate)
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "soak:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, binary string, duration time.Duration, rate int) (err error) {
	if flag.NArg() > 0 || duration < 90*time.Second || rate < 1 {
		return errors.New("it takes only flags, a --duration of at least 90s, and a --rate of at least 1")
	}
	dir, err := os.MkdirTemp("", "covey-soak-")
	if err != nil {
		return err
	}
	defer func() {
		if err == nil || ctx.Err() != nil {
			os.RemoveAll(dir)
		} else {
			err = fmt.Errorf("%w\nthe logs, profiles and data are in %s", err, dir)
		}
	}()
	if binary == "" {
		if binary, err = cluster.Build(ctx, dir); err != nil {
			return err
		}
	}
	c, err := cluster.Start(ctx, cluster.Options{Binary: binary, Dir: dir, Nodes: 3, Env: settings})
	if err != nil {
		return err
	}
	defer c.Close()
	if err = soak(ctx, c, duration, rate); err != nil {
		keepProfiles(ctx, c)
	}
	return err
}

func soak(ctx context.Context, c *cluster.Cluster, duration time.Duration, rate int) error {
	load, err := newChurn(c, rate)
	if err != nil {
		return err
	}
	defer load.driver.Close()
	var samples []sample
	group, running := errgroup.WithContext(ctx)
	until := time.Now().Add(duration)
	group.Go(func() error { return load.run(running, until) })
	group.Go(func() error {
		for tick := time.Tick(duration / sampleCount); time.Now().Before(until); {
			s, err := measure(running, c, load.names.Load())
			if err != nil {
				return err
			}
			samples = append(samples, s)
			select {
			case <-tick:
			case <-running.Done():
				return running.Err()
			}
		}
		return nil
	})
	if err := group.Wait(); err != nil {
		return err
	}
	fmt.Printf("%s: %d operations, %d of them failed, on %d objects\n", duration, load.done.Load(), load.failed.Load(), load.names.Load())
	return errors.Join(load.check(ctx), judge(os.Stdout, samples))
}

func keepProfiles(ctx context.Context, c *cluster.Cluster) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for _, n := range c.Running() {
		for _, profile := range []string{"heap", "goroutine"} {
			if data, err := n.Get(ctx, "/debug/pprof/"+profile); err == nil {
				_ = os.WriteFile(filepath.Join(c.Dir, n.Name+"-"+profile+".prof"), []byte(data), 0o600)
			}
		}
	}
}
