package disk

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// Looks is how often a Watched is looked at within its limit. Ages are counted
// in looks and not by the clock, so a process that was frozen does not blame its disk.
const Looks = 10

// Watched is an FS that notices an operation which hangs. An operation only
// counts itself in and out of a cohort: those that began between the same two looks.
type Watched struct {
	FS
	Limit  time.Duration
	newest atomic.Pointer[atomic.Int32]

	mu      sync.Mutex
	overdue []*atomic.Int32 // cohorts that are older than Limit
}

// Watch wraps fs. Nothing is noticed unless Run is running.
func Watch(fs FS, limit time.Duration) *Watched {
	w := &Watched{FS: fs, Limit: limit}
	w.newest.Store(new(atomic.Int32))
	return w
}

// Run looks at the operations until ctx ends, and calls looked after each look.
func (w *Watched) Run(ctx context.Context, looked func()) {
	recent := make([]*atomic.Int32, Looks)
	for i := 0; ; i = (i + 1) % Looks {
		select {
		case <-ctx.Done():
			return
		case <-time.After(w.Limit / Looks):
		}
		w.mu.Lock()
		w.overdue = slices.DeleteFunc(append(w.overdue, recent[i]), func(c *atomic.Int32) bool { return !running(c) })
		w.mu.Unlock()
		recent[i] = w.newest.Swap(new(atomic.Int32))
		looked()
	}
}

// Hung returns an error for as long as an operation that is older than Limit has not returned.
func (w *Watched) Hung() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if slices.ContainsFunc(w.overdue, running) {
		return fmt.Errorf("an operation on the disk has not finished in %s", w.Limit)
	}
	return nil
}

func running(cohort *atomic.Int32) bool { return cohort != nil && cohort.Load() > 0 }

// begin counts an operation into the newest cohort. Subtract 1 when it returns.
func (w *Watched) begin() *atomic.Int32 {
	cohort := w.newest.Load()
	cohort.Add(1)
	return cohort
}

// Open implements FS, and the file's operations are watched too.
func (w *Watched) Open(path string, flag int) (File, error) {
	defer w.begin().Add(-1)
	f, err := w.FS.Open(path, flag)
	if err != nil {
		return nil, err
	}
	return &watchedFile{f, w}, nil
}

func (w *Watched) Remove(p string) error           { defer w.begin().Add(-1); return w.FS.Remove(p) }
func (w *Watched) Rename(p, to string) error       { defer w.begin().Add(-1); return w.FS.Rename(p, to) }
func (w *Watched) Mkdir(p string) error            { defer w.begin().Add(-1); return w.FS.Mkdir(p) }
func (w *Watched) SyncDir(p string) error          { defer w.begin().Add(-1); return w.FS.SyncDir(p) }
func (w *Watched) List(p string) ([]string, error) { defer w.begin().Add(-1); return w.FS.List(p) }

type watchedFile struct {
	file File
	fs   *Watched
}

func (f *watchedFile) Sync() error          { defer f.fs.begin().Add(-1); return f.file.Sync() }
func (f *watchedFile) Close() error         { defer f.fs.begin().Add(-1); return f.file.Close() }
func (f *watchedFile) Size() (int64, error) { defer f.fs.begin().Add(-1); return f.file.Size() }

func (f *watchedFile) ReadAt(p []byte, offset int64) (int, error) {
	defer f.fs.begin().Add(-1)
	return f.file.ReadAt(p, offset)
}

func (f *watchedFile) WriteAt(p []byte, offset int64) (int, error) {
	defer f.fs.begin().Add(-1)
	return f.file.WriteAt(p, offset)
}
