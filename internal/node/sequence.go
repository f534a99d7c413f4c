package node

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/coveydb/covey/internal/clock"
	"github.com/coveydb/covey/internal/cluster/placement"
	"github.com/coveydb/covey/internal/storage/store"
)

// sequenceInterval is how far behind a data directory must be to be caught.
const sequenceInterval = 5 * time.Second

// renewIfRestored gives the node a new id if its data directory is older than
// one that it has run with. Under the old id it would vote without writes that
// it has acknowledged (M3).
func renewIfRestored(ctx context.Context, s *store.Store, p *placement.Store, log *slog.Logger) error {
	var published uint64
	err := placement.Await(ctx, log, func() (err error) {
		published, err = p.Sequence(ctx, s.ID())
		return err
	})
	if err != nil {
		return fmt.Errorf("read the placement store: %w", err)
	}
	if published <= s.OpenedAt() {
		return nil
	}
	return s.Renew(fmt.Sprintf("the data directory is an old copy: its journal is at %d, and this node has reached %d", s.OpenedAt(), published))
}

func (n *Node) publishSequence() {
	var published uint64
	for {
		if sequence := n.store.Sequence(); sequence != published {
			err := n.placement.PublishSequence(n.ctx, n.id, sequence)
			if n.failures.Note("publish the journal's sequence", "", err); err == nil {
				published = sequence
			}
		}
		if !clock.Sleep(n.ctx, clock.Real, sequenceInterval) {
			return
		}
	}
}
