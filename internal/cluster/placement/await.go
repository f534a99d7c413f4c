package placement

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/coveydb/covey/internal/clock"
)

const awaitPause = 100 * time.Millisecond

// Await repeats a step of a node's start until the store takes or refuses it. Nodes that start
// together meet etcd's elections, and one that gave up would take its member with it.
func Await(ctx context.Context, log *slog.Logger, step func() error) error {
	for {
		err := step()
		if err == nil || errors.Is(err, ErrRefused) || !clock.Sleep(ctx, clock.Real, awaitPause) {
			return err
		}
		log.Warn("waiting for the placement store", "error", err)
	}
}
