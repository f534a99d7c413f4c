package store

import (
	"errors"

	"github.com/coveydb/covey/internal/storage/disk"
)

// usageFile has no part in any copy, and the first release ignores it.
const usageFile = "usage"

var usageFormat = disk.Format{Magic: "CVYU", Version: 1}

// SaveUsage replaces the node's book of usage, durably. Run one at a time.
func (s *Store) SaveUsage(book []byte) error {
	return errors.Join(disk.Replace(s.fs, s.path(usageFile), usageFormat.Wrap(book)), s.fs.SyncDir(s.root))
}

// LoadUsage returns what was last saved, or nothing.
func (s *Store) LoadUsage() ([]byte, error) {
	book, err := usageFormat.Read(s.fs, s.path(usageFile))
	return book, ignoreMissing(err)
}
