package disk

import (
	"os"
	"sync"
	"sync/atomic"

	lru "github.com/hashicorp/golang-lru/v2"
)

// Cache reads files through a bounded number of descriptors. It never writes:
// an error of write-back must reach the descriptor that syncs.
type Cache struct {
	fs    FS
	mu    sync.Mutex // makes finding a file and holding it one step
	files *lru.Cache[string, *sharedFile]
}

// sharedFile is held by the cache and by each read in progress.
type sharedFile struct {
	File
	refs atomic.Int32
}

func (f *sharedFile) release() {
	if f.refs.Add(-1) == 0 {
		f.Close()
	}
}

// NewCache returns a cache that keeps at most maxFiles open between reads.
func NewCache(fs FS, maxFiles int) *Cache {
	files, _ := lru.NewWithEvict(max(maxFiles, 1), func(_ string, f *sharedFile) { f.release() })
	return &Cache{fs: fs, files: files}
}

// ReadAt fills p from the file at path.
func (c *Cache) ReadAt(path string, p []byte, offset int64) error {
	f := c.hold(path, nil)
	if f == nil {
		opened, err := c.fs.Open(path, os.O_RDONLY)
		if err != nil {
			return err
		}
		if f = c.hold(path, opened); f.File != opened {
			opened.Close()
		}
	}
	defer f.release()
	_, err := f.ReadAt(p, offset)
	return err
}

// hold returns the cached file. If there is none, opened becomes it.
func (c *Cache) hold(path string, opened File) *sharedFile {
	c.mu.Lock()
	defer c.mu.Unlock()
	f, ok := c.files.Get(path)
	if !ok {
		if opened == nil {
			return nil
		}
		f = &sharedFile{File: opened}
		f.refs.Add(1)
		c.files.Add(path, f)
	}
	f.refs.Add(1)
	return f
}

// Remove deletes a file, and closes it so that its space comes back.
func (c *Cache) Remove(path string) error {
	c.mu.Lock()
	c.files.Remove(path)
	c.mu.Unlock()
	return c.fs.Remove(path)
}

// Len is the number of files kept open.
func (c *Cache) Len() int { return c.files.Len() }

// Purge closes each file as soon as no read is using it.
func (c *Cache) Purge() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.files.Purge()
}
