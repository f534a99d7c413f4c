// Package btree reads SQLite's pages, for what a query would do too slowly or cannot do at all.
// It trusts no byte of them. https://sqlite.org/fileformat2.html#b_tree_pages has the layout.
package btree

import "encoding/binary"

// The kinds of page.
const (
	InteriorIndex = 2
	InteriorTable = 5
	LeafIndex     = 10
	LeafTable     = 13
)

const (
	// FileHeaderBytes precede the header of page 1.
	FileHeaderBytes = 100
	// PointerBytes is the size of a page's number.
	PointerBytes = 4

	cellsField, lastChildField, leafHeaderBytes = 3, 8, 8
	reservedField, encodingField, utf8          = 20, 56, 1
)

var order = binary.BigEndian

// UsableBytes is how much of each page a database uses, given its first.
func UsableBytes(first []byte) int { return len(first) - int(first[reservedField]) }

// IsUTF8 is also true of a database that has no text yet.
func IsUTF8(first []byte) bool { return order.Uint32(first[encodingField:]) <= utf8 }

// Page is one page of a b-tree.
type Page struct {
	data []byte
	// Header is where that begins, and End is where it and the pointers to the cells end.
	Header, End int
	Kind        byte
	Cells       int
	// LastChild is zero in a leaf.
	LastChild uint32
}

// Open takes a page's usable bytes. It is not ok if they are no b-tree's.
func Open(number uint32, data []byte) (p Page, ok bool) {
	if number == 1 {
		p.Header = FileHeaderBytes
	}
	header := data[p.Header:]
	p.data, p.Kind, p.Cells = data, header[0], int(order.Uint16(header[cellsField:]))
	if p.End = p.Header + leafHeaderBytes + 2*p.Cells; p.IsInterior() {
		p.LastChild, p.End = order.Uint32(header[lastChildField:]), p.End+PointerBytes
	}
	return p, p.End <= len(data) && (p.IsInterior() || p.Kind == LeafIndex || p.Kind == LeafTable)
}

// IsInterior reports whether the page has children.
func (p *Page) IsInterior() bool { return p.Kind == InteriorIndex || p.Kind == InteriorTable }

// CellAt is where a cell is said to begin.
func (p *Page) CellAt(i int) int { return int(order.Uint16(p.data[p.End-2*(p.Cells-i):])) }

// Cell is an entry of a page, which lies from Start to End.
type Cell struct {
	Start, End int
	Child      uint32
	Rowid      int64
	// Local is the part of the payload that is on the page, at Payload. Spilled more bytes begin on the page Overflow.
	Local             []byte
	Payload           int
	Spilled, Overflow uint32
}

// Cell is not ok if it does not lie within the page.
func (p *Page) Cell(i int) (c Cell, ok bool) {
	c.Start = p.CellAt(i)
	if c.Payload = c.Start; c.Start < p.End || c.Start+PointerBytes > len(p.data) {
		return c, false
	}
	if p.IsInterior() {
		c.Child, c.Payload = order.Uint32(p.data[c.Start:]), c.Start+PointerBytes
	}
	var size, rowid uint64
	if p.Kind != InteriorTable {
		size, c.Payload = p.varint(c.Payload)
	}
	if p.Kind == InteriorTable || p.Kind == LeafTable {
		rowid, c.Payload = p.varint(c.Payload)
	}
	local := p.localBytes(int(uint32(size)))
	if c.Rowid, c.Spilled, c.End = int64(rowid), uint32(size)-uint32(local), c.Payload+local; c.Spilled > 0 {
		c.End += PointerBytes
	}
	if c.End > len(p.data) {
		return c, false
	}
	if c.Local = p.data[c.Payload:][:local]; c.Spilled > 0 {
		c.Overflow = order.Uint32(p.data[c.End-PointerBytes:])
	}
	return c, true
}

func (p *Page) localBytes(payload int) int {
	usable := len(p.data)
	most, least := (usable-12)*64/255-23, (usable-12)*32/255-23
	if p.Kind == LeafTable {
		most = usable - 35
	}
	if payload <= most {
		return payload
	}
	if local := least + (payload-least)%(usable-PointerBytes); local <= most {
		return local
	}
	return least
}

// varint returns a number and its end, which is past the page if it is cut short.
func (p *Page) varint(at int) (value uint64, end int) {
	for end = at; end < len(p.data); end++ {
		b := p.data[end]
		if end-at == 8 {
			return value<<8 | uint64(b), end + 1
		} else if value = value<<7 | uint64(b&0x7f); b < 0x80 {
			return value, end + 1
		}
	}
	return 0, len(p.data) + 1
}
