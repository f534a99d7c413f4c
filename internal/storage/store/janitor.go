package store

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"
)

// unloadInterval is how long, at least, an idle copy stays in memory.
const unloadInterval = 10 * time.Second

// janitor removes the files that nothing holds, and unloads idle copies.
type janitor struct {
	store *Store
	woken chan struct{}
	// sweepDue is set while there may be files that no copy knows of.
	sweepDue atomic.Bool

	mu      sync.Mutex
	garbage []string
}

func (j *janitor) wake() {
	select {
	case j.woken <- struct{}{}:
	default:
	}
}

// discard has a file removed soon. It may never have been written.
func (j *janitor) discard(path string) {
	j.mu.Lock()
	j.garbage = append(j.garbage, path)
	j.mu.Unlock()
	j.wake()
}

func (j *janitor) run(ctx context.Context) {
	unload := time.NewTicker(unloadInterval)
	defer unload.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-unload.C:
			j.store.unloadIdle()
		case <-j.woken:
		}
		// Before the first checkpoint, a state file that has dropped a file may not be durable.
		if j.store.Health() == nil && j.sweepDue.Swap(false) {
			if err := errors.Join(j.sweep(ctx, walDir), j.sweep(ctx, chunkDir)); err != nil {
				j.sweepDue.Store(true)
			}
		}
		j.removeGarbage()
	}
}

func (j *janitor) removeGarbage() {
	j.mu.Lock()
	garbage := j.garbage
	j.garbage = nil
	j.mu.Unlock()
	for _, path := range garbage {
		if err := ignoreMissing(j.store.files.Remove(path)); err != nil {
			j.store.log.Warn("cannot remove a file that is no longer needed", "error", err)
			j.sweepDue.Store(true)
		}
	}
}

// sweep discards the files that a crash left behind in dir.
func (j *janitor) sweep(ctx context.Context, dir string) error {
	files, err := j.store.filesByObject(dir)
	if err != nil {
		return err
	}
	for name, ids := range files {
		if err := ctx.Err(); err != nil {
			return err
		}
		// An object that does not load keeps its files; ResetFence asks for another sweep.
		_ = j.store.peek(name, func(c *Copy) {
			for _, id := range ids {
				if c.file(id) == nil {
					j.discard(c.filePath(dir, id))
				}
			}
		})
	}
	return nil
}

// finish removes the last garbage, and reports whether no orphan can be left.
func (j *janitor) finish() (tidy bool) {
	j.store.mu.Lock()
	held := false
	for _, c := range j.store.copies {
		held = held || c.refs.Load() > 0
	}
	j.store.mu.Unlock()
	j.removeGarbage()
	return !held && !j.sweepDue.Load()
}
