package object

import (
	"context"
	"fmt"
	"io"
	"math"
	"sync/atomic"
	"time"

	"github.com/coveydb/covey/internal/clock"
	"github.com/coveydb/covey/internal/storage/wal"
)

// watch is a deadline for work of any size: its context ends once the work has
// gone without progress for too long. It is safe for concurrent use.
type watch struct {
	ctx      context.Context
	cancel   context.CancelFunc
	clock    clock.Clock
	patience time.Duration
	deadline atomic.Int64
	stalled  atomic.Bool
}

func newWatch(ctx context.Context, c clock.Clock, patience time.Duration) *watch {
	w := &watch{clock: c, patience: patience}
	w.ctx, w.cancel = context.WithCancel(ctx)
	w.progress()
	c.Go(func() {
		for left := patience; left > 0; left = time.Duration(w.deadline.Load()) - c.Now() {
			if !clock.Sleep(w.ctx, c, min(left, patience)) {
				return
			}
		}
		w.stalled.Store(true)
		w.cancel()
	})
	return w
}

func (w *watch) stop() { w.cancel() }

func (w *watch) progress() { w.deadline.Store(int64(w.clock.Now() + w.patience)) }

// queue waits for a slot, which is no stall.
func (w *watch) queue(slots clock.Slots) error {
	w.deadline.Store(math.MaxInt64)
	defer w.progress()
	return w.clock.Wait(w.ctx, slots)
}

// explain replaces the error of work that the watch has cancelled.
func (w *watch) explain(err error) error {
	if err != nil && w.stalled.Load() {
		return fmt.Errorf("a disk, a peer or the bucket made no progress for %s", w.patience)
	}
	return err
}

// reading returns src, each read of which is progress.
func (w *watch) reading(src wal.Source) wal.Source {
	if src == nil {
		return nil
	}
	return watchedSource{src, w}
}

type watchedSource struct {
	wal.Source
	watch *watch
}

func (s watchedSource) ReadChunk(ctx context.Context, i int) ([]byte, error) {
	defer s.watch.progress()
	return s.Source.ReadChunk(ctx, i)
}

func (s watchedSource) WriteWAL(ctx context.Context, w io.Writer, from, to uint64) error {
	return s.Source.WriteWAL(ctx, io.MultiWriter(w, s.watch), from, to)
}

// Write takes any bytes as progress.
func (w *watch) Write(p []byte) (int, error) {
	w.progress()
	return len(p), nil
}
