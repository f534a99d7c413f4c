package engine

import (
	"encoding/binary"

	"github.com/coveydb/covey/internal/wal"
)

// The fields of SQLite's header that the engine looks at:
//
//	18      20         24               28      32    40              92          96
//	| format | reserved | change counter | pages | ... | schema cookie | valid for | library |
//
// SQLite raises the change counter with every commit, and empties its cache
// when it finds one that it did not write. Each connection is shown a counter
// of its own, and the stored one stands still, so that page 1 stays out of
// ordinary commits. The page count is trusted while "valid for" equals the counter.
const (
	formatOffset   = 18
	reservedOffset = 20
	counterOffset  = 24
	pagesOffset    = 28
	cookieOffset   = 40
	validForOffset = 92

	rollbackFormat = 1
	checksumBytes  = 8
)

// firstPage is page 1 of a database.
type firstPage [wal.PageSize]byte

func (p *firstPage) field(offset int) uint32 { return binary.BigEndian.Uint32(p[offset:]) }

// normalize makes a page that was imported from a WAL-mode file, or from a
// very old one, describe a rollback-mode file of the given size.
func (p *firstPage) normalize(pages uint32) {
	p[formatOffset], p[formatOffset+1] = rollbackFormat, rollbackFormat
	if p.field(counterOffset) != p.field(validForOffset) {
		binary.BigEndian.PutUint32(p[pagesOffset:], pages)
	}
}

func (p *firstPage) setCounter(counter uint32) {
	binary.BigEndian.PutUint32(p[counterOffset:], counter)
	binary.BigEndian.PutUint32(p[validForOffset:], counter)
	if p[reservedOffset] == checksumBytes {
		p.updateChecksum()
	}
}

// updateChecksum follows SQLite's checksum VFS, which the library applies to
// any file that reserves eight bytes of each page.
func (p *firstPage) updateChecksum() {
	body, sum := p[:wal.PageSize-checksumBytes], p[wal.PageSize-checksumBytes:]
	var a, b uint32
	for ; len(body) > 0; body = body[8:] {
		a += binary.LittleEndian.Uint32(body) + b
		b += binary.LittleEndian.Uint32(body[4:]) + a
	}
	binary.LittleEndian.PutUint32(sum, a)
	binary.LittleEndian.PutUint32(sum[4:], b)
}
