package main

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/coveydb/covey/internal/clock"
	"github.com/coveydb/covey/test/cluster"
)

const (
	etcdMetric      = "covey_placement_requests_total"
	nodesMetric     = "covey_nodes"
	residentMetric  = "covey_resident_objects"
	shortMetric     = "covey_objects_short_of_copies"
	takeoversMetric = "covey_takeovers_total"
)

var fleetMetrics = []string{etcdMetric, nodesMetric, residentMetric, shortMetric, takeoversMetric}

// sighting has each of fleetMetrics, summed over some nodes.
type sighting struct {
	at   time.Time
	sums map[string]float64
}

// look costs each node one request, and etcd none.
func look(ctx context.Context, nodes []*cluster.Node) (sighting, error) {
	pages := make([]string, len(nodes))
	var group errgroup.Group
	for i, n := range nodes {
		group.Go(func() (err error) {
			pages[i], err = n.Get(ctx, "/metrics")
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return sighting{}, err
	}
	s := sighting{time.Now(), map[string]float64{}}
	for i, page := range pages {
		for _, metric := range fleetMetrics {
			_, rest, _ := strings.Cut(page, "\n"+metric+" ")
			text, _, _ := strings.Cut(rest, "\n")
			value, err := strconv.ParseFloat(text, 64)
			if err != nil {
				return sighting{}, fmt.Errorf("%s has no metric %s", nodes[i].Name, metric)
			}
			s.sums[metric] += value
		}
	}
	return s, nil
}

// recovery has the times from a kill to the first look that saw each stage. They are late by longestGap at most.
type recovery struct{ owned, whole, longestGap time.Duration }

// watchRecovery returns once the orphans have owners, no object is short of copies, and the dead node's registration has lapsed.
func watchRecovery(ctx context.Context, survivors []*cluster.Node, before sighting, killed time.Time, orphans int) (r recovery, err error) {
	ctx, cancel := context.WithTimeout(ctx, fleetPatience)
	defer cancel()
	// A look walks every resident object, so the more there are the rarer it is.
	pause := max(100*time.Millisecond, time.Duration(before.sums[residentMetric])*50*time.Microsecond)
	last, noticed := sighting{at: killed}, false
	for clock.Sleep(ctx, clock.Real, pause) {
		now, err := look(ctx, survivors)
		if err != nil {
			return r, err
		}
		since, short := now.at.Sub(killed), now.sums[shortMetric] > 0
		lapsed := int(now.sums[nodesMetric]) == len(survivors)*len(survivors)
		if r.whole == 0 || short {
			r.longestGap = max(r.longestGap, now.at.Sub(last.at))
		}
		if int(now.sums[takeoversMetric]-before.sums[takeoversMetric]) >= orphans {
			r.owned = cmp.Or(r.owned, since)
		}
		// Nothing is called short until the death is noticed, nor is an object that has no owner.
		if noticed = noticed || short || lapsed; short || !noticed || r.owned == 0 {
			r.whole = 0
		} else if r.whole = cmp.Or(r.whole, since); lapsed {
			return r, nil
		}
		last = now
	}
	return r, fmt.Errorf("%d orphans did not recover; the metrics went from %v to %v: %w", orphans, before.sums, last.sums, ctx.Err())
}
