package wal

import (
	"context"
	"errors"
	"io"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	parallelChunks = 4
	// maxHeldBytes bounds the frames that wait for their transaction to be accepted.
	maxHeldBytes = 4 << 20
	// maxDirtyPages bounds the pages that wait to be written.
	maxDirtyPages = 2048
)

// File is what Restore writes to.
type File = interface {
	io.ReaderAt
	io.WriterAt
	Truncate(size int64) error
}

// Restore writes src to dst as a plain SQLite file. It stops before the first
// transaction that keep refuses; a nil keep accepts all.
func Restore(ctx context.Context, dst File, src Source, keep func(end uint64, at time.Time) bool) error {
	base, lineage := src.Base(), src.Lineage()
	if err := restoreBase(ctx, dst, src, base); err != nil {
		return err
	}
	r := restorer{dst: dst, src: src, pages: base.Pages, dirty: map[uint32][]byte{}}
	var err error
	if keep == nil {
		err = r.applyAll(ctx, lineage.Base().Length, lineage.Length)
	} else {
		err = r.applyKept(ctx, lineage.Base().Length, lineage.Length, keep)
	}
	if err != nil {
		return err
	}
	if err := r.flush(); err != nil {
		return err
	}
	return dst.Truncate(int64(r.pages) * PageSize)
}

func restoreBase(ctx context.Context, dst File, src Source, base Base) error {
	if err := base.Check(); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelChunks)
	writing := make(chan struct{}, 1) // dst need not be safe for concurrent use
	for i := range base.Chunks {
		group.Go(func() error {
			data, err := base.FetchChunk(ctx, src, i)
			if err != nil {
				return err
			}
			writing <- struct{}{}
			defer func() { <-writing }()
			_, err = dst.WriteAt(data, int64(i)*ChunkSize)
			return err
		})
	}
	return group.Wait()
}

type restorer struct {
	dst   File
	src   Source
	pages uint32
	dirty map[uint32][]byte
}

func (r *restorer) applyAll(ctx context.Context, from, to uint64) error {
	stream := Stream(ctx, r.src, from, to)
	defer stream.Close()
	for reader := NewReader(stream, from); reader.offset < to; {
		tx, err := reader.Next(r.apply)
		if err = errors.Join(err, ctx.Err()); err != nil {
			return err
		}
		r.pages = tx.Pages
	}
	return nil
}

// applyKept holds a transaction's frames back until its end is known. One that
// is too large for that is read a second time.
func (r *restorer) applyKept(ctx context.Context, from, to uint64, keep func(uint64, time.Time) bool) error {
	stream := Stream(ctx, r.src, from, to)
	defer stream.Close()
	var held []Frame
	for reader := NewReader(stream, from); reader.offset < to; {
		start := reader.offset
		held = held[:0]
		tx, err := reader.Next(func(f Frame) error {
			if f.Offset-start <= maxHeldBytes {
				f.Ranges = append([]byte(nil), f.Ranges...)
				held = append(held, f)
			}
			return ctx.Err()
		})
		if err != nil || !keep(tx.End, tx.Time) {
			return err
		}
		if tx.End-start > maxHeldBytes {
			held, err = held[:0], r.applyAll(ctx, start, tx.End)
		}
		for i := 0; i < len(held) && err == nil; i++ {
			err = r.apply(held[i])
		}
		if err != nil {
			return err
		}
		r.pages = tx.Pages
	}
	return nil
}

func (r *restorer) apply(f Frame) error {
	page := r.dirty[f.Page]
	if page == nil {
		if len(r.dirty) >= maxDirtyPages {
			if err := r.flush(); err != nil {
				return err
			}
		}
		page = make([]byte, PageSize)
		if !f.Full {
			if n, err := r.dst.ReadAt(page, int64(f.Page-1)*PageSize); n < PageSize {
				return err
			}
		}
		r.dirty[f.Page] = page
	}
	f.Apply(page)
	return nil
}

func (r *restorer) flush() error {
	for n, page := range r.dirty {
		if _, err := r.dst.WriteAt(page, int64(n-1)*PageSize); err != nil {
			return err
		}
	}
	clear(r.dirty)
	return nil
}
