package health

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/clock"
	"github.com/coveydb/covey/internal/node"
	"github.com/coveydb/covey/internal/object"
	"github.com/coveydb/covey/internal/protocol"
)

const (
	// settleTime is for an object that has just been opened, and whose replicas have yet to answer.
	settleTime = 500 * time.Millisecond
	// enoughUnvoted that are still waiting show that the rest are likely to be too.
	enoughUnvoted = 8
	reviewers     = 16
)

// report is what one node says of itself.
type report struct {
	Copies  Copies   `json:"copies"`
	Unvoted []string `json:"unvoted"`
	// Unreachable names the live nodes that it has no link to.
	Unreachable   []string `json:"unreachable"`
	PlacementDown bool     `json:"placement_down"`
	BucketProblem string   `json:"bucket_problem"`
	// OlderBucket is an object whose manifest it has found to be older than a node's fence.
	OlderBucket string `json:"older_bucket"`
}

// Copies describes the sets of some of a node's resident objects.
type Copies struct {
	Resident int               `json:"resident"`
	Short    client.ObjectList `json:"short"`
	OneZone  client.ObjectList `json:"one_zone"`
	// On counts the objects that have a node in their set, and Needing those that would have too few copies without it.
	On      map[protocol.NodeID]int `json:"on"`
	Needing map[protocol.NodeID]int `json:"needing"`

	short []*object.Residency
}

// copiesToKeep is how many must be left when a node stops: a quorum of a whole set, unless that is all of it.
func copiesToKeep(replicas int) int { return min(replicas-1, replicas/2+1) }

func (s *Service) countCopies(residencies []*object.Residency) Copies {
	objects := s.node.Objects()
	c := Copies{Resident: len(residencies), On: map[protocol.NodeID]int{}, Needing: map[protocol.NodeID]int{}}
	zones, zoned := objects.Members.Fleet().Zones, false
	for _, zone := range zones {
		zoned = zoned || zone != ""
	}
	var short, oneZone []string
	for _, r := range residencies {
		status := r.Status()
		set, sound := protocol.Set{Quorum: status.Quorum}, []protocol.NodeID{}
		for _, m := range status.Members {
			set.Members = append(set.Members, m.ID)
			if c.On[m.ID]++; m.InStep && !objects.Members.Suspects(m.ID) {
				sound = append(sound, m.ID)
			}
		}
		if len(sound) < objects.Settings.Replicas {
			short, c.short = append(short, r.Name()), append(c.short, r)
		}
		if len(sound) <= copiesToKeep(objects.Settings.Replicas) {
			for _, id := range sound {
				c.Needing[id]++
			}
		}
		if zoned && set.QuorumInOneZone(zones) {
			oneZone = append(oneZone, r.Name())
		}
	}
	c.Short, c.OneZone = listOf(short), listOf(oneZone)
	return c
}

// Copies asks every node about its objects' sets.
func (s *Service) Copies(ctx context.Context) []node.Reply[Copies] {
	return node.AskAll[Copies](ctx, s.node, patience, topicCopies, struct{}{})
}

func (s *Service) localReport(ctx context.Context, _ struct{}) (r report, _ error) {
	ctx, cancel := context.WithTimeout(ctx, probeTime)
	defer cancel()
	objects := s.node.Objects()
	var probing sync.WaitGroup
	probing.Go(func() { r.Unvoted = s.unvoted(ctx) })
	probing.Go(func() {
		if err := s.tryBucket(ctx); err != nil {
			r.BucketProblem = err.Error()
		}
	})
	if r.Copies = s.countCopies(objects.Residencies()); r.Copies.short != nil && clock.Sleep(ctx, clock.Real, settleTime) {
		still := s.countCopies(slices.DeleteFunc(r.Copies.short, (*object.Residency).Ended))
		r.Copies.Short, r.Copies.Needing = still.Short, still.Needing
	}
	for _, n := range s.node.Nodes() {
		if !n.Reachable {
			r.Unreachable = append(r.Unreachable, n.Name)
		}
	}
	r.PlacementDown, r.OlderBucket = !s.node.Placement().Healthy(), objects.OlderInBucket()
	probing.Wait()
	return r, nil
}

// tryBucket returns even if a directory hangs.
func (s *Service) tryBucket(ctx context.Context) error {
	outcome := make(chan error, 1)
	go func() { outcome <- s.node.TryBucket(ctx) }()
	select {
	case err := <-outcome:
		return err
	case <-ctx.Done():
		return errors.New("a small write had no answer in " + probeTime.String())
	}
}

// unvoted first drops the objects that another node has opened since this one tried.
func (s *Service) unvoted(ctx context.Context) []string {
	objects, done := s.node.Objects(), make(chan struct{})
	go func() {
		defer close(done)
		var waiting atomic.Int64
		clock.Each(clock.Real, reviewers, objects.Unvoted(), func(name string) {
			if waiting.Load() < enoughUnvoted && ctx.Err() == nil && objects.StillUnvoted(ctx, name) {
				waiting.Add(1)
			}
		})
	}()
	_ = clock.Real.Wait(ctx, done)
	return objects.Unvoted()
}

// Describe sends nothing, which tells Prometheus to take the metrics as they come.
func (*Service) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (s *Service) Collect(out chan<- prometheus.Metric) {
	gauge := func(name, help string, value int) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, nil), prometheus.GaugeValue, float64(value))
	}
	objects := s.node.Objects()
	copies := s.countCopies(objects.Residencies())
	gauge("covey_objects_short_of_copies", "Resident objects with fewer than OBJECT_REPLICAS copies that are keeping up.", copies.Short.Count)
	gauge("covey_objects_in_one_zone", "Resident objects whose quorum lies in one zone.", copies.OneZone.Count)
	gauge("covey_objects_waiting_for_vote", "Objects that this node last found with no owner, and too few replicas for a vote.", len(objects.Unvoted()))
}
