package wal

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"time"
)

// Transaction describes one commit.
type Transaction struct {
	// Start and End are its offsets in the WAL.
	Start, End uint64
	Time       time.Time
	// Pages is the size of the database after it.
	Pages uint32
}

// Reader parses and checks a WAL, holding one record at a time.
type Reader struct {
	stream *bufio.Reader // nil if the whole WAL is in data
	data   []byte        // the unread bytes, or the buffer for the stream
	offset uint64
}

// NewReader reads the WAL from r, whose first byte lies at offset.
func NewReader(r io.Reader, offset uint64) *Reader {
	return &Reader{stream: bufio.NewReaderSize(r, 32<<10), offset: offset}
}

// NewBytesReader reads the WAL from data, without copying it.
func NewBytesReader(data []byte, offset uint64) *Reader { return &Reader{data: data, offset: offset} }

// Next reads one transaction, and returns io.EOF if there is none. It passes
// each frame to visit, unless that is nil; the frame's bytes are valid only
// during the visit. A large transaction may fail after some frames were visited.
func (r *Reader) Next(visit func(Frame) error) (Transaction, error) { return r.NextNoted(nil, visit) }

// NextNoted is Next, and first passes read the transaction's note, unless there is none or read is nil.
func (r *Reader) NextNoted(read func(committed time.Time, note io.Reader) error, visit func(Frame) error) (Transaction, error) {
	tx := Transaction{Start: r.offset}
	record, err := r.recordOf(tx.Start)
	if err == nil && record[versionAt] == noteVersion {
		record, err = r.passNote(record, tx.Start, read)
	}
	for lastPage := uint32(0); err == nil; record, err = r.recordOf(tx.Start) {
		offset := r.offset - uint64(len(record))
		if record[versionAt] == noteVersion {
			return Transaction{}, damaged(offset, "is out of place in its transaction")
		}
		tx.Pages = binary.LittleEndian.Uint32(record[pagesAt:])
		for at := headerSize; at < len(record); {
			frame, size, ok := parseFrame(record[at:], offset+uint64(at))
			if !ok || frame.Page <= lastPage || frame.Page > tx.Pages {
				return Transaction{}, damaged(offset, "has a malformed frame")
			}
			if visit != nil {
				if err := visit(frame); err != nil {
					return Transaction{}, err
				}
			}
			at, lastPage = at+size, frame.Page
		}
		if record[flagsAt]&flagCommit != 0 {
			tx.End, tx.Time = r.offset, commitTime(record)
			return tx, nil
		}
	}
	return Transaction{}, err
}

// NextTime is the commit time of the next transaction, which stays unread, and so unchecked.
func (r *Reader) NextTime() (time.Time, error) {
	header, err := r.peekHeader()
	if err != nil {
		return time.Time{}, err
	}
	return commitTime(header), nil
}

// recordOf returns the next record of the transaction that begins at start.
func (r *Reader) recordOf(start uint64) ([]byte, error) {
	offset := r.offset
	record, err := r.Record()
	if err != nil {
		if offset != start && errors.Is(err, io.EOF) {
			err = damaged(offset, "is missing from its transaction")
		}
		return nil, err
	}
	flags := record[flagsAt]
	if (flags&flagFirst != 0) != (offset == start) || flags > flagFirst|flagCommit || flags&flagCommit != 0 && record[versionAt] == noteVersion {
		return nil, damaged(offset, "is out of place in its transaction")
	}
	return record, nil
}

func commitTime(record []byte) time.Time {
	return time.UnixMicro(int64(binary.LittleEndian.Uint64(record[timeAt:])))
}

// Record returns the next record whole, once it has passed its checksum, or
// io.EOF. The bytes are valid until the next call.
func (r *Reader) Record() ([]byte, error) {
	header, err := r.peekHeader()
	if err != nil {
		return nil, err
	}
	size := binary.LittleEndian.Uint32(header[sizeAt:])
	if size < headerSize || size > maxRecordSize {
		return nil, damaged(r.offset, "has an impossible size")
	}
	record, err := r.take(int(size))
	if err != nil {
		return nil, err
	}
	if err := verifyRecord(record, r.offset); err != nil {
		return nil, err
	}
	r.offset += uint64(size)
	return record, nil
}

func (r *Reader) peekHeader() (header []byte, err error) {
	header, err = r.data, io.EOF
	if r.stream != nil {
		header, err = r.stream.Peek(headerSize)
	}
	switch {
	case len(header) >= headerSize:
		return header, nil
	case len(header) > 0 && errors.Is(err, io.EOF):
		return nil, damaged(r.offset, "is cut short")
	}
	return nil, err
}

func (r *Reader) take(size int) ([]byte, error) {
	if r.stream == nil {
		if size > len(r.data) {
			return nil, damaged(r.offset, "is cut short")
		}
		record := r.data[:size]
		r.data = r.data[size:]
		return record, nil
	}
	r.data = slices.Grow(r.data[:0], size)[:size]
	_, err := io.ReadFull(r.stream, r.data)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = damaged(r.offset, "is cut short")
	}
	return r.data, err
}

// Span holds the commit times of the first and last of some transactions.
type Span struct{ First, Last time.Time }

// Check verifies that data is whole, valid transactions that lie at offset.
// No data is valid too, and has the zero Span.
func Check(data []byte, offset uint64) (Span, error) {
	var span Span
	for r := NewBytesReader(data, offset); len(r.data) > 0; {
		tx, err := r.Next(nil)
		if err != nil {
			return Span{}, err
		}
		if tx.Start == offset {
			span.First = tx.Time
		}
		span.Last = tx.Time
	}
	return span, nil
}
