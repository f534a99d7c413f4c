package mirror

import "github.com/coveydb/covey/internal/storage/wal"

// The kinds of page in a b-tree, and the fields of its header.
const (
	interiorIndex, interiorTable, leafIndex, leafTable = 2, 5, 10, 13

	freeBlockField, cellsField, contentField, lastChildField = 1, 3, 5, 8

	leafHeaderBytes = 8
	// pointerBytes is the size of a page's number, and of a free block's header.
	pointerBytes = 4
	// slack lets a damaged cell at the end of a page be read, and then refused.
	slack = 32
)

// page has room for SQLite's longest cell header after its end.
type page [wal.PageSize + slack]byte

func (p *page) content() []byte  { return p[:wal.PageSize] }
func (p *page) short(at int) int { return int(order.Uint16(p[at:])) }

// link leads to a child page or, with bytes, to the rest of a cell.
type link struct{ page, bytes uint32 }

// copyTree copies to a page of zeros what is in use of a b-tree's page, whose header is at start. It is not ok if that is damaged.
func copyTree(to, from *page, start, usable int) (links []link, ok bool) {
	kind, pointers := from[start], start+leafHeaderBytes
	switch kind {
	case interiorIndex, interiorTable:
		links, pointers = append(links, link{page: order.Uint32(from[start+lastChildField:])}), pointers+pointerBytes
	case leafIndex, leafTable:
	default:
		return nil, false
	}
	end := pointers + 2*from.short(start+cellsField)
	if end > usable {
		return nil, false
	}
	copy(to[start:end], from[start:])
	for ; pointers < end; pointers += 2 {
		at := from.short(pointers)
		if at < end || at >= usable {
			return nil, false
		}
		size, spilled := measureCell(from[at:], kind, usable)
		if at+size > usable {
			return nil, false
		}
		cell := to[at : at+size]
		if copy(cell, from[at:]); kind == interiorIndex || kind == interiorTable {
			links = append(links, link{page: order.Uint32(cell)})
		}
		if spilled > 0 {
			links = append(links, link{order.Uint32(cell[size-pointerBytes:]), spilled})
		}
	}
	for at := from.short(start + freeBlockField); at != 0; at, end = from.short(at), at+pointerBytes {
		if at < end || at+pointerBytes > usable {
			return nil, false
		}
		copy(to[at:at+pointerBytes], from[at:])
	}
	return links, true
}

// measureCell returns the size of a cell on its page, and how much of its payload is on overflow pages.
func measureCell(cell []byte, kind byte, usable int) (size int, spilled uint32) {
	if kind == interiorIndex || kind == interiorTable {
		size = pointerBytes
	}
	first, n := varint(cell[size:])
	if size += n; kind == interiorTable {
		return size, 0
	}
	payload, most, least := int(uint32(first)), (usable-12)*64/255-23, (usable-12)*32/255-23
	if kind == leafTable {
		_, n = varint(cell[size:])
		size, most = size+n, usable-35
	}
	if payload <= most {
		return size + payload, 0
	}
	local := least + (payload-least)%(usable-pointerBytes)
	if local > most {
		local = least
	}
	return size + local + pointerBytes, uint32(payload - local)
}

func varint(data []byte) (value uint64, size int) {
	for i, b := range data[:8] {
		if value = value<<7 | uint64(b&0x7f); b < 0x80 {
			return value, i + 1
		}
	}
	return value<<8 | uint64(data[8]), 9
}

// emptyTree makes a page of zeros the root of a b-tree that has no rows.
func emptyTree(to *page, start, usable int, isIndex bool) {
	if to[start] = leafTable; isIndex {
		to[start] = leafIndex
	}
	order.PutUint16(to[start+contentField:], uint16(usable))
}
