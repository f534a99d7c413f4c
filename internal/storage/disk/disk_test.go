package disk

import (
	"bytes"
	"errors"
	"io/fs"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
)

type countingFS struct {
	FS
	open atomic.Int32
}

type countedFile struct {
	File
	fs *countingFS
}

func (c *countingFS) Open(path string, flag int) (File, error) {
	f, err := c.FS.Open(path, flag)
	if err != nil {
		return nil, err
	}
	c.open.Add(1)
	return &countedFile{f, c}, nil
}

func (f *countedFile) Close() error {
	f.fs.open.Add(-1)
	return f.File.Close()
}

func TestTheCacheBoundsDescriptorsAndClosesNoneInUse(t *testing.T) {
	dir, counting := t.TempDir(), &countingFS{FS: OS}
	path := func(i int) string { return filepath.Join(dir, strconv.Itoa(i%8)) }
	for i := range 8 {
		if err := Replace(OS, path(i), []byte{byte(i)}); err != nil {
			t.Fatal(err)
		}
	}
	cache := NewCache(counting, 2)
	var readers sync.WaitGroup
	for reader := range 4 {
		readers.Go(func() {
			for i := reader; i < 500; i++ {
				var got [1]byte
				if err := cache.ReadAt(path(i), got[:], 0); err != nil || int(got[0]) != i%8 {
					t.Errorf("file %d: got %v, %v", i%8, got, err)
				}
			}
		})
	}
	if readers.Wait(); counting.open.Load() != 2 {
		t.Errorf("%d files are open, want 2", counting.open.Load())
	}
	if err := errors.Join(cache.Remove(path(499)), cache.ReadAt(path(499), nil, 0)); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("reading a removed file got %v", err)
	}
	if cache.Purge(); counting.open.Load() != 0 {
		t.Errorf("%d files are still open", counting.open.Load())
	}
}

func TestAnotherVersionIsNotCorruption(t *testing.T) {
	if _, err := (Format{Magic: "TEST", Version: 1}).Unwrap(Format{Magic: "TEST", Version: 2}.Wrap(nil)); err == nil || errors.Is(err, ErrCorrupt) {
		t.Fatalf("got %v", err)
	}
}

func FuzzFormat(f *testing.F) {
	f.Add([]byte("payload"), uint(33))
	f.Add([]byte{}, uint(0))
	format := Format{Magic: "TEST", Version: 1}
	f.Fuzz(func(t *testing.T, payload []byte, bit uint) {
		if inner, err := format.Unwrap(payload); err == nil && !bytes.Equal(format.Wrap(inner), payload) {
			t.Fatal("a malformed file was accepted")
		}
		data := format.Wrap(payload)
		if got, err := format.Unwrap(data); err != nil || !bytes.Equal(got, payload) {
			t.Fatalf("got %q, %v", got, err)
		}
		data[bit/8%uint(len(data))] ^= 1 << (bit % 8)
		if _, err := format.Unwrap(data); !errors.Is(err, ErrCorrupt) {
			t.Fatalf("a flipped bit got %v", err)
		}
	})
}
