// Package disk is the file system as Covey's storage sees it: small enough
// that package faulty can make every step of it fail.
package disk

import (
	"errors"
	"io"
	"os"
)

// FS is a file system. A change to a directory is durable only after SyncDir,
// and a change to a file only after File.Sync.
type FS interface {
	// Open opens a file with the flags of os.OpenFile.
	Open(path string, flag int) (File, error)
	Remove(path string) error
	Rename(from, to string) error
	Mkdir(path string) error
	SyncDir(path string) error
	// List returns the names in a directory, in no order.
	List(dir string) ([]string, error)
	// BootID changes whenever unsynced writes may have been lost.
	BootID() (string, error)
}

// File is an open file.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Size() (int64, error)
	// Sync makes the content durable. After an error, whatever was written since
	// the last Sync may be gone, even if a later Sync succeeds.
	Sync() error
}

// OS is the real file system.
var OS FS = osFS{}

type osFS struct{}

type osFile struct{ *os.File }

func (osFS) Open(path string, flag int) (File, error) {
	f, err := os.OpenFile(path, flag, 0o600)
	if err != nil {
		return nil, err
	}
	return osFile{f}, nil
}

func (osFS) Remove(path string) error     { return os.Remove(path) }
func (osFS) Rename(from, to string) error { return os.Rename(from, to) }
func (osFS) Mkdir(path string) error      { return os.Mkdir(path, 0o700) }

func (osFS) SyncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

func (osFS) List(path string) ([]string, error) {
	dir, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	return dir.Readdirnames(0)
}

func (f osFile) Size() (int64, error) {
	info, err := f.Stat()
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

// ReadFile returns the whole of a file.
func ReadFile(fs FS, path string) ([]byte, error) {
	f, err := fs.Open(path, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	size, err := f.Size()
	if err != nil {
		return nil, err
	}
	data := make([]byte, size)
	_, err = f.ReadAt(data, 0)
	return data, err
}

// WriteSynced writes data at an offset of a file, which it creates if need be,
// and syncs it. The caller syncs the directory.
func WriteSynced(fs FS, path string, data []byte, offset int64) error {
	return writeSynced(fs, path, 0, data, offset)
}

// Replace gives path new content, so that a crash leaves the old or the new,
// whole. The new is durable once the caller has synced the directory.
func Replace(fs FS, path string, data []byte) error {
	draft := path + "~"
	if err := writeSynced(fs, draft, os.O_TRUNC, data, 0); err != nil {
		return err
	}
	return fs.Rename(draft, path)
}

func writeSynced(fs FS, path string, flag int, data []byte, offset int64) error {
	f, err := fs.Open(path, os.O_RDWR|os.O_CREATE|flag)
	if err != nil {
		return err
	}
	if _, err = f.WriteAt(data, offset); err == nil {
		err = f.Sync()
	}
	return errors.Join(err, f.Close())
}

// Cause is a file's error without the file's path, for callers to see. The
// path may name another tenant's object. Any other error is returned as it is.
func Cause(err error) error {
	if failed, ok := errors.AsType[*os.PathError](err); ok {
		return failed.Err
	}
	return err
}
