package mirror

import (
	"github.com/coveydb/covey/internal/sql/btree"
	"github.com/coveydb/covey/internal/storage/wal"
)

const (
	// The fields of a b-tree page's header that reading it does not need.
	freeBlockField, contentField = 1, 5
	freeBlockHeaderBytes         = 4
)

type page [wal.PageSize]byte

// link leads to a child page or, with bytes, to the rest of a cell.
type link struct{ page, bytes uint32 }

// copyTree copies to a page of zeros what is in use of a b-tree's page. It is not ok if that is damaged.
func copyTree(to *page, n uint32, from []byte) (links []link, ok bool) {
	p, ok := btree.Open(n, from)
	if !ok {
		return nil, false
	}
	if copy(to[p.Header:p.End], from[p.Header:]); p.IsInterior() {
		links = append(links, link{page: p.LastChild})
	}
	for i := range p.Cells {
		c, ok := p.Cell(i)
		if !ok {
			return nil, false
		}
		if copy(to[c.Start:c.End], from[c.Start:]); p.IsInterior() {
			links = append(links, link{page: c.Child})
		}
		if c.Spilled > 0 {
			links = append(links, link{c.Overflow, c.Spilled})
		}
	}
	for field, least := p.Header+freeBlockField, p.End; order.Uint16(from[field:]) != 0; least = field + freeBlockHeaderBytes {
		if field = int(order.Uint16(from[field:])); field < least || field+freeBlockHeaderBytes > len(from) {
			return nil, false
		}
		copy(to[field:][:freeBlockHeaderBytes], from[field:])
	}
	return links, true
}

// emptyTree writes, over zeros, the header of a b-tree that has no rows.
func emptyTree(header []byte, usable int, isIndex bool) {
	if header[0] = btree.LeafTable; isIndex {
		header[0] = btree.LeafIndex
	}
	order.PutUint16(header[contentField:], uint16(usable))
}
