package store

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"

	"github.com/coveydb/covey/internal/storage/wal"
)

// fileID is random, so a name never comes back into use and a late removal harms nothing.
type fileID uint64

func newFileID() fileID { return fileID(rand.Uint64() | 1) }

// newLazyID is even, which is all that marks a chunk whose file may not be there yet.
func newLazyID() fileID { return fileID(rand.Uint64()&^1 | 2) }

func (id fileID) lazy() bool { return id%2 == 0 }

// file is what a chunk and an extent have in common: bytes that never change
// once written, which leave the disk when the last holder lets go.
type file struct {
	copy    *Copy
	id      fileID
	path    string
	refs    atomic.Int32
	damaged atomic.Bool
}

// register makes f known to its copy, held once. That comes before the file is
// created, or the sweep could take it for an orphan.
func (f *file) register(c *Copy, dir string, id fileID, self any) {
	f.copy, f.id, f.path = c, id, c.filePath(dir, id)
	f.refs.Store(1)
	c.filesMu.Lock()
	defer c.filesMu.Unlock()
	c.files[id] = self
}

// filesByObject lists the chunks or the extents that are on the disk.
func (s *Store) filesByObject(dir string) (map[string][]fileID, error) {
	names, err := s.fs.List(s.path(dir))
	files := map[string][]fileID{}
	for _, name := range names {
		object, hex, _ := strings.Cut(name, "@")
		if id, err := strconv.ParseUint(hex, 16, 64); err == nil && object != "" {
			files[object] = append(files[object], fileID(id))
		}
	}
	return files, err
}

func (c *Copy) filePath(dir string, id fileID) string {
	return c.store.path(dir, c.name+"@"+strconv.FormatUint(uint64(id), 16))
}

// file returns the *chunk or *extent with that id, or nil.
func (c *Copy) file(id fileID) any {
	c.filesMu.Lock()
	defer c.filesMu.Unlock()
	return c.files[id]
}

// hold may be called only while some other hold lasts.
func (f *file) hold() { f.refs.Add(1) }

func (f *file) release() {
	if f.refs.Add(-1) > 0 {
		return
	}
	f.copy.filesMu.Lock()
	delete(f.copy.files, f.id)
	f.copy.filesMu.Unlock()
	f.copy.store.janitor.discard(f.path)
}

// read fills p. Bytes that were synced and are gone count as damage.
func (f *file) read(p []byte, offset uint64) error {
	err := f.copy.store.files.ReadAt(f.path, p, int64(offset))
	if errors.Is(err, io.EOF) || errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.EIO) {
		// The cause stays text: a wrapped io.EOF would pass for the end of the WAL.
		return fmt.Errorf("%w: %s", wal.ErrDamaged, err.Error())
	}
	return err
}

// blame passes on the error of reading f. If that is damage, and f is of the copy's
// present content, the copy abstains from votes until it is replaced (M3).
func (f *file) blame(err error) error {
	if !errors.Is(err, wal.ErrDamaged) {
		return err
	}
	err = fmt.Errorf("%s: %w", f.path, err)
	if c := f.copy; !c.store.closed.Load() {
		f.damaged.Store(true)
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.content.damaged() {
			c.markDamaged(err)
		}
	}
	return err
}
