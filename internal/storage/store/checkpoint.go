package store

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/coveydb/covey/internal/storage/disk"
)

const (
	// checkpointInterval empties the tails of a node that is too quiet to fill its journal.
	checkpointInterval = 2 * time.Minute
	minRetryDelay      = 50 * time.Millisecond
	maxRetryDelay      = 2 * time.Second
	// parallelSyncs lets the file system serve several fsyncs with one commit of its own.
	parallelSyncs = 8
)

func (s *Store) runCheckpoints(ctx context.Context, failed bool) {
	for retryDelay := minRetryDelay; ; {
		delay, due := checkpointInterval, s.journal.Due()
		if failed {
			delay, due, retryDelay = retryDelay, nil, min(2*retryDelay, maxRetryDelay)
		} else {
			retryDelay = minRetryDelay
		}
		select {
		case <-ctx.Done():
			return
		case <-due:
		case <-time.After(delay):
			if s.Health() == nil && !s.anyDirty() {
				failed = false
				continue
			}
		}
		s.logHealth() // a checkpoint may mend a failure before the watch sees it
		failed = s.checkpoint() != nil
	}
}

func (s *Store) anyDirty() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.dirty) > 0
}

// checkpoint writes every change to its object's own files, and frees the journal.
func (s *Store) checkpoint() error {
	s.checkpointing.Lock()
	defer s.checkpointing.Unlock()
	if err := s.journal.Checkpoint(s.saveDirty); err != nil {
		s.counts.checkpointFailures.Add(1)
		return err
	}
	s.counts.checkpoints.Add(1)
	s.janitor.wake()
	return nil
}

func (s *Store) saveDirty() error {
	s.mu.Lock()
	dirty := s.dirty
	s.dirty = nil
	s.mu.Unlock()

	var spans []span
	states := make([]*record, len(dirty))
	for i, c := range dirty {
		defer c.Release()
		state, held := c.capture()
		defer held.release()
		states[i], spans = state, append(spans, held.spans...)
	}
	if err := s.save(states, spans); err != nil {
		for _, c := range dirty {
			c.mu.Lock()
			c.markDirty()
			c.mu.Unlock()
		}
		return fmt.Errorf("write to the data directory: %w", err)
	}
	return nil
}

// capture returns the state file to write, and holds the content that it names.
func (c *Copy) capture() (*record, *content) {
	c.mu.Lock()
	defer c.mu.Unlock()
	length := c.member.Lineage.Length
	if len(c.content.spans) == 0 && !c.member.Lineage.Empty() {
		// Names finds a copy by its WAL files, so each has one, even if empty.
		e := c.newExtent(newFileID(), length)
		c.adopt(c.content.continued(e, length))
		e.release()
	}
	c.dirty = false
	state := stateOf(c.content, length)
	c.describe(state)
	state.changeMicros = c.lastChange.Add(time.Microsecond).UnixMicro()
	for i := range state.pieces {
		state.pieces[i].durable = state.pieces[i].to
	}
	return state, c.content.hold()
}

// save writes the WAL first: a state file names only what is durable.
func (s *Store) save(states []*record, spans []span) error {
	if err := s.flush(spans); err != nil {
		return err
	}
	if err := inParallel(len(states), func(i int) error { return s.writeState(states[i]) }); err != nil {
		return err
	}
	// Also with no state: a process that was killed may have left renames unsynced.
	if err := s.fs.SyncDir(s.path(stateDir)); err != nil || !s.options.Sync {
		return err
	}
	return s.clearUnsynced() // of an earlier run
}

func (s *Store) writeState(r *record) error {
	format := stateFormat
	if slices.ContainsFunc(r.chunkIDs, fileID.lazy) {
		format.Version = lazyVersion
	}
	return disk.Replace(s.fs, s.path(stateDir, r.name), format.Wrap(r.appendTo(nil)))
}

// flush makes the tails of the spans' extents durable in their files, and drops them from memory.
func (s *Store) flush(spans []span) error {
	ends := make([]uint64, len(spans))
	err := inParallel(len(spans), func(i int) (err error) {
		ends[i], err = spans[i].writeTail()
		return err
	})
	if err != nil {
		return err
	}
	if err := s.fs.SyncDir(s.path(walDir)); err != nil {
		return err
	}
	for i, e := range spans {
		e.markDurable(ends[i])
	}
	return nil
}

// inParallel calls f for each number below n, and starts no more after an error.
func inParallel(n int, f func(i int) error) error {
	group, ctx := errgroup.WithContext(context.Background())
	group.SetLimit(parallelSyncs)
	for i := 0; i < n && ctx.Err() == nil; i++ {
		group.Go(func() error { return f(i) })
	}
	return group.Wait()
}
