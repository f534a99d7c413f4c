package engine

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"sync"

	"github.com/ncruces/go-sqlite3"
	"github.com/ncruces/go-sqlite3/vfs"

	"github.com/coveydb/covey/internal/tenant/spill"
)

const (
	scratchMemoryBytes = mebibyte
	// freeScratchBytes spares an ordinary transaction the charge.
	freeScratchBytes = 64 * kibibyte
)

var scratchBuffers = sync.Pool{New: func() any { return new([]byte) }}

// scratch is a temporary file that stays in memory while it is small. It holds
// journals, sorts, TEMP tables and the pages of an open transaction.
type scratch struct {
	unshared
	conn *conn
	// memoryBytes and diskBytes are what the connection has been charged for it.
	memoryBytes, diskBytes int64

	size   int64
	buffer *[]byte
	file   *spill.File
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
		err = s.writeFile(p, offset)
	}
	if err != nil {
		s.conn.file.fault = err // SQLite reduces it to a code
		return 0, sqlite3.IOERR_WRITE
	}
	return len(p), nil
}

// writeFile excuses the wait for the disk, whose length is up to other statements. Nothing
// waits on its way out: neither a COMMIT or a rollback, nor a statement that must stop.
func (s *scratch) writeFile(p []byte, offset int64) error {
	_, err := s.file.WriteAt(p, offset)
	if w := &s.conn.watch; err == nil && s.file.Due() && w.mayGoOn() {
		ctx, cancel := context.WithDeadline(w.Context, w.started.Add(w.held))
		defer cancel()
		w.wait(true, func() { err = s.file.Flush(ctx) })
	}
	return err
}

func (s *scratch) extend(size int64) error {
	switch {
	case size <= s.size:
		return nil
	case size > scratchMemoryBytes || s.file != nil:
		if err := s.extendFile(size); err != nil {
			return err
		}
	default:
		if lacking := min(2*size, scratchMemoryBytes) - s.memoryBytes; size > max(s.memoryBytes, freeScratchBytes) {
			if f := s.conn.reserve(lacking); f != nil {
				return f
			}
			s.memoryBytes += lacking
		}
		if s.buffer == nil {
			s.buffer = scratchBuffers.Get().(*[]byte)
		}
		*s.buffer = slices.Grow(*s.buffer, int(size-s.size))[:size]
		clear((*s.buffer)[s.size:])
	}
	s.size = size
	return nil
}

func (s *scratch) extendFile(size int64) error {
	if lacking := size + tempStepBytes - s.diskBytes; size > s.diskBytes {
		if f := s.conn.reserveTemp(lacking); f != nil {
			return f
		}
		s.diskBytes += lacking
	}
	if s.file != nil {
		return nil
	}
	return s.moveToFile()
}

func (s *scratch) moveToFile() error {
	dir := s.conn.db.engine.tempDir
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	file, err := spill.Create(dir, s.conn.db.name)
	if err != nil {
		return err
	}
	if s.buffer != nil {
		if _, err := file.WriteAt(*s.buffer, 0); err != nil {
			return errors.Join(err, file.Close())
		}
	}
	s.file = file
	s.releaseBuffer()
	return nil
}

func (s *scratch) releaseBuffer() {
	if s.buffer != nil {
		*s.buffer = (*s.buffer)[:0]
		// A small file is not charged, and so must not be given a large buffer.
		if cap(*s.buffer) <= 2*freeScratchBytes {
			scratchBuffers.Put(s.buffer)
		}
		s.buffer = nil
	}
	if s.memoryBytes > 0 {
		s.conn.unreserve(s.memoryBytes)
		s.memoryBytes = 0
	}
}

func (s *scratch) Truncate(size int64) error {
	if err := s.extend(size); err != nil {
		s.conn.file.fault = err
		return sqlite3.IOERR_TRUNCATE
	}
	s.size = size
	if spare := s.diskBytes - size - tempStepBytes; spare > 0 {
		s.conn.unreserveTemp(spare)
		s.diskBytes -= spare
	}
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
	if s.diskBytes > 0 {
		s.conn.unreserveTemp(s.diskBytes)
	}
	s.file, s.size, s.diskBytes = nil, 0, 0
	return err
}

// scratchFile is a scratch that SQLite uses itself, and so hands its own memory.
type scratchFile struct{ scratch }

func (s *scratchFile) ReadAt(p []byte, offset int64) (int, error) {
	s.conn.watch.stepOut()
	defer s.conn.watch.stepIn(0)
	return s.scratch.ReadAt(p, offset)
}

func (s *scratchFile) WriteAt(p []byte, offset int64) (int, error) {
	s.conn.watch.stepOut()
	defer s.conn.watch.stepIn(0)
	return s.scratch.WriteAt(p, offset)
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
