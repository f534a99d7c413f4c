package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/coveydb/covey/client"
)

// health fails unless the cluster reports no problem, and has every node in service.
func (d *drill) health(ctx context.Context) (client.Health, error) {
	health, err := d.driver.Admin().Health(ctx)
	if err != nil {
		return health, err
	}
	if len(health.Problems) > 0 {
		return health, errors.New(strings.Join(health.Problems, "; "))
	}
	for _, h := range d.hosts {
		if !slices.ContainsFunc(health.Nodes, func(n client.NodeInfo) bool { return n.Name == h.Name && n.Zone == h.zone && !n.Draining }) {
			return health, fmt.Errorf("%s is not in service in zone %q: %+v", h.Name, h.zone, health.Nodes)
		}
	}
	return health, nil
}

func (d *drill) checkHealth(ctx context.Context) {
	err := persist(ctx, "see no problem", func(ctx context.Context) error {
		_, err := d.health(ctx)
		return err
	})
	if err != nil {
		d.report.problems.add(unhealthy, "%v", err)
	}
}

// zonesAreSpanned fails while a zone has two of an object's copies, or of embedded etcd's seats.
// It goes by the drill's own zones. Only in a healthy cluster will the next set span them too.
func (d *drill) zonesAreSpanned(ctx context.Context) error {
	health, err := d.health(ctx)
	if err != nil {
		return err
	}
	var seats []string
	for _, member := range health.Placement.Members {
		seats = append(seats, member.Node)
	}
	if d.profile.embedded && !d.oneInEachZone(seats) {
		return fmt.Errorf("etcd's seats are on %v", seats)
	}
	for _, object := range d.objects() {
		info, err := d.inspect(ctx, object)
		if err != nil {
			return err
		}
		if !info.Sealed && !d.oneInEachZone(info.Set) {
			return fmt.Errorf("the set of %s is %v", object, info.Set)
		}
	}
	return nil
}

func (s *site) oneInEachZone(nodes []string) bool {
	spanned := map[string]bool{}
	for _, h := range s.hosts {
		if slices.Contains(nodes, h.Name) {
			spanned[h.zone] = true
		}
	}
	return len(nodes) == len(zones) && len(spanned) == len(zones)
}
