package store

import (
	"context"
	"fmt"
	"slices"

	"github.com/coveydb/covey/internal/storage/disk"
	"github.com/coveydb/covey/internal/storage/wal"
)

// View returns the database at a commit boundary from the base to the head. It
// stays valid whatever happens to the copy.
func (c *Copy) View(length uint64) (wal.View, error) {
	h, err := c.holdRange(length, length)
	if err != nil {
		return nil, err
	}
	v := &view{hold: h, length: length}
	if err := v.open(); err != nil {
		h.release()
		return nil, err
	}
	return v, nil
}

type view struct {
	hold
	length uint64
	spans  []span
	pages  uint32
}

// open indexes what the view needs, and finds its size.
func (v *view) open() error {
	v.spans, v.pages = v.content.before(v.length), v.content.base.Pages
	for i, s := range v.spans {
		if err := s.indexTo(v.content.spanEnd(i, v.length)); err != nil {
			return err
		}
	}
	if len(v.spans) > 0 {
		var ok bool
		if v.pages, ok = v.spans[len(v.spans)-1].index.pagesAt(v.length); !ok {
			return fmt.Errorf("%w: no commit of %s ends at %d", ErrNotHeld, v.copy.name, v.length)
		}
	}
	return nil
}

func (v *view) Pages() uint32  { return v.pages }
func (v *view) Length() uint64 { return v.length }
func (v *view) Release()       { v.release() }

func (v *view) ReadPage(n uint32, page []byte) error {
	return v.ReadPageUntil(context.Background(), n, page)
}

// ReadPageUntil implements wal.Interruptible.
func (v *view) ReadPageUntil(ctx context.Context, n uint32, page []byte) error {
	if n == 0 || n > v.pages || len(page) != wal.PageSize {
		return fmt.Errorf("cannot read page %d of %d into %d bytes", n, v.pages, len(page))
	}
	cache, key := v.copy.store.pages, pageKey{v.copy.serial, n}
	cached := cache.get(key, page)
	version, err := v.advance(ctx, n, page, cached)
	if err == nil && version != cached {
		cache.put(key, version, v.length, page)
	}
	return err
}

// ReadChain implements wal.Head.
func (v *view) ReadChain(n uint32, page []byte) (differences int, err error) {
	for f := range v.history(n) {
		if f.full {
			break
		}
		differences++
	}
	return differences, v.ReadPage(n, page)
}

// PageVersion implements wal.Versioned.
func (v *view) PageVersion(n uint32) wal.Version {
	version := v.baseVersion(n)
	for f := range v.history(n) {
		version = f.version()
		break
	}
	return wal.Version{File: uint64(version.file), Offset: version.offset}
}

// frame is one step in the history of a page.
type frame struct {
	frameRef
	extent *extent
}

func (f frame) version() pageVersion { return pageVersion{f.extent.id, f.offset} }

// history yields the frames of page n, newest first.
func (v *view) history(n uint32) func(yield func(frame) bool) {
	return func(yield func(frame) bool) {
		to := v.length
		for i := len(v.spans) - 1; i >= 0; i-- {
			s := v.spans[i]
			refs := s.index.framesOf(n, s.from, to)
			for j := len(refs) - 1; j >= 0; j-- {
				if !yield(frame{refs[j], s.extent}) {
					return
				}
			}
			to = s.from
		}
	}
}

// baseVersion names page n of the base, or nothing if the base is shorter.
func (v *view) baseVersion(n uint32) pageVersion {
	if n > v.content.base.Pages {
		return pageVersion{}
	}
	return pageVersion{v.content.base.chunks[(n-1)/wal.ChunkPages].id, uint64((n - 1) % wal.ChunkPages)}
}

// advance turns page, which holds the version have of page n, into this view's version.
func (v *view) advance(ctx context.Context, n uint32, page []byte, have pageVersion) (pageVersion, error) {
	chain, grounded := make([]frame, 0, 8), false
	for f := range v.history(n) {
		if grounded = f.version() == have; grounded {
			break
		}
		chain = append(chain, f)
		if grounded = f.full; grounded {
			break
		}
	}
	if !grounded {
		if err := v.readBase(ctx, n, page, have); err != nil {
			return pageVersion{}, err
		}
		have = v.baseVersion(n)
	}
	for _, f := range slices.Backward(chain) {
		if err := f.apply(page); err != nil {
			return pageVersion{}, err
		}
		have = f.version()
	}
	return have, nil
}

func (v *view) readBase(ctx context.Context, n uint32, page []byte, have pageVersion) error {
	if n > v.content.base.Pages {
		return v.spans[len(v.spans)-1].blame(fmt.Errorf("%w: page %d is in neither the base nor the WAL", wal.ErrDamaged, n))
	}
	if have == v.baseVersion(n) {
		return nil
	}
	return v.content.base.chunks[(n-1)/wal.ChunkPages].readPage(ctx, int((n-1)%wal.ChunkPages), page)
}

func (f frame) apply(page []byte) error {
	ranges, ok := f.extent.inMemory(f.offset, f.offset+uint64(f.size))
	if !ok {
		buffer := storedPages.Get().(*[storedPageSize]byte)
		defer storedPages.Put(buffer)
		ranges = buffer[:wal.MaxRangesSize][:f.size]
		if _, err := f.extent.ReadAt(ranges, int64(f.offset)); err != nil {
			return f.extent.blame(err)
		}
		if disk.Checksum(0, ranges) != f.sum {
			return f.extent.blame(fmt.Errorf("%w: the frame at %d fails its checksum", wal.ErrDamaged, f.offset))
		}
	}
	wal.Frame{Full: f.full, Ranges: ranges}.Apply(page)
	return nil
}
