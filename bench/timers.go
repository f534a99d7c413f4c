package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"time"

	"github.com/coveydb/covey/bench/methods"
	"github.com/coveydb/covey/internal/clock"
)

const (
	// firstWake is before the window, since an alarm wakes its object 2 s early.
	firstWake = 3 * time.Second
	// timerPatience is how long after the window a timer may still run.
	timerPatience = 2 * time.Minute
)

// timerOptions size the part timers.
type timerOptions struct {
	timers, objects     int
	window, setUp, idle time.Duration
}

func (o *timerOptions) addFlags() {
	flag.IntVar(&o.timers, "timers", 100_000, "the timers of the part timers")
	flag.IntVar(&o.objects, "timer-objects", 10_000, "the objects that have them; one whose next timer is due within 30s is not sealed")
	flag.DurationVar(&o.window, "timer-window", 10*time.Minute, "the time over which they are due")
	flag.DurationVar(&o.setUp, "timer-setup", 100*time.Second, "the time before the window, in which the objects are made and sealed")
	flag.DurationVar(&o.idle, "timer-idle", 2*time.Second, "OBJECT_IDLE_SECS for the part timers")
}

func (o timerOptions) check() error {
	if o.objects < 1 || o.timers < o.objects {
		return errors.New("--timer-objects must be 1 or more, and --timers no fewer")
	}
	if o.window < time.Second || o.setUp <= firstWake || o.idle < time.Millisecond {
		return fmt.Errorf("--timer-window must be 1s or more, --timer-setup over %s, and --timer-idle 1ms or more", firstWake)
	}
	return nil
}

// timerRun has timers that fall due at an even pace, and belong to the objects in turn.
type timerRun struct {
	*covey
	timerOptions
	dbs   []string
	opens time.Time
}

// timers measures how late scheduled calls start on objects that are sealed.
func (b *bench) timers(ctx context.Context) error {
	b, err := b.withMethods(ctx)
	if err != nil {
		return err
	}
	o := b.timerOptions
	c, err := b.startCovey(ctx, 3, fmt.Sprint("OBJECT_IDLE_SECS=", o.idle.Seconds()))
	if err != nil {
		return err
	}
	defer c.close()
	r := &timerRun{covey: c, timerOptions: o, dbs: databaseNames("sleeper", o.objects), opens: time.Now().Add(o.setUp)}
	if err := r.schedule(ctx); err != nil {
		return err
	}
	clock.Sleep(ctx, clock.Real, time.Until(r.opens.Add(-firstWake)))
	first, err := r.look(ctx)
	if err != nil {
		return err
	}
	fmt.Printf("%s before the window, %d of %d objects were sealed.\n\n", firstWake, o.objects-int(first.resident), o.objects)
	last, err := r.watchWindow(ctx, first)
	if err != nil {
		return err
	}
	wakes := last.activations - first.activations
	fmt.Printf("\nThe window had %.0f wakes, %.2f for each timer, and %.0f seals.\n\n", wakes, wakes/float64(o.timers), last.seals-first.seals)
	return r.reportRings(ctx)
}

func (r *timerRun) due(id int) time.Time {
	return r.opens.Add(time.Duration(float64(r.window) * float64(id) / float64(r.timers)))
}

// schedule makes each object, with all of its timers, in one call.
func (r *timerRun) schedule(ctx context.Context) error {
	began, deadline := time.Now(), r.opens.Add(-firstWake)
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	err := each(ctx, r.objects, func(ctx context.Context, _, i int) error {
		var timers []methods.Timer
		for id := i; id < r.timers; id += r.objects {
			timers = append(timers, methods.Timer{ID: id, Due: r.due(id)})
		}
		return r.driver.Object(r.dbs[i]).Call(ctx, methods.SetTimers.Name(), timers, nil)
	})
	if time.Now().After(deadline) {
		return fmt.Errorf("the set-up ran into the window: give --timer-setup more than %s", r.setUp)
	}
	if err == nil {
		fmt.Printf("%d timers on %d objects were set in %.1f s, of the %s before the window.\n", r.timers, r.objects, time.Since(began).Seconds(), r.setUp)
	}
	return err
}
