package scratch

import (
	"bytes"
	"context"
	"errors"
	"io"
	"slices"
	"sync"

	"github.com/coveydb/covey/internal/tenant/share"
	"github.com/coveydb/covey/internal/tenant/spill"
)

const (
	memoryBytes = 2 << 20
	// leaseStep spares most writes the pool's lock.
	leaseStep = 1 << 20
)

// buffers spares the collector a database for each object of a tour.
var buffers sync.Pool

// file is a wal.File that stays in memory while it is small.
type file struct {
	dir, name string
	size      int64
	memory    []byte

	spilled *spill.File
	lease   *share.Lease
	leased  int64
}

func (s Space) newFile(name string) *file {
	f := &file{dir: s.TempDir, name: name, lease: s.Temp.Lease(name, nil)}
	if used, ok := buffers.Get().(*[]byte); ok {
		f.memory = *used
	}
	return f
}

func (f *file) ReadAt(p []byte, offset int64) (int, error) {
	if f.spilled != nil {
		return f.spilled.ReadAt(p, offset)
	}
	return bytes.NewReader(f.memory).ReadAt(p, offset)
}

func (f *file) WriteAt(p []byte, offset int64) (int, error) {
	if end := offset + int64(len(p)); end > f.size {
		if err := f.Truncate(end); err != nil {
			return 0, err
		}
	}
	if f.spilled == nil {
		return copy(f.memory[offset:], p), nil
	}
	n, err := f.spilled.WriteAt(p, offset)
	if err == nil && f.spilled.Due() {
		err = f.spilled.Flush(context.Background())
	}
	return n, err
}

func (f *file) Truncate(size int64) (err error) {
	switch {
	case size == f.size:
	case f.spilled == nil && size <= memoryBytes:
		f.memory = slices.Grow(f.memory, int(max(size-f.size, 0)))[:size]
		clear(f.memory[min(size, f.size):])
	default:
		err = f.resizeOnDisk(size)
	}
	if err == nil {
		f.size = size
	}
	return err
}

func (f *file) resizeOnDisk(size int64) error {
	if size > f.leased {
		if err := f.lease.Grow(context.Background(), size+leaseStep-f.leased); err != nil {
			return err
		}
		f.leased = size + leaseStep
	}
	if f.spilled == nil {
		spilled, err := spill.Create(f.dir, f.name)
		if err != nil {
			return err
		}
		if _, err := io.NewOffsetWriter(spilled, 0).Write(f.memory); err != nil {
			return errors.Join(err, spilled.Close())
		}
		f.spilled, f.memory = spilled, nil
	}
	return f.spilled.Truncate(size)
}

func (f *file) close() {
	if f.spilled != nil {
		_ = f.spilled.Close() // nothing in it is wanted
	}
	if f.memory != nil {
		buffers.Put(new(f.memory[:0]))
	}
	f.lease.Release()
	f.spilled, f.memory, f.size, f.leased = nil, nil, 0, 0
}
