package dbfile

import (
	"encoding/binary"
	"math/bits"
)

// The fields of SQLite's header that an import looks at. Numbers are big-endian.
//
//	0       16          18      20    24               28      32    92          96    100
//	| magic | page size | format | ... | change counter | pages | ... | valid for | ... |
//
// A page size of 1 stands for 65536. The format is 1, 1 in rollback mode and 2, 2
// in WAL mode. The count of pages holds while "valid for" equals the counter.
const (
	magic          = "SQLite format 3\x00"
	pageSizeOffset = 16
	formatOffset   = 18
	counterOffset  = 24
	pagesOffset    = 28
	validForOffset = 92
	headerBytes    = 100

	walFormat = 2
)

type header struct {
	pageBytes int64
	// sizeBytes is zero in a file from before SQLite 3.7.
	sizeBytes int64
}

// parseHeader takes headerBytes bytes that begin with the magic.
func parseHeader(b []byte) (header, error) {
	h := header{pageBytes: int64(binary.BigEndian.Uint16(b[pageSizeOffset:]))}
	if h.pageBytes == 1 {
		h.pageBytes = 1 << 16
	}
	if h.pageBytes < 512 || bits.OnesCount64(uint64(h.pageBytes)) != 1 {
		return h, refuse("the database is corrupt: its header gives a page size of %d", h.pageBytes)
	}
	if format := max(b[formatOffset], b[formatOffset+1]); format > walFormat {
		return h, refuse("the database has file format %d, and SQLite reads 1 and 2", format)
	}
	if binary.BigEndian.Uint32(b[counterOffset:]) == binary.BigEndian.Uint32(b[validForOffset:]) {
		h.sizeBytes = h.pageBytes * int64(binary.BigEndian.Uint32(b[pagesOffset:]))
	}
	return h, nil
}
