package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/coveydb/covey/test/cluster"
)

// CI runs seed 1.
func TestAZoneOfSeedOneIsLostOnlyWithOneCopyInEach(t *testing.T) {
	p, s := newProfile(1, 0, nil), new(site)
	for i := range p.nodes {
		s.hosts = append(s.hosts, &host{Node: &cluster.Node{Name: fmt.Sprint("n", i+1)}, zone: p.zoneOf(i)})
	}
	for set, want := range map[string]bool{"n1 n3 n6": true, "n1 n2 n5": false, "n1 n3": false, "n1 n3 n9": false, "n1 n2 n3 n5": false} {
		if got := s.oneInEachZone(strings.Fields(set)); got != want {
			t.Errorf("%s: %v, want %v", set, got, want)
		}
	}
}
