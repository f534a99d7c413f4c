// Package spill has the temporary files of calls, and keeps them from flooding the disk.
//
// Left alone, the kernel gathers gigabytes of their pages and then writes them all at once,
// and every tenant's commit waits behind that. So a large file is flushed as it grows, and
// objects take turns at that. While commits need the disk, the steps are small, and it rests between them.
package spill

import (
	"context"
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coveydb/covey/internal/clock"
	"github.com/coveydb/covey/internal/tenant/cpu"
)

const (
	smallStepBytes, largeStepBytes = 1 << 20, 8 << 20
	// A file's first step is large, so that most never reach the disk, unless its object has allowanceBytes unflushed.
	allowanceBytes = 32 << 20
	// restFactor leaves the disk to commits for three quarters of the time.
	restFactor, maxRest = 3, time.Second
	// The disk is shared for sharedTime after a commit.
	sharedTime = time.Second
)

// A process has one page cache, and as a rule one disk.
var (
	disk = cpu.LanesOf(1)
	// sharedUntil is a time of clock.Real.
	sharedUntil atomic.Int64
	unflushed   = tally{bytes: map[string]int64{}}
)

// NoteCommit says that commits need the disk.
func NoteCommit() { sharedUntil.Store(int64(clock.Real.Now() + sharedTime)) }

func shared() bool { return int64(clock.Real.Now()) < sharedUntil.Load() }

// tally counts bytes by object.
type tally struct {
	mu    sync.Mutex
	bytes map[string]int64
}

func (t *tally) add(object string, bytes int64) (sum int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if sum = t.bytes[object] + bytes; sum == 0 {
		delete(t.bytes, object)
	} else {
		t.bytes[object] = sum
	}
	return sum
}

// File has no name, and so cannot outlive a crash. It is for one goroutine at a time.
type File struct {
	file           *os.File
	object         string
	unflushedBytes int64
	flushed        bool
	pastAllowance  bool
}

// Create makes a file for an object in a directory, or with none in the system's.
func Create(dir, object string) (*File, error) {
	file, err := os.CreateTemp(dir, "covey-spill-")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(file.Name()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &File{file: file, object: object}, nil
}

// WriteAt is that of an os.File. Afterwards, Flush if that is Due.
func (f *File) WriteAt(p []byte, offset int64) (int, error) {
	f.count(int64(len(p)))
	return f.file.WriteAt(p, offset)
}

func (f *File) count(bytes int64) {
	f.unflushedBytes += bytes
	f.pastAllowance = unflushed.add(f.object, bytes) > allowanceBytes
}

// Due reports whether a step has been written.
func (f *File) Due() bool {
	if f.unflushedBytes < smallStepBytes {
		return false
	}
	return f.unflushedBytes >= largeStepBytes || f.pastAllowance || f.flushed && shared()
}

// Flush waits for its turn, and for the disk. If ctx ends first, the flush stays due.
func (f *File) Flush(ctx context.Context) error {
	if ctx.Err() != nil || !disk.Enter(ctx, f.object, false) {
		return nil //nolint:nilerr // nothing is wrong with the file, and the caller has its own way to stop
	}
	// Only to start the writing would leave it in the disk's cache, for the next commit to wait for.
	began := time.Now()
	err := f.file.Sync()
	f.count(-f.unflushedBytes)
	took := time.Since(began)
	leave := func() { disk.Leave(f.object, took, 0) }
	if f.flushed = true; shared() {
		time.AfterFunc(min(restFactor*took, maxRest), leave)
	} else {
		leave()
	}
	return err
}

// ReadAt is that of an os.File.
func (f *File) ReadAt(p []byte, offset int64) (int, error) { return f.file.ReadAt(p, offset) }

// Truncate is that of an os.File.
func (f *File) Truncate(size int64) error {
	f.count(min(0, size-f.unflushedBytes))
	return f.file.Truncate(size)
}

// Close frees the file's space. For one that is on the disk that takes a while, which the caller is spared.
func (f *File) Close() error {
	if f.count(-f.unflushedBytes); f.flushed {
		go f.file.Close()
		return nil
	}
	return f.file.Close()
}
