package wal

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"
)

// MaxChain is the most differences that Encode lets follow a page's full frame,
// which bounds the cost of reading the page.
const MaxChain = 48

// Head is the database that a transaction ran on.
type Head interface {
	Pages() uint32
	Length() uint64
	// ReadChain fills page with page n, and counts the differences since its
	// last full frame, or since the base.
	ReadChain(n uint32, page []byte) (differences int, err error)
}

// Encode writes the transaction that turns head into changes, one record to a
// Write. It writes nothing if no byte changed, and there is no note.
func Encode(w io.Writer, head Head, changes Changes, at time.Time) error {
	e := encoders.Get().(*encoder)
	defer func() {
		e.w, e.head = nil, nil
		encoders.Put(e)
	}()
	e.w, e.head, e.offset, e.timeMicros = w, head, head.Length(), at.UnixMicro()
	e.pages, e.last, e.flags, e.record = changes.Pages(), 0, flagFirst, e.record[:headerSize]

	if noted, ok := changes.(Noted); ok {
		if err := e.note(noted.Note()); err != nil {
			return err
		}
	}
	if err := changes.Each(e.add); err != nil {
		return err
	}
	if err := e.zeroGrownPages(e.pages); err != nil {
		return err
	}
	if e.flags == flagFirst && len(e.record) == headerSize && e.pages == head.Pages() {
		return nil
	}
	e.flags |= flagCommit
	return e.flush(framesVersion)
}

var encoders = sync.Pool{New: func() any { return &encoder{record: make([]byte, headerSize, 2*PageSize)} }}

type encoder struct {
	w          io.Writer
	head       Head
	offset     uint64
	timeMicros int64
	pages      uint32
	last       uint32 // the highest page so far
	flags      byte
	record     []byte
	old        [PageSize]byte
}

func (e *encoder) note(note *io.SectionReader) error {
	for at := int64(0); note != nil && at < note.Size(); {
		size := int(min(note.Size()-at, fullRecordSize))
		e.record = slices.Grow(e.record, size)[:headerSize+size]
		if n, err := note.ReadAt(e.record[headerSize:], at); n < size {
			return err
		}
		if err := e.flush(noteVersion); err != nil {
			return err
		}
		at += int64(size)
	}
	return nil
}

func (e *encoder) add(n uint32, page []byte) error {
	if n <= e.last || n > e.pages || len(page) != PageSize {
		return fmt.Errorf("page %d of %d bytes cannot follow page %d in a database of %d pages", n, len(page), e.last, e.pages)
	}
	if err := e.zeroGrownPages(n - 1); err != nil {
		return err
	}
	e.last = n
	if n > e.head.Pages() {
		return e.frame(n, nil, page)
	}
	differences, err := e.head.ReadChain(n, e.old[:])
	switch {
	case err != nil || bytes.Equal(e.old[:], page):
		return err
	case differences >= MaxChain:
		return e.frame(n, nil, page)
	}
	return e.frame(n, e.old[:], page)
}

// zeroGrownPages gives a frame to each new page that was not written. Without
// one, a database that shrank and grew again would show the page's old bytes.
func (e *encoder) zeroGrownPages(upTo uint32) error {
	for n := max(e.last, e.head.Pages()); n < upTo; n++ {
		if err := e.frame(n+1, nil, zeroPage[:]); err != nil {
			return err
		}
	}
	return nil
}

func (e *encoder) frame(n uint32, old, page []byte) error {
	if len(e.record) >= fullRecordSize {
		if err := e.flush(framesVersion); err != nil {
			return err
		}
	}
	start := len(e.record)
	e.record = appendFrame(e.record, n, old, page)
	// A page that was mostly rewritten ends its chain at little cost.
	if old != nil && len(e.record)-start > PageSize*3/4 {
		e.record = appendFrame(e.record[:start], n, nil, page)
	}
	return nil
}

func (e *encoder) flush(version byte) error {
	sealRecord(e.record, e.offset, version, e.flags, e.timeMicros, e.pages)
	_, err := e.w.Write(e.record)
	e.offset += uint64(len(e.record))
	e.record, e.flags = e.record[:headerSize], 0
	return err
}
