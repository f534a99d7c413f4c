package mirror

import (
	"slices"

	"github.com/coveydb/covey/internal/sql/btree"
	"github.com/coveydb/covey/internal/storage/wal"
)

// The fields of a database's header.
const (
	formatField, counterField, pagesField            = 18, 24, 28
	trunkField, freeField, cookieField               = 32, 36, 40
	autoVacuumField, incrementalField, validForField = 52, 64, 92

	walFormat = 2

	// blankHeader is that of a database with no table, up to its text's encoding.
	blankHeader = "SQLite format 3\x00\x10\x00\x01\x01\x00\x40\x20\x20" + "\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00" +
		"\x00\x00\x00\x04" + "\x00\x00\x00\x00\x00\x00\x00\x00" + "\x00\x00\x00\x01"
)

const (
	// lockPage is never used, and never free.
	lockPage = 1<<30/wal.PageSize + 1
	// A trunk lists the free pages of one stretch of trunkReach, so that a change touches few trunks.
	trunkReach = 512
)

// layout is the pages that belong to no b-tree. The list of free pages is made anew: it is joined by
// the pages of hidden tables, and by those of auto_vacuum, on which Turso's engine panics.
type layout struct {
	first  page
	pages  uint32
	usable int
	cookie uint32
	trunks []uint32
	free   uint32
}

func readLayout(file File, cookie uint32) (l layout, err error) {
	if l.pages, l.cookie = file.PageCount(), cookie; l.pages > 0 {
		err = read(file, 1, &l.first)
	} else {
		l.pages = 1
		copy(l.first[:], blankHeader)
		emptyTree(l.first[btree.FileHeaderBytes:], wal.PageSize, false)
	}
	l.usable = btree.UsableBytes(l.first[:])
	return l, err
}

func (l *layout) listFree(reached func(uint32) bool) {
	for n := uint32(2); n <= l.pages; n++ {
		if reached(n) || n == lockPage {
			continue
		}
		if l.free++; len(l.trunks) == 0 || l.trunks[len(l.trunks)-1]/trunkReach != n/trunkReach {
			l.trunks = append(l.trunks, n)
		}
	}
}

func (l *layout) isTrunk(n uint32) bool {
	_, found := slices.BinarySearch(l.trunks, n)
	return found
}

// trunkAfter is zero if there is none.
func (l *layout) trunkAfter(n uint32) uint32 {
	if i, _ := slices.BinarySearch(l.trunks, n+1); i < len(l.trunks) {
		return l.trunks[i]
	}
	return 0
}

// writeTrunk writes | next trunk | count | free pages |.
func (l *layout) writeTrunk(trunk uint32, to *page, reached func(uint32) bool) {
	leaves := to[2*btree.PointerBytes:][:0]
	for n := trunk + 1; n <= l.pages && n%trunkReach != 0; n++ {
		if !reached(n) && n != lockPage {
			leaves = order.AppendUint32(leaves, n)
		}
	}
	order.PutUint32(to[:], l.trunkAfter(trunk))
	order.PutUint32(to[btree.PointerBytes:], uint32(len(leaves)/btree.PointerBytes))
}

// writeHeader describes a file in WAL mode, as both clients need it.
func (l *layout) writeHeader(to *page) {
	copy(to[:btree.FileHeaderBytes], l.first[:])
	to[formatField], to[formatField+1] = walFormat, walFormat
	for field, value := range map[int]uint32{
		counterField: 1, validForField: 1, pagesField: l.pages, trunkField: l.trunkAfter(1), freeField: l.free, cookieField: l.cookie,
		autoVacuumField: 0, incrementalField: 0,
	} {
		order.PutUint32(to[field:], value)
	}
}
