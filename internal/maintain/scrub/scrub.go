// Package scrub reads a node's copies in the background, so that damage is found, and
// mended, while the other copies are sound. A takeover that found it would be a voter short (M3).
package scrub

import (
	"context"
	"errors"
	"math/rand/v2"

	"golang.org/x/time/rate"

	"github.com/coveydb/covey/internal/clock"
	"github.com/coveydb/covey/internal/object"
	"github.com/coveydb/covey/internal/storage/store"
	"github.com/coveydb/covey/internal/storage/wal"
)

// openingBytes is what a copy costs beside its bytes, so that many small ones are paced too.
const openingBytes = 64 << 10

// Run makes passes over the copies, at NODE_SCRUB_MB a second, until ctx ends.
func Run(ctx context.Context, copies *store.Store, objects *object.Table) {
	settings := objects.Settings
	if settings.ScrubBytes == 0 {
		return
	}
	limiter := rate.NewLimiter(rate.Limit(settings.ScrubBytes), wal.ChunkSize)
	pace := func(bytes int) error { return limiter.WaitN(ctx, bytes) }
	for clock.Sleep(ctx, clock.Real, settings.ScrubInterval) {
		names, err := copies.Names()
		objects.Failures.Note("list the copies to scrub", "", err)
		// A node that restarts within each pass must not check the same few every time.
		rand.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
		for _, name := range names {
			if pace(openingBytes) != nil {
				return
			}
			if err := copies.Scrub(ctx, name, pace); errors.Is(err, wal.ErrDamaged) || errors.Is(err, store.ErrFenceLost) {
				objects.Mend(name)
			} else {
				objects.Failures.Note("scrub a copy", name, err)
			}
		}
	}
}
