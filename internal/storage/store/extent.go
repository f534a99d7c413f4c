package store

import (
	"errors"
	"io"
	"os"
	"slices"
	"sync"

	"github.com/coveydb/covey/internal/storage/disk"
	"github.com/coveydb/covey/internal/storage/wal"
)

// extent is a stretch of the WAL, of whole transactions, that only ever grows.
// Offsets are the WAL's; its file begins at start.
//
// What is not yet synced in the file stays in memory, so a failed fsync is
// mended by writing it again (M4). The journal's size bounds all tails together.
type extent struct {
	file
	start uint64
	index index

	writing sync.Mutex // keeps one writer from being told of another's failed fsync

	mu      sync.Mutex
	durable uint64 // the file holds [start, durable)
	tail    []byte // the bytes from durable on; those in it never change
	named   bool   // the file's directory entry is durable
}

func (c *Copy) newExtent(id fileID, start uint64) *extent {
	e := &extent{start: start, durable: start, index: index{frames: map[uint32][]frameRef{}}}
	e.index.end.Store(start)
	e.register(c, walDir, id, e)
	return e
}

func (e *extent) state() (durable uint64, tail []byte) {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.durable, e.tail
}

func (e *extent) end() uint64 {
	durable, tail := e.state()
	return durable + uint64(len(tail))
}

func (e *extent) append(data []byte) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.tail = append(e.tail, data...)
}

// markDurable records that the file, and its name, are synced up to offset.
func (e *extent) markDurable(offset uint64) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.named = true
	if offset > e.durable {
		rest := e.tail[min(offset-e.durable, uint64(len(e.tail))):]
		e.durable, e.tail = offset, append([]byte(nil), rest...)
	}
}

// writeTail writes and syncs the tail, and returns its end.
func (e *extent) writeTail() (uint64, error) {
	e.writing.Lock()
	defer e.writing.Unlock()
	e.mu.Lock()
	durable, tail, named := e.durable, e.tail, e.named
	e.mu.Unlock()
	if named && len(tail) == 0 {
		return durable, nil
	}
	return durable + uint64(len(tail)), disk.WriteSynced(e.copy.store.fs, e.path, tail, int64(durable-e.start))
}

// inMemory returns the bytes [from, to) if the tail has them all. They must not be changed.
func (e *extent) inMemory(from, to uint64) ([]byte, bool) {
	durable, tail := e.state()
	if from < durable {
		return nil, false
	}
	return slices.Clip(tail[from-durable : to-durable]), true
}

// ReadAt reads, unchecked, WAL bytes that the extent holds.
func (e *extent) ReadAt(p []byte, at int64) (int, error) {
	offset, n := uint64(at), 0
	durable, tail := e.state()
	if offset < durable {
		n = int(min(uint64(len(p)), durable-offset))
		if err := e.read(p[:n], offset-e.start); err != nil {
			return 0, err
		}
		offset = durable
	}
	return n + copy(p[n:], tail[offset-durable:]), nil
}

// reader parses the extent from an offset to its present end.
func (e *extent) reader(from uint64) *wal.Reader {
	end := e.end()
	if data, ok := e.inMemory(from, end); ok {
		return wal.NewBytesReader(data, from)
	}
	return wal.NewReader(io.NewSectionReader(e, int64(from), int64(end-from)), from)
}

// copyTo writes the bytes [from, to) to w, each only after its record passed its checksum.
func (e *extent) copyTo(w io.Writer, from, to uint64) error {
	if data, ok := e.inMemory(from, to); ok {
		_, err := w.Write(data)
		return err
	}
	r, at := e.reader(from), from
	record, err := r.Record()
	if errors.Is(err, wal.ErrDamaged) {
		// It may be only that from lies inside a record.
		r, at = e.reader(e.start), e.start
		record, err = r.Record()
	}
	for ; err == nil; record, err = r.Record() {
		end := at + uint64(len(record))
		if end > from {
			if _, err := w.Write(record[max(at, from)-at : min(end, to)-at]); err != nil || end >= to {
				return err
			}
		}
		at = end
	}
	return e.blame(err)
}

// spool collects new WAL bytes: in memory while they are few enough to go
// through the journal, and else in an extent of their own.
type spool struct {
	copy     *Copy
	start    uint64
	maxBytes int

	data    []byte
	extent  *extent // nil while data is all there is
	file    disk.File
	spilled uint64
}

func (s *spool) size() uint64 { return s.spilled + uint64(len(s.data)) }

func (s *spool) Write(p []byte) (int, error) {
	if s.data = append(s.data, p...); len(s.data) > s.maxBytes {
		if err := s.spill(); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}

func (s *spool) spill() (err error) {
	if s.extent == nil {
		s.extent = s.copy.newExtent(newFileID(), s.start)
		if s.file, err = s.copy.store.fs.Open(s.extent.path, os.O_RDWR|os.O_CREATE); err != nil {
			return err
		}
	}
	if _, err = s.file.WriteAt(s.data, int64(s.spilled)); err == nil {
		s.spilled, s.data = s.size(), s.data[:0]
	}
	return err
}

// finish leaves everything either in data, or durable in extent.
func (s *spool) finish() error {
	if s.extent == nil {
		return nil
	}
	if err := s.spill(); err != nil {
		return err
	}
	if err := s.file.Sync(); err != nil {
		return err
	}
	if err := s.copy.store.fs.SyncDir(s.copy.store.path(walDir)); err != nil {
		return err
	}
	s.extent.markDurable(s.start + s.spilled)
	return nil
}

// close lets go of the extent, which goes unless someone has held it since.
func (s *spool) close() {
	if s.file != nil {
		s.file.Close()
	}
	if s.extent != nil {
		s.extent.release()
	}
}
