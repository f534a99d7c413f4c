package store

import (
	"os"

	"github.com/coveydb/covey/internal/disk"
)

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
	if len(s.data)+len(p) <= s.maxBytes {
		s.data = append(s.data, p...)
		return len(p), nil
	}
	if err := s.spill(p); err != nil {
		return 0, err
	}
	return len(p), nil
}

// spill writes what is in memory, and then more.
func (s *spool) spill(more []byte) (err error) {
	if s.extent == nil {
		s.extent = s.copy.newExtent(newFileID(), s.start)
		if s.file, err = s.copy.store.fs.Open(s.extent.path, os.O_RDWR|os.O_CREATE); err != nil {
			return err
		}
	}
	for _, p := range [][]byte{s.data, more} {
		if _, err := s.file.WriteAt(p, int64(s.spilled)); err != nil {
			return err
		}
		s.spilled += uint64(len(p))
	}
	s.data = s.data[:0]
	return nil
}

// finish leaves everything either in data, or durable in extent.
func (s *spool) finish() error {
	if s.extent == nil {
		return nil
	}
	if err := s.spill(nil); err != nil {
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
