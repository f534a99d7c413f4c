// Package faulty is a disk.FS over a real directory that can fail, crawl or
// hang, and can lose what a power cut would lose.
//
// It keeps, in DIR/faults, what it takes to undo every change that was not
// synced. Faults are ordered through files there too, so one process can order
// them for another, and can cut the power of one that it has killed.
package faulty

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"

	"github.com/coveydb/covey/internal/storage/disk"
)

// EnvDir is the variable that names the directory for FromEnv: the node's data directory.
const EnvDir = "COVEY_FAULTS_DIR"

// ErrCrashed is the error of every operation after a crash.
var ErrCrashed = errors.New("the file system has crashed")

// FromEnv returns an FS over the directory in $COVEY_FAULTS_DIR, or disk.OS if that is not set.
func FromEnv() disk.FS {
	if dir := os.Getenv(EnvDir); dir != "" {
		return New(dir)
	}
	return disk.OS
}

// FS implements disk.FS. Its syncs only discard undo records, so they are quick.
type FS struct {
	undo undoLog

	mu        sync.Mutex
	crashed   bool
	steps     int
	crashStep int
}

// New returns an FS for paths under dir. What an earlier FS left unsynced there stays unsynced.
func New(dir string) *FS { return &FS{undo: undoLog{dir}} }

// Crash makes every further operation fail, as if the process had been killed.
func (f *FS) Crash() { f.CrashAfter(0) }

// CrashAfter lets so many more changes and syncs happen, and then crashes.
func (f *FS) CrashAfter(steps int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.crashStep, f.crashed = f.steps+steps+1, f.crashed || steps == 0
}

// Crashed reports whether the crash has happened.
func (f *FS) Crashed() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.crashed
}

// Steps counts the changes and syncs so far.
func (f *FS) Steps() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.steps
}

// step runs one change or sync.
func (f *FS) step(do func() error) error {
	f.wait()
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.steps++; f.crashed || f.steps == f.crashStep {
		f.crashed = true
		return ErrCrashed
	}
	return do()
}

// Open implements disk.FS.
func (f *FS) Open(path string, flag int) (disk.File, error) {
	var real *os.File
	open := func() (err error) {
		real, err = os.OpenFile(path, flag&^os.O_TRUNC, 0o600)
		return err
	}
	var err error
	switch {
	case flag&(os.O_CREATE|os.O_TRUNC) != 0:
		err = f.step(func() error {
			if err := f.prepare(path, flag); err != nil {
				return err
			}
			return open()
		})
	case f.Crashed():
		err = ErrCrashed
	default:
		f.wait()
		err = open()
	}
	if err != nil {
		return nil, err
	}
	return &file{File: real, fs: f}, nil
}

// prepare notes a creation. A truncation is the creation of another file under the same name.
func (f *FS) prepare(path string, flag int) error {
	if exists(path) && flag&os.O_TRUNC == 0 {
		return nil
	}
	if err := f.undo.saveName(path); err != nil {
		return err
	}
	return ignoreMissing(os.Remove(path))
}

// Remove implements disk.FS.
func (f *FS) Remove(path string) error {
	if !exists(path) && !f.Crashed() {
		f.wait()
		return &fs.PathError{Op: "remove", Path: path, Err: syscall.ENOENT}
	}
	return f.step(func() error {
		if err := f.undo.saveName(path); err != nil {
			return err
		}
		return os.Remove(path)
	})
}

// Rename implements disk.FS. Renaming a directory makes all names durable.
func (f *FS) Rename(from, to string) error {
	return f.step(func() error {
		info, err := os.Lstat(from)
		if err != nil {
			return err
		}
		if info.IsDir() {
			err = os.RemoveAll(f.undo.path(namesDir))
		} else {
			err = errors.Join(f.undo.saveName(from), f.undo.saveName(to))
		}
		if err != nil {
			return err
		}
		return os.Rename(from, to)
	})
}

// Mkdir implements disk.FS.
func (f *FS) Mkdir(path string) error {
	return f.step(func() error {
		if !exists(path) {
			if err := f.undo.saveName(path); err != nil {
				return err
			}
		}
		return os.Mkdir(path, 0o700)
	})
}

// SyncDir implements disk.FS.
func (f *FS) SyncDir(path string) error {
	return f.step(func() error {
		if f.ordered(ignoreSyncsOrder) {
			return nil
		}
		return f.undo.forgetNames(path)
	})
}

// List implements disk.FS.
func (f *FS) List(dir string) ([]string, error) {
	if f.wait(); f.Crashed() {
		return nil, ErrCrashed
	}
	return disk.OS.List(dir)
}

// BootID implements disk.FS. It changes with each PowerCut.
func (f *FS) BootID() (string, error) {
	id, err := os.ReadFile(f.undo.path(bootFile))
	return "boot-" + string(id), ignoreMissing(err)
}

type file struct {
	*os.File
	fs *FS
}

func (f *file) ReadAt(p []byte, offset int64) (int, error) {
	f.fs.wait()
	return f.File.ReadAt(p, offset)
}

func (f *file) Close() error {
	f.fs.wait()
	return f.File.Close()
}

func (f *file) Size() (int64, error) {
	f.fs.wait()
	info, err := f.Stat()
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

func (f *file) WriteAt(p []byte, offset int64) (n int, err error) {
	err = f.fs.step(func() (err error) {
		full := len(p) > 0 && f.fs.ordered(fullOrder)
		if full {
			p = p[:len(p)/2]
		}
		if err := f.fs.undo.saveBytes(f.File, offset, len(p)); err != nil {
			return err
		}
		if n, err = f.File.WriteAt(p, offset); err == nil && full {
			err = &fs.PathError{Op: "write", Path: f.Name(), Err: syscall.ENOSPC}
		}
		return err
	})
	return n, err
}

func (f *file) Sync() error {
	return f.fs.step(func() error {
		key, err := inodeKey(f.File)
		if err != nil || f.fs.ordered(ignoreSyncsOrder) {
			return err
		}
		order := f.fs.undo.path(failSyncOrder)
		relative, _ := filepath.Rel(f.fs.undo.dir, f.Name())
		if part, err := os.ReadFile(order); err != nil || !strings.Contains(relative, string(part)) {
			return f.fs.undo.forgetBytes(key)
		}
		// As on Linux, the data is gone and the next sync succeeds.
		return errors.Join(&fs.PathError{Op: "fsync", Path: f.Name(), Err: syscall.EIO},
			f.fs.undo.revertBytes(key, nil), os.Remove(order))
	})
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
