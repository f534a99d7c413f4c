package nearest

import (
	"encoding/binary"
	"fmt"
	"io"

	"github.com/ncruces/go-sqlite3"

	"github.com/coveydb/covey/internal/sql/btree"
	"github.com/coveydb/covey/internal/storage/wal"
)

// This file reads an index straight from its pages, several times as fast as SQLite hands over its rows.
const (
	pageBytes          = wal.PageSize
	longestCellHeader  = 6
	maxDepth           = 20
	pagesBetweenPolls  = 16
	maxInlineCodeBytes = 900 // an entry with a longer code may overflow its page
)

// walker visits the entries of an index on a table with rowids.
type walker struct {
	file      io.ReaderAt
	codeBytes int
	// poll's error ends the walk.
	poll  func() error
	visit func(rowid int64, code []byte) (kept bool, err error)

	read  int
	pages [maxDepth]*[pageBytes]byte
}

func (w *walker) walk(number uint32, depth int) error {
	if depth == maxDepth || number < 2 {
		return malformed(number)
	}
	if w.read++; w.read%pagesBetweenPolls == 0 {
		if err := w.poll(); err != nil {
			return err
		}
	}
	if w.pages[depth] == nil {
		w.pages[depth] = new([pageBytes]byte)
	}
	page := w.pages[depth][:]
	if _, err := w.file.ReadAt(page, int64(number-1)*pageBytes); err != nil {
		return err
	}
	p, ok := btree.Open(number, page)
	child := 0
	if p.Kind == btree.InteriorIndex {
		child = btree.PointerBytes
	}
	if !ok || child == 0 && p.Kind != btree.LeafIndex {
		return malformed(number)
	}
	for i := range p.Cells {
		at := p.CellAt(i)
		rowid, code, ok := w.entry(page[min(at+child, pageBytes):])
		var err error
		switch {
		case !ok:
			return malformed(number)
		case code != nil:
			_, err = w.visit(rowid, code)
		}
		if err == nil && child > 0 {
			err = w.walk(binary.BigEndian.Uint32(page[at:]), depth+1)
		}
		if err != nil {
			return err
		}
	}
	if child == 0 {
		return nil
	}
	return w.walk(p.LastChild, depth+1)
}

func malformed(page uint32) error {
	return fmt.Errorf("%w: page %d is not that of a vector index", sqlite3.CORRUPT, page)
}

// integerBytes is the size of each serial type up to 9. Types 8 and 9 are the numbers 0 and 1, and -1 is no integer.
var integerBytes = [...]int{-1, 1, 2, 3, 4, 6, 8, -1, 0, 0}

// entry reads a cell: its size, the size of its header, two serial types, a code or NULL, and a rowid.
func (w *walker) entry(cell []byte) (rowid int64, code []byte, ok bool) {
	if len(cell) < longestCellHeader {
		return 0, nil, len(cell) >= 4 && cell[2] == 0 // Only a NULL is so short.
	}
	// The size has a second byte if the code is long, and so has the code's type.
	at := 2 + int(cell[0]>>7)
	codeType := int(cell[at])
	if codeType >= 0x80 {
		at++
		codeType = codeType&0x7f<<7 | int(cell[at])
	}
	rowidType, cell := int(cell[at+1]), cell[at+2:]
	if codeType == 0 {
		return 0, nil, true
	}
	if codeType != 12+2*w.codeBytes || rowidType >= len(integerBytes) {
		return 0, nil, false
	}
	size := integerBytes[rowidType]
	switch {
	case size < 0 || len(cell) < w.codeBytes+size:
		return 0, nil, false
	case size == 0:
		rowid = int64(rowidType - 8)
	default:
		rowid = int64(int8(cell[w.codeBytes]))
		for _, b := range cell[w.codeBytes+1:][:size-1] {
			rowid = rowid<<8 | int64(b)
		}
	}
	return rowid, cell[:w.codeBytes], true
}
