package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/coveydb/covey/client"
)

// Each of these has a stream of its own, and the tenants of the prefix share one.
// The other objects are not captured, so that both ways to commit are drilled.
var followedObjects = []string{"hot-0", "hot-1", "cold-0", "cold-1", "bank-0"}

const (
	followedPrefix = tenantPrefix + "quiet-"
	resumePause    = 200 * time.Millisecond
)

// followers are the clients that listen from before the first fault until after the last write.
type followers struct {
	consumers map[string]*consumer
	watchers  []*watcher
	running   sync.WaitGroup
	// cancel is nil unless they run.
	cancel context.CancelFunc
}

func (f *followers) stop() {
	if f.cancel == nil {
		return
	}
	f.cancel()
	f.cancel = nil
	f.running.Wait()
	for _, c := range f.consumers {
		c.mirror.conn.Close()
	}
}

// capture comes before the objects are made, so that their feeds begin with an empty database. After an upgrade it cannot.
func (d *drill) capture(ctx context.Context) error {
	for _, prefix := range append(slices.Clone(followedObjects), followedPrefix) {
		err := persist(ctx, "capture "+prefix, func(ctx context.Context) error {
			applied, err := d.driver.Admin().SetPrefix(ctx, prefix, client.SettingsChange{Set: client.SettingValues{Capture: new(true)}})
			if err == nil && len(applied.Pending) > 0 {
				err = fmt.Errorf("%v have not confirmed it", applied.Pending)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (d *drill) startFollowers(ctx context.Context) error {
	f := &d.followers
	ctx, f.cancel = context.WithCancel(ctx)
	var tenants []string
	for i := range quietTenants {
		tenants = append(tenants, tenantName("quiet", i))
	}
	f.consumers = map[string]*consumer{}
	for _, object := range slices.Concat(followedObjects, tenants) {
		c, err := d.newConsumer(object)
		if err != nil {
			return err
		}
		f.consumers[object] = c
		if d.profile.has(withUpgrade) && slices.Contains(followedObjects, object) {
			// Its commits so far have no notes.
			if err := persist(ctx, "take a snapshot of "+object, c.startAgain); err != nil {
				return err
			}
		}
	}
	keep := func(follow func(context.Context)) {
		f.running.Go(func() {
			for ; ctx.Err() == nil; sleep(ctx, resumePause) {
				follow(ctx)
			}
		})
	}
	for _, object := range followedObjects {
		keep(f.consumers[object].follow)
	}
	keep(func(ctx context.Context) { d.followPrefix(ctx, tenants) })
	for _, object := range watchedObjects {
		w := &watcher{drill: d, object: object}
		f.watchers = append(f.watchers, w)
		keep(w.watch)
	}
	// A feed with no position begins at the oldest that is kept, which must still be the first.
	return persist(ctx, "see every feed begin", func(context.Context) error {
		for _, c := range f.consumers {
			if c.position() == "0" && c.step(func(*mirror) error { return nil }) == nil {
				return fmt.Errorf("that of %s has not", c.object)
			}
		}
		return nil
	})
}

func (c *consumer) follow(ctx context.Context) {
	for e, err := range c.driver.Object(c.object).Changes(ctx, client.ChangesOptions{After: c.position(), Passed: c.passed}) {
		if !c.receive(ctx, e, err) {
			return
		}
	}
}

func (d *drill) followPrefix(ctx context.Context, tenants []string) {
	consumers := d.followers.consumers
	options := client.PrefixChangesOptions{After: map[string]string{}, Passed: func(object, position string) { consumers[object].passed(position) }}
	for _, object := range tenants {
		if position := consumers[object].position(); position != "0" {
			options.After[object] = position
		}
	}
	for e, err := range d.driver.Admin().Changes(ctx, followedPrefix, options) {
		// An error with no name is the listing's, and is charged to the first tenant.
		if e.Object == "" {
			e.Object = tenants[0]
		}
		if !consumers[e.Object].receive(ctx, e.Event, err) {
			return
		}
	}
}

// checkFeeds waits for all at once, since each that is wrong may take minutes.
func (d *drill) checkFeeds(ctx context.Context) {
	objects := slices.Sorted(maps.Keys(d.followers.consumers))
	faults := make([]error, len(objects))
	var waits sync.WaitGroup
	for i, object := range objects {
		waits.Go(func() { faults[i] = d.followers.consumers[object].awaitContent(ctx) })
	}
	waits.Wait()
	for i, fault := range faults {
		if fault != nil {
			d.report.problems.add(wrongFeed, "%s: %v", objects[i], fault)
		}
	}
}
