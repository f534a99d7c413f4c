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

	"github.com/coveydb/covey/internal/wal"
)

// fileID is random, so a name never comes back into use and a late removal harms nothing.
type fileID uint64

func newFileID() fileID { return fileID(rand.Uint64() | 1) }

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
	f.copy, f.id = c, id
	f.path = c.store.path(dir, c.name+"@"+strconv.FormatUint(uint64(id), 16))
	f.refs.Store(1)
	c.filesMu.Lock()
	defer c.filesMu.Unlock()
	if c.files == nil {
		c.files = map[fileID]any{}
	}
	c.files[id] = self
}

func parseFileName(file string) (object string, id fileID, ok bool) {
	object, hex, _ := strings.Cut(file, "@")
	n, err := strconv.ParseUint(hex, 16, 64)
	return object, fileID(n), err == nil && object != ""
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

// blame passes on the error of reading f, after recording any damage.
func (f *file) blame(err error) error {
	if !errors.Is(err, wal.ErrDamaged) {
		return err
	}
	err = fmt.Errorf("%s: %w", f.path, err)
	if !f.copy.store.closed.Load() {
		f.damaged.Store(true)
		f.copy.noteDamage(err)
	}
	return err
}
