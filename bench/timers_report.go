package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/coveydb/covey/bench/methods"
	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/clock"
)

// timerLook is the nodes' sums at one time.
type timerLook struct {
	at                                         time.Time
	made, failed, activations, seals, resident float64
	late                                       int
	cpu                                        cpuTime
}

func (r *timerRun) look(ctx context.Context) (l timerLook, err error) {
	for _, n := range r.Nodes {
		if !n.Running() {
			return l, fmt.Errorf("%s has stopped; its log:\n%s", n.Name, n.Log())
		}
		l.late += strings.Count(n.Log(), methods.LateMark)
	}
	l.cpu, err = readCPU(r.processes())
	l.at = time.Now()
	return l, errors.Join(err, r.readMetrics(ctx, map[string]*float64{
		`covey_scheduled_calls_total{outcome="made"}`:   &l.made,
		`covey_scheduled_calls_total{outcome="failed"}`: &l.failed,
		"covey_activations_total":                       &l.activations,
		"covey_seals_total":                             &l.seals,
		"covey_resident_objects":                        &l.resident,
	}))
}

// watchWindow prints a row each minute, until all timers have run or the patience is over. It calls no object, which would wake it.
func (r *timerRun) watchWindow(ctx context.Context, first timerLook) (last timerLook, _ error) {
	fmt.Printf("| into the window | due | run | over %s late | failed tries | wakes | seals | awake | cores busy |\n|%s\n", methods.OnTime, strings.Repeat(" ---: |", 9))
	last = first
	for into, end := time.Duration(0), r.window+methods.OnTime; into < end || int(last.made) < r.timers && into < end+timerPatience; {
		if into < end {
			into = min(into+time.Minute, end)
		} else {
			into += 10 * time.Second
		}
		clock.Sleep(ctx, clock.Real, time.Until(r.opens.Add(into)))
		l, err := r.look(ctx)
		if err != nil {
			return l, err
		}
		due := float64(r.timers) * min(1, float64(l.at.Sub(r.opens))/float64(r.window))
		fmt.Printf("| %s | %.0f | %.0f | %d | %.0f | %.0f | %.0f | %.0f | %.2f |\n", into, due, l.made, l.late, l.failed,
			l.activations-first.activations, l.seals-first.seals, l.resident, float64(l.cpu.since(last.cpu).total())/float64(l.at.Sub(last.at)))
		last = l
	}
	return last, nil
}

// ring is one run of a timer.
type ring struct {
	timer int
	late  time.Duration
}

func readRings(ctx context.Context, object *client.Object) (rings []ring, _ error) {
	rows, err := object.Query(ctx, methods.ReadRings)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var timer, nanos int64
		if err := rows.Scan(&timer, &nanos); err != nil {
			return nil, err
		}
		rings = append(rings, ring{int(timer), time.Duration(nanos)})
	}
	return rings, rows.Err()
}

// reportRings fails, after the figures, unless each timer has run once and none early.
func (r *timerRun) reportRings(ctx context.Context) error {
	rings := make([][]ring, r.objects)
	err := each(ctx, r.objects, func(ctx context.Context, _, i int) (err error) {
		rings[i], err = readRings(ctx, r.driver.Object(r.dbs[i]))
		return err
	})
	if err != nil {
		return err
	}
	var lateness []time.Duration
	runs, onTime := map[int]int{}, 0
	for _, ring := range slices.Concat(rings...) {
		lateness = append(lateness, ring.late)
		if runs[ring.timer]++; runs[ring.timer] == 1 && ring.late <= methods.OnTime {
			onTime++
		}
	}
	if len(lateness) == 0 {
		return errors.New("no timer has run")
	}
	fmt.Printf("| timers | runs | lateness | the latest | within %s | target |\n| ---: | ---: | --- | ---: | ---: | ---: |\n", methods.OnTime)
	fmt.Printf("| %d | %d | %s | %s | %.3f%% | 99%% |\n", r.timers, len(lateness), percentiles(lateness), ms(slices.Max(lateness)), 100*float64(onTime)/float64(r.timers))
	if missing, repeated := r.timers-len(runs), len(lateness)-len(runs); missing > 0 || repeated > 0 {
		return fmt.Errorf("%d timers did not run, and %d runs were repeats", missing, repeated)
	}
	if earliest := slices.Min(lateness); earliest < 0 {
		return fmt.Errorf("a timer started %s early", -earliest)
	}
	fmt.Println("\nEach timer ran exactly once.")
	return nil
}
