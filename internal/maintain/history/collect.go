package history

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/background"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/clock"
	"github.com/coveydb/covey/internal/cluster/placement"
)

const (
	collectChore = "/collect"
	// maxFirstWait lets a node that restarts more often than it collects still collect.
	maxFirstWait = 5 * time.Minute
	// maxPackAge is past the life of a pack whose node is running, so collection seldom reads one in vain.
	maxPackAge = time.Hour
	// tendInterval is short because a crash goes unnoticed while a run has no marker.
	tendInterval    = time.Second
	registryTimeout = 10 * time.Second
	closeTimeout    = 2 * time.Second
)

// Collected counts what a collection did.
type Collected = archive.Collected

// Registry is the placement store, as far as it tells which nodes are running.
type Registry interface {
	Self() placement.Node
	Refresh(ctx context.Context) error
	Nodes() []placement.Node
}

// runs names each run by its registration, so a node that was given up for dead comes back as a new one.
type runs struct{ registry Registry }

func runOf(n placement.Node) string { return fmt.Sprintf("%s-%016x", n.ID, uint64(n.Registration)) }

func (r runs) Own() string { return runOf(r.registry.Self()) }

func (r runs) Live(ctx context.Context) (live []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, registryTimeout)
	defer cancel()
	if err := r.registry.Refresh(ctx); err != nil {
		return nil, fmt.Errorf("ask the placement store which nodes run: %w", err)
	}
	for _, n := range r.registry.Nodes() {
		live = append(live, runOf(n))
	}
	return live, nil
}

// Collect deletes expired history, abandoned uploads and packs that were left behind, of every object.
func (s *Service) Collect(ctx context.Context) (Collected, error) {
	ctx = bucket.For(ctx, bucket.Collecting)
	collected, err := s.Archive.Collect(ctx, s.cutoff())
	switch err = errors.Join(err, s.collectPacks(ctx, &collected)); {
	case err == nil:
		return collected, nil
	case ctx.Err() != nil:
		return collected, ctx.Err()
	}
	return collected, call.Fail(call.CodeUnavailable, "the collection is incomplete: %v", err)
}

func (s *Service) collectPacks(ctx context.Context, total *Collected) error {
	packs, err := s.Archive.CollectPacks(ctx, time.Now().Add(-min(cmp.Or(s.CollectInterval, maxPackAge), maxPackAge)))
	total.Add(packs)
	return err
}

// Run does this node's part of the collection at each interval, until ctx ends.
func (s *Service) Run(ctx context.Context, failures *background.Failures) {
	if s.CollectInterval == 0 {
		return
	}
	ctx = bucket.For(ctx, bucket.Collecting)
	s.collector = s.Archive.Collector(runs{s.Registry}, s.CollectInterval)
	var tending sync.WaitGroup
	defer tending.Wait()
	tending.Go(func() {
		for running := true; running; running = clock.Sleep(ctx, clock.Real, tendInterval) {
			failures.Note("keep track of changes for collection", "", s.collector.Tend(ctx))
		}
	})
	for wait := min(s.CollectInterval, maxFirstWait); clock.Sleep(ctx, clock.Real, wait); wait = s.CollectInterval {
		failures.Note("collect garbage", "", s.collectDue(ctx))
	}
}

func (s *Service) collectDue(ctx context.Context) error {
	responsible := s.Cluster.Responsible(collectChore)
	collected, err := s.collector.Collect(ctx, s.cutoff(), responsible)
	if responsible {
		err = errors.Join(err, s.collectPacks(ctx, &collected))
	}
	if collected.Keys > 0 {
		s.Log.Info("collected garbage", "keys", collected.Keys, "bytes", collected.Bytes, "examined", collected.Examined, "objects", collected.Objects)
	}
	return cmp.Or(ctx.Err(), err)
}

// Close leaves what this node has changed for another to collect. Call it once
// Run has returned, and the node has stopped writing to the bucket.
func (s *Service) Close() {
	if s.collector == nil {
		return
	}
	ctx, cancel := context.WithTimeout(bucket.For(context.Background(), bucket.Collecting), closeTimeout)
	defer cancel()
	if err := s.collector.Close(ctx); err != nil {
		s.Log.Warn("could not note what this node has changed; a collection will list the whole bucket", "error", err)
	}
}
