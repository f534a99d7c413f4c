package object

import (
	"context"
	"errors"
	"io"
	"sync/atomic"
	"time"

	"github.com/coveydb/covey/internal/clock"
	"github.com/coveydb/covey/internal/storage/wal"
)

const (
	// patience is how long a peer, the bucket or a state file may give no answer (T13).
	patience      = 10 * time.Second
	watchInterval = time.Second
)

var (
	errPeerSilent   = errors.New("the peer has sent nothing for 10 s")
	errBucketSilent = errors.New("the bucket does not answer")
)

// watch is a deadline for work of any size. Its context ends if the disk fails,
// or if a source that the work is waiting for has stopped. Time spent on a sound
// disk, or in a queue, does not count. It is safe for concurrent use.
type watch struct {
	clock  clock.Clock
	ctx    context.Context
	cancel context.CancelCauseFunc
	// requests are under way, and heard is when one last began, ended or brought bytes.
	requests, heard atomic.Int64
}

// watchPeer watches work that reads from a peer, which answers in small pieces.
func (s *shared) watchPeer(ctx context.Context) *watch {
	return s.newWatch(ctx, patience, func(context.Context) error { return errPeerSilent })
}

// watchBucket watches work that uses the bucket. A large request may rightly take
// long there, so a small one decides whether the bucket has stopped.
func (s *shared) watchBucket(ctx context.Context) *watch {
	return s.newWatch(ctx, 2*watchInterval, func(ctx context.Context) error {
		if s.BucketTakesWrites(ctx) {
			return nil
		}
		return errBucketSilent
	})
}

func (s *shared) newWatch(ctx context.Context, silence time.Duration, stopped func(context.Context) error) *watch {
	w := &watch{clock: s.Clock}
	w.ctx, w.cancel = context.WithCancelCause(ctx)
	s.Clock.Go(func() {
		for clock.Sleep(w.ctx, s.Clock, watchInterval) {
			heard := w.heard.Load()
			if err := s.Disk.Health(); err != nil {
				w.cancel(err)
			} else if w.requests.Load() > 0 && s.Clock.Now()-time.Duration(heard) > silence {
				if err := stopped(w.ctx); err != nil && w.heard.Load() == heard {
					w.cancel(err)
				}
			}
		}
	})
	return w
}

func (w *watch) stop() { w.cancel(nil) }

// request notes that a request is under way, until done is called.
func (w *watch) request() (done func()) {
	w.hear()
	w.requests.Add(1)
	return func() {
		w.hear()
		w.requests.Add(-1)
	}
}

func (w *watch) hear() { w.heard.Store(int64(w.clock.Now())) }

// explain replaces the error of work that the watch has cancelled.
func (w *watch) explain(err error) error {
	if err != nil && w.ctx.Err() != nil {
		return context.Cause(w.ctx)
	}
	return err
}

// watchedSource is a source, each read of which is a request.
type watchedSource struct {
	wal.Source
	watch *watch
	// progress is set to the time at which a read brings something.
	progress *atomic.Int64
}

// Write takes any bytes as progress.
func (s watchedSource) Write(p []byte) (int, error) {
	s.watch.hear()
	s.progress.Store(int64(s.watch.clock.Now()))
	return len(p), nil
}

func (s watchedSource) ReadChunk(ctx context.Context, i int) ([]byte, error) {
	defer s.watch.request()()
	chunk, err := s.Source.ReadChunk(ctx, i)
	if err == nil {
		_, _ = s.Write(chunk)
	}
	return chunk, err
}

func (s watchedSource) WriteWAL(ctx context.Context, w io.Writer, from, to uint64) error {
	defer s.watch.request()()
	return s.Source.WriteWAL(ctx, io.MultiWriter(w, s), from, to)
}

// BucketTakesWrites reports whether the bucket takes a write from this node in
// good time. It returns even if that write hangs.
func (s *shared) BucketTakesWrites(ctx context.Context) bool {
	ctx, cancel := s.Clock.WithTimeout(ctx, patience)
	defer cancel()
	var takes bool
	done := make(chan struct{})
	s.Clock.Go(func() {
		takes = s.Archive.TakesWrites(ctx)
		close(done)
	})
	return s.Clock.Wait(ctx, done) == nil && takes
}
