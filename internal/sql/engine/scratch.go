package engine

import (
	"errors"
	"io"
	"os"
	"slices"
	"sync"

	"github.com/ncruces/go-sqlite3"
	"github.com/ncruces/go-sqlite3/vfs"
)

const scratchMemoryBytes = mebibyte

var (
	errScratchFull = errors.New("a temporary file is too large")
	scratchBuffers = sync.Pool{New: func() any { return new([]byte) }}
)

// scratch is a temporary file that stays in memory while it is small. It holds
// journals, sorts, TEMP tables and the pages of an open transaction.
type scratch struct {
	unshared
	dir      string
	maxBytes int64
	// fault receives the cause of a failed write, which SQLite reduces to a code.
	fault *error

	size   int64
	buffer *[]byte
	file   *os.File
}

func (s *scratch) ReadAt(p []byte, offset int64) (int, error) {
	if s.file != nil {
		return s.file.ReadAt(p, offset)
	}
	n := 0
	if offset < s.size {
		n = copy(p, (*s.buffer)[offset:])
	}
	if n < len(p) {
		return n, io.EOF
	}
	return n, nil
}

func (s *scratch) WriteAt(p []byte, offset int64) (int, error) {
	err := s.extend(offset + int64(len(p)))
	switch {
	case err != nil:
	case s.file == nil:
		copy((*s.buffer)[offset:], p)
	default:
		_, err = s.file.WriteAt(p, offset)
	}
	if err != nil {
		*s.fault = err
		return 0, sqlite3.IOERR_WRITE
	}
	return len(p), nil
}

func (s *scratch) extend(size int64) error {
	switch {
	case size <= s.size:
		return nil
	case size > s.maxBytes:
		return errScratchFull
	case s.file != nil:
	case size > scratchMemoryBytes:
		if err := s.spill(); err != nil {
			return err
		}
	default:
		if s.buffer == nil {
			s.buffer = scratchBuffers.Get().(*[]byte)
		}
		*s.buffer = slices.Grow(*s.buffer, int(size-s.size))[:size]
		clear((*s.buffer)[s.size:])
	}
	s.size = size
	return nil
}

func (s *scratch) spill() error {
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(s.dir, "scratch-")
	if err != nil {
		return err
	}
	// With no name, the file cannot outlive a crash.
	err = os.Remove(file.Name())
	if err == nil && s.buffer != nil {
		_, err = file.Write(*s.buffer)
	}
	if err != nil {
		return errors.Join(err, file.Close())
	}
	s.file = file
	s.releaseBuffer()
	return nil
}

func (s *scratch) releaseBuffer() {
	if s.buffer != nil {
		*s.buffer = (*s.buffer)[:0]
		scratchBuffers.Put(s.buffer)
		s.buffer = nil
	}
}

func (s *scratch) Truncate(size int64) error {
	if err := s.extend(size); err != nil {
		return err
	}
	s.size = size
	if s.file != nil {
		return s.file.Truncate(size)
	}
	if s.buffer != nil {
		*s.buffer = (*s.buffer)[:size]
	}
	return nil
}

func (s *scratch) Size() (int64, error) { return s.size, nil }

// Close empties the file, which can then be used again.
func (s *scratch) Close() (err error) {
	if s.file != nil {
		err = s.file.Close()
	}
	s.releaseBuffer()
	s.file, s.size = nil, 0
	return err
}

// unshared completes a vfs.File that one connection alone sees, and that need not outlive it.
type unshared struct{}

func (unshared) Sync(vfs.SyncFlag) error          { return nil }
func (unshared) Lock(vfs.LockLevel) error         { return nil }
func (unshared) Unlock(vfs.LockLevel) error       { return nil }
func (unshared) CheckReservedLock() (bool, error) { return false, nil }
func (unshared) SectorSize() int                  { return 512 }

func (unshared) DeviceCharacteristics() vfs.DeviceCharacteristic {
	return vfs.IOCAP_POWERSAFE_OVERWRITE | vfs.IOCAP_SAFE_APPEND | vfs.IOCAP_SEQUENTIAL | vfs.IOCAP_SUBPAGE_READ
}
