package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/test/cluster"
)

// watchedQuery is another query for each argument, and a write changes the result of all.
const watchedQuery = "SELECT count(*), ? FROM t"

// crowd is watchers with a connection each, spread evenly over the nodes.
type crowd struct {
	size    int
	drivers []*client.Client
	// life ends with the first watcher's error.
	life    context.Context
	end     context.CancelCauseFunc
	running sync.WaitGroup
	updated atomic.Int64
}

// gatherCrowd returns once each watcher has had its first result.
func gatherCrowd(ctx context.Context, c *covey, size int, dbs []string, queries int) (*crowd, error) {
	w := &crowd{size: size}
	w.life, w.end = context.WithCancelCause(ctx)
	for _, n := range c.Nodes {
		// A retry would hide a refusal, or a stream that was cut.
		driver, err := client.New(client.Config{URLs: []string{n.URL}, RetryFor: -1})
		if err != nil {
			w.leave()
			return nil, err
		}
		w.drivers = append(w.drivers, driver)
	}
	err := each(w.life, size, func(ctx context.Context, _, i int) error {
		first := make(chan struct{})
		w.running.Go(func() {
			err := w.watch(w.drivers[i%len(w.drivers)].Object(dbs[i%len(dbs)]), i%queries, first)
			w.end(fmt.Errorf("watcher %d: %w", i, err))
		})
		select {
		case <-first:
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	})
	if err != nil {
		w.leave()
		return nil, err
	}
	return w, nil
}

func (w *crowd) watch(object *client.Object, argument int, first chan<- struct{}) error {
	results := 0
	for _, err := range object.Watch(w.life, watchedQuery, argument) {
		if err != nil {
			return err
		}
		if results++; results == 1 {
			close(first)
		} else if results == 2 {
			w.updated.Add(1)
		}
	}
	return errors.New("the stream has ended")
}

// timeWrite shows that the watchers were alive, and not merely connected.
func (w *crowd) timeWrite(ctx context.Context, c *covey, dbs []string) (time.Duration, error) {
	began := time.Now()
	if err := each(ctx, len(dbs), func(ctx context.Context, client, i int) error { return c.insert(ctx, client, dbs[i]) }); err != nil {
		return 0, err
	}
	err := cluster.Await(w.life, "every watcher has seen the write", func() bool { return int(w.updated.Load()) == w.size })
	return time.Since(began), errors.Join(context.Cause(w.life), err)
}

func (w *crowd) leave() {
	w.end(nil)
	w.running.Wait()
	for _, driver := range w.drivers {
		driver.Close()
	}
}
