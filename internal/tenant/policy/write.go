package policy

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/clock"
	"github.com/coveydb/covey/internal/format"
)

const (
	maxQueuedEdits = 4096
	// maxUnanswered bounds the swaps of unknown outcome in one write, each of which has tried many times.
	maxUnanswered = 3
	// The pause after another node's write came first grows from the first to the last.
	firstPause = 4 * time.Millisecond
	lastPause  = 200 * time.Millisecond
)

// edit is one change to a shard. apply may run several times, and changes nothing if it fails.
type edit struct {
	apply func(draft *shard) error
	// done and err are guarded by the shard's turn.
	done bool
	err  error
}

// write stores an edit, and tells the other nodes. Edits that queue for one shard
// share a swap. It goes on if the caller leaves, since others may depend on it.
func (s *Store) write(ctx context.Context, index int, apply func(draft *shard) error) (pending []string, err error) {
	if level := s.options.Level.Level(); level < format.Packed {
		return nil, refuse("settings and revocations need format level %d, and the cluster is at %d: it rises once every node is upgraded, and none has a lower --max-format-level",
			format.Packed, level)
	}
	ctx = context.WithoutCancel(ctx)
	slot, e := &s.slots[index], &edit{apply: apply}
	if !slot.enqueue(e) {
		return nil, call.Fail(call.CodeUnavailable, "%d changes of settings are already waiting for the bucket; try again", maxQueuedEdits)
	}
	s.takeTurn(ctx, index, e)
	if e.err == nil || call.HasCode(e.err, call.CodeOutcomeUnknown) {
		pending = s.announce(ctx)
	}
	return pending, e.err
}

func (s *slot) enqueue(e *edit) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.queued) == maxQueuedEdits {
		return false
	}
	s.queued = append(s.queued, e)
	return true
}

func (s *slot) dequeue() (edits []*edit) {
	s.mu.Lock()
	defer s.mu.Unlock()
	edits, s.queued = s.queued, nil
	return edits
}

// takeTurn commits all queued edits, unless an earlier turn has taken the caller's own.
func (s *Store) takeTurn(ctx context.Context, index int, own *edit) {
	slot := &s.slots[index]
	_ = slot.turn.Acquire(ctx, 1) // The context never ends, but each turn does.
	defer slot.turn.Release(1)
	if own.done {
		return
	}
	edits := slot.dequeue()
	var err error = call.Fail(call.CodeOutcomeUnknown, "an internal error cut the change short; it is safe to make again")
	// Deferred, or a panic would have the edits that share the turn pass for stored.
	defer func() {
		for _, e := range edits {
			if e.done = true; err != nil {
				e.err = err
			}
		}
	}()
	err = s.commit(ctx, index, edits)
}

// commit reads a shard, applies edits and swaps it, until that lands. With no edits it
// writes the shard as it is, if the key needs that. The caller has its turn.
func (s *Store) commit(ctx context.Context, index int, edits []*edit) error {
	ctx, cancel := context.WithTimeout(ctx, bucketTimeout)
	defer cancel()
	for unanswered, pause := 0, firstPause; ; pause = min(2*pause, lastPause) {
		err := s.swap(ctx, index, edits)
		unknown := errors.Is(err, bucket.ErrOutcomeUnknown)
		if unknown {
			unanswered++
			s.slots[index].inDoubt.Store(true)
		}
		again := errors.Is(err, bucket.ErrConflict) || unknown && unanswered < maxUnanswered
		_, unread := errors.AsType[*bucket.KeyError](err)
		switch {
		case err == nil:
			return nil
		case again && clock.Sleep(ctx, clock.Real, rand.N(pause)):
		case unanswered > 0:
			return call.Fail(call.CodeOutcomeUnknown, "the bucket did not answer, so the change may or may not take effect; it is safe to make again: %v", err)
		case unread:
			return unreadable(err)
		default:
			return call.Fail(call.CodeUnavailable, "the bucket did not take the change: %v", err)
		}
	}
}

func (s *Store) swap(ctx context.Context, index int, edits []*edit) error {
	if err := s.read(ctx, index); err != nil {
		return err
	}
	slot, draft, changed := &s.slots[index], s.shards[index].Load().draft(), false
	for _, e := range edits {
		e.err = e.apply(draft)
		changed = changed || e.err == nil
	}
	switch {
	case changed:
		draft.Serial++
	case !slot.needsRewrite():
		return nil
	}
	draft.Nonce = rand.Uint64()
	draft.forgetExpired(time.Now())
	data := draft.encode(max(s.options.Level.Level(), format.Packed))
	revision, err := bucket.SwapPersistently(ctx, s.options.Bucket, draft.Key, data, slot.revision)
	if err != nil {
		return err
	}
	// The key has moved on, so no earlier write can land any more.
	slot.inDoubt.Store(false)
	slot.lost.Store(false)
	s.install(index, draft, revision)
	return nil
}

func (s *slot) needsRewrite() bool { return s.lost.Load() || s.inDoubt.Load() }

// rewrite puts back the keys that the bucket has lost, and settles writes of unknown
// outcome, which could otherwise land when nobody is looking.
func (s *Store) rewrite(ctx context.Context) error {
	var errs []error
	for i := range s.slots {
		slot := &s.slots[i]
		if !slot.needsRewrite() || slot.turn.Acquire(ctx, 1) != nil {
			continue
		}
		err := s.commit(ctx, i, nil)
		if slot.turn.Release(1); err == nil {
			s.news.add()
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}
