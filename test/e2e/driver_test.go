//go:build linux

package e2e_test

import (
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/semaphore"
)

// F8.
func TestCounterIsExactWhileOwnersAreKilled(t *testing.T) {
	t.Parallel()
	const goroutines, increments, kills = 16, 10_000, 4
	const perStage = increments / (kills + 1)
	s := start(t, slowBucket)
	run(t, s.Nodes[0], "counter", "CREATE TABLE counter AS SELECT 0 AS value")
	db := s.driver().Object("counter").DB()
	defer db.Close()

	// Increments are allowed a stage at a time, so that on any machine each kill has some around it.
	allowed := semaphore.NewWeighted(increments)
	check(t, allowed.Acquire(t.Context(), increments))
	var done atomic.Int64
	var seen sync.Map
	var group sync.WaitGroup
	t.Cleanup(group.Wait)
	for range goroutines {
		group.Go(func() {
			for range increments / goroutines {
				if allowed.Acquire(t.Context(), 1) != nil {
					return
				}
				var value int
				if err := db.QueryRowContext(t.Context(), "UPDATE counter SET value = value + 1 RETURNING value").Scan(&value); err != nil {
					t.Errorf("an increment failed: %v", err)
				} else if _, twice := seen.LoadOrStore(value, true); twice {
					t.Errorf("two increments returned %d", value)
				}
				done.Add(1)
			}
		})
	}
	for stage := range int64(kills) {
		s.awaitCopies("counter", 3)
		owner := s.owner("counter")
		allowed.Release(perStage)
		await(t, "the stage is under way", func() bool { return done.Load() > stage*perStage+goroutines })
		owner.Kill()
		await(t, "the stage ends", func() bool { return done.Load() == (stage+1)*perStage })
		run(t, s.other(owner), "counter", "SELECT value FROM counter")
		s.launch(owner)
	}
	allowed.Release(perStage)
	group.Wait()

	for _, n := range s.Nodes {
		wantValue(t, n, "counter", "SELECT value FROM counter", increments)
		wantValue(t, n, "counter", "PRAGMA integrity_check", "ok")
	}
	if takeovers := len(s.takeovers("counter")); takeovers < kills {
		t.Errorf("%d takeovers, want %d", takeovers, kills)
	}
}
