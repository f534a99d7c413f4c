package functions

import (
	"bytes"
	"encoding/binary"
)

// This file reads sqlite_schema straight from its pages. A query would cost a good part of what loading on demand
// saves, and would take a transaction's snapshot. https://sqlite.org/fileformat2.html#b_tree_pages has the layout.
const (
	fileHeaderBytes = 100
	reservedOffset  = 20
	encodingOffset  = 56
	utf8Encoding    = 1

	interiorTable       = 5
	leafTable           = 13
	leafHeaderBytes     = 8
	interiorHeaderBytes = 12
	pageNumberBytes     = 4
	// Beside parsing a larger schema, registering every function costs little.
	maxSchemaPages = 256
)

// schemaWalk visits the rows of a schema. Its methods report false on a page
// that is damaged or cannot be read, which is left for SQLite to report.
type schemaWalk struct {
	// read may reuse its buffer.
	read  func(number uint32) ([]byte, error)
	visit func(row []byte)

	usableBytes, pagesRead int
	// pending are pages of the tree, and long rows, that are still to be read.
	pending []uint32
	long    []longRow
}

// longRow continues on a chain of pages.
type longRow struct {
	start []byte
	size  int
	next  uint32
}

// eachSchemaRow visits the records of sqlite_schema. It reports false unless it saw all, and in UTF-8.
func eachSchemaRow(read func(number uint32) ([]byte, error), visit func(row []byte)) (complete bool) {
	first, err := read(1)
	if err != nil || binary.BigEndian.Uint32(first[encodingOffset:]) > utf8Encoding {
		return false
	}
	w := schemaWalk{read: read, visit: visit, usableBytes: len(first) - int(first[reservedOffset])}
	complete = w.walk(first, first[fileHeaderBytes:])
	for i := 0; complete && i < len(w.pending); i++ {
		page := w.page(w.pending[i])
		complete = page != nil && w.walk(page, page)
	}
	for _, row := range w.long {
		complete = complete && w.finish(row)
	}
	return complete
}

func (w *schemaWalk) page(number uint32) []byte {
	if w.pagesRead++; w.pagesRead <= maxSchemaPages {
		if page, err := w.read(number); err == nil {
			return page
		}
	}
	return nil
}

func (w *schemaWalk) walk(page, header []byte) bool {
	pointers, interior := header[leafHeaderBytes:], header[0] == interiorTable
	if interior {
		w.pending, pointers = append(w.pending, binary.BigEndian.Uint32(pointers)), header[interiorHeaderBytes:]
	}
	cells := int(binary.BigEndian.Uint16(header[3:]))
	if !interior && header[0] != leafTable || 2*cells > len(pointers) {
		return false
	}
	for i := range cells {
		switch at := int(binary.BigEndian.Uint16(pointers[2*i:])); {
		case at+pageNumberBytes > len(page), len(w.pending)+len(w.long) > maxSchemaPages:
			return false
		case interior:
			w.pending = append(w.pending, binary.BigEndian.Uint32(page[at:]))
		case !w.begin(page[at:]):
			return false
		}
	}
	return true
}

// begin visits a leaf's cell, or notes it if it is long.
func (w *schemaWalk) begin(cell []byte) bool {
	size, cell := shortVarint(cell)
	_, cell = shortVarint(cell) // the rowid
	most, least := w.usableBytes-35, (w.usableBytes-12)*32/255-23
	if size <= most {
		if cell == nil || size > len(cell) {
			return false
		}
		w.visit(cell[:size])
		return true
	}
	local := least + (size-least)%(w.usableBytes-pageNumberBytes)
	if local > most {
		local = least
	}
	if local+pageNumberBytes > len(cell) {
		return false
	}
	w.long = append(w.long, longRow{bytes.Clone(cell[:local]), size, binary.BigEndian.Uint32(cell[local:])})
	return true
}

func (w *schemaWalk) finish(long longRow) bool {
	row, next := long.start, long.next
	for len(row) < long.size {
		page := w.page(next)
		if page == nil {
			return false
		}
		row, next = append(row, page[pageNumberBytes:w.usableBytes]...), binary.BigEndian.Uint32(page)
	}
	w.visit(row[:long.size])
	return true
}

// shortVarint leaves no rest unless the number has four bytes at most.
func shortVarint(data []byte) (n int, rest []byte) {
	for i, b := range data[:min(len(data), 4)] {
		if n = n<<7 | int(b&0x7f); b < 0x80 {
			return n, data[i+1:]
		}
	}
	return 0, nil
}
