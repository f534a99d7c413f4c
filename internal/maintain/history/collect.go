package history

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/background"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/clock"
)

const (
	collectChore = "/collect"
	// maxFirstWait lets a node that restarts more often than it collects still collect.
	maxFirstWait = 5 * time.Minute
	// maxPackAge is past the life of a pack whose node is running, so collection seldom reads one in vain.
	maxPackAge = time.Hour
)

// Collected counts what a collection did.
type Collected = archive.Collected

// Collect deletes expired history, abandoned uploads and packs that were left behind, of every object.
func (s *Service) Collect(ctx context.Context) (Collected, error) {
	ctx = bucket.For(ctx, bucket.Collecting)
	collected, err := s.Archive.Collect(ctx, s.cutoff())
	packs, packErr := s.Archive.CollectPacks(ctx, time.Now().Add(-min(cmp.Or(s.CollectInterval, maxPackAge), maxPackAge)))
	collected.Keys, collected.Bytes = collected.Keys+packs.Keys, collected.Bytes+packs.Bytes
	switch err = errors.Join(err, packErr); {
	case err == nil:
		return collected, nil
	case ctx.Err() != nil:
		return collected, ctx.Err()
	}
	return collected, call.Fail(call.CodeUnavailable, "the collection is incomplete: %v", err)
}

// Run collects at each interval at which this node is the one to, until ctx ends.
func (s *Service) Run(ctx context.Context, failures *background.Failures) {
	for wait := min(s.CollectInterval, maxFirstWait); wait > 0; wait = s.CollectInterval {
		if !clock.Sleep(ctx, clock.Real, wait) {
			return
		}
		if !s.Cluster.Responsible(collectChore) {
			continue
		}
		collected, err := s.Collect(ctx)
		failures.Note("collect garbage", "", err)
		if collected.Keys > 0 {
			s.Log.Info("collected garbage", "keys", collected.Keys, "bytes", collected.Bytes, "examined", collected.Examined, "objects", collected.Objects)
		}
	}
}
