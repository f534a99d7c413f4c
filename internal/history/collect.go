package history

import (
	"context"
	"time"

	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/call"
)

const (
	collectChore = "/collect"
	// maxFirstWait lets a node that restarts more often than it collects still collect.
	maxFirstWait = 5 * time.Minute
)

// Collected counts what a collection did.
type Collected = archive.Collected

// Collect deletes expired history and abandoned uploads, of every object.
func (s *Service) Collect(ctx context.Context) (Collected, error) {
	collected, err := s.Archive.Collect(ctx, s.cutoff())
	switch {
	case err == nil:
		return collected, nil
	case ctx.Err() != nil:
		return collected, ctx.Err()
	}
	return collected, call.Fail(call.CodeUnavailable, "the collection is incomplete: %v", err)
}

// Run collects at each interval at which this node is the one to, until ctx ends.
func (s *Service) Run(ctx context.Context) {
	for wait := min(s.CollectInterval, maxFirstWait); wait > 0; wait = s.CollectInterval {
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return
		}
		if !s.Cluster.Responsible(collectChore) {
			continue
		}
		collected, err := s.Collect(ctx)
		if err != nil && ctx.Err() == nil {
			s.Log.Warn("garbage collection will be tried again", "error", err)
		}
		if collected.Keys > 0 {
			s.Log.Info("collected garbage", "keys", collected.Keys, "bytes", collected.Bytes, "examined", collected.Examined, "objects", collected.Objects)
		}
	}
}
