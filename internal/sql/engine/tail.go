package engine

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/coveydb/covey/internal/sql/receipt"
	"github.com/coveydb/covey/internal/storage/wal"
)

// tail is the pages of a view that follow SQLite's last, as its header counts them. SQLite never
// sees them. They hold the receipts, and move along when the database grows or shrinks.
type tail struct {
	// buffers is nil until the sheet has been read.
	buffers *sheetBuffers
	sheet   receipt.Sheet
	changed bool
}

// sheetBuffers take turns at holding the sheet. They are shared, and so are warm in the processor's cache.
type sheetBuffers struct{ current, next []byte }

var sheetPool = sync.Pool{New: func() any { return new(sheetBuffers) }}

func (t *tail) forget() {
	if t.buffers != nil {
		sheetPool.Put(t.buffers)
	}
	*t = tail{}
}

// spare is where the next sheet may be built.
func (t *tail) spare() []byte { return t.buffers.next[:0] }

// replace takes a sheet that was built on spare.
func (t *tail) replace(sheet receipt.Sheet) {
	t.buffers.current, t.buffers.next = sheet, t.buffers.current
	t.sheet, t.changed = sheet, true
}

// SQLitePages returns how many pages of a stored database are SQLite's, given the start of its page 1.
func SQLitePages(header []byte, stored uint32) uint32 {
	var first firstPage
	copy(first[:], header)
	first.normalize(stored)
	return first.pagesOf(stored)
}

// pagesOf is for a page that has been normalized.
func (p *firstPage) pagesOf(stored uint32) uint32 {
	if pages := p.field(pagesOffset); pages > 0 {
		return min(pages, stored)
	}
	return stored
}

// viewPages is SQLite's part of the view.
func (f *pageFile) viewPages() uint32 { return f.first.pagesOf(f.view.Pages()) }

// receipts returns the sheet as the open transaction has it.
func (f *pageFile) receipts(ctx context.Context) (receipt.Sheet, error) {
	if f.tail.buffers != nil {
		return f.tail.sheet, nil
	}
	buffers, last := sheetPool.Get().(*sheetBuffers), f.viewPages()
	size := int(f.view.Pages()-last) * wal.PageSize
	buffers.current = slices.Grow(buffers.current[:0], size)[:size]
	for page := range slices.Chunk(buffers.current, wal.PageSize) {
		last++
		if err := wal.ReadPageUntil(ctx, f.view, last, page); err != nil {
			f.fault = err
			return nil, err
		}
	}
	sheet, err := receipt.Open(buffers.current)
	if err == nil {
		f.tail = tail{buffers: buffers, sheet: sheet}
	}
	return sheet, err
}

// writeTail puts the sheet after what SQLite has committed, unless it is there already.
func (f *pageFile) writeTail(ctx context.Context) error {
	if !f.committed {
		f.dropWritten()
	}
	if !f.tail.changed && f.pages == f.viewPages() {
		f.pages = f.view.Pages()
		return nil
	}
	sheet, err := f.receipts(ctx)
	if err != nil || len(sheet) == 0 {
		return err
	}
	if err := f.writeHeader(); err != nil {
		return err
	}
	for part := range slices.Chunk(sheet, wal.PageSize) {
		clear(f.spare[copy(f.spare[:], part):])
		if err := f.put(f.pages+1, f.spare[:]); err != nil {
			return err
		}
	}
	return nil
}

// writeHeader sees to it that the stored page 1 says where the tail begins. That of a very old file does not.
func (f *pageFile) writeHeader() error {
	slot, written := f.slots[1]
	switch {
	case written:
		if _, err := f.written.ReadAt(f.spare[:], slot); err != nil {
			return err
		}
	case f.viewPages() < f.view.Pages() && f.pages == f.viewPages():
		return nil
	default:
		f.spare = f.first
		f.spare.setCounter(f.storedCounter)
	}
	if f.pages == 0 || f.spare.field(pagesOffset) != f.pages {
		return errors.New("the database's header does not give its size")
	}
	return f.put(1, f.spare[:])
}
