package wal

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/bits"
)

// Frame is one page as a transaction left it: byte ranges that overwrite the
// page's previous version or, if Full, zeros.
//
//	frame: | page<<1|full uvarint | size of ranges 2 | ranges |
//	range: | bytes skipped uvarint | size uvarint | bytes |
type Frame struct {
	Page uint32
	Full bool
	// Offset is where Ranges lies in the WAL.
	Offset uint64
	Ranges []byte
}

// MaxRangesSize bounds Frame.Ranges. A range's header is shorter than the gap
// before it, so only the first adds to the size of a page.
const MaxRangesSize = PageSize + 4

const (
	wordSize  = 8
	blockSize = 256
)

var zeroPage [PageSize]byte

// Apply turns page from the previous version into this frame's. The frame must
// have come from a Reader, which has checked its ranges.
func (f Frame) Apply(page []byte) {
	if f.Full {
		clear(page)
	}
	walkRanges(f.Ranges, page)
}

// Within reports whether the frame changes no byte of its page outside [from, to).
func (f Frame) Within(from, to uint64) bool {
	for at, ranges := uint64(0), f.Ranges; len(ranges) > 0; {
		skip, n := binary.Uvarint(ranges)
		size, m := binary.Uvarint(ranges[n:])
		if at += skip; at < from || at+size > to {
			return false
		}
		at, ranges = at+size, ranges[n+m+int(size):]
	}
	return !f.Full
}

// walkRanges reports whether ranges are well formed, and copies them to page unless it is nil.
func walkRanges(ranges, page []byte) bool {
	for at := uint64(0); len(ranges) > 0; {
		skip, n := binary.Uvarint(ranges)
		if n <= 0 || skip > PageSize {
			return false
		}
		size, m := binary.Uvarint(ranges[n:])
		if m <= 0 || size > uint64(len(ranges)-n-m) || at+skip+size > PageSize {
			return false
		}
		ranges = ranges[n+m:]
		if page != nil {
			copy(page[at+skip:], ranges[:size])
		}
		at += skip + size
		ranges = ranges[size:]
	}
	return true
}

// parseFrame reads the frame at the start of data, which lies at offset in the WAL.
func parseFrame(data []byte, offset uint64) (f Frame, size int, ok bool) {
	tag, n := binary.Uvarint(data)
	if n <= 0 || tag>>1 > math.MaxUint32 || len(data) < n+2 {
		return Frame{}, 0, false
	}
	start := n + 2
	end := start + int(binary.LittleEndian.Uint16(data[n:]))
	if end > len(data) || end-start > MaxRangesSize || !walkRanges(data[start:end], nil) {
		return Frame{}, 0, false
	}
	return Frame{uint32(tag >> 1), tag&1 != 0, offset + uint64(start), data[start:end]}, end, true
}

// appendFrame appends page as its difference from old, or in full if old is nil.
func appendFrame(dst []byte, n uint32, old, page []byte) []byte {
	tag := uint64(n) << 1
	if old == nil {
		tag, old = tag|1, zeroPage[:]
	}
	dst = append(binary.AppendUvarint(dst, tag), 0, 0)
	start := len(dst)
	dst = appendRanges(dst, old, page)
	binary.LittleEndian.PutUint16(dst[start-2:], uint16(len(dst)-start))
	return dst
}

// appendRanges appends a range for each run of words in which the pages differ.
func appendRanges(dst, old, page []byte) []byte {
	differs := func(i int) uint64 { return binary.LittleEndian.Uint64(old[i:]) ^ binary.LittleEndian.Uint64(page[i:]) }
	for i, done := 0, 0; i < PageSize; {
		if i%blockSize == 0 && bytes.Equal(old[i:i+blockSize], page[i:i+blockSize]) {
			i += blockSize
			continue
		}
		if differs(i) == 0 {
			i += wordSize
			continue
		}
		from := i + bits.TrailingZeros64(differs(i))/8
		for i < PageSize && differs(i) != 0 {
			i += wordSize
		}
		to := i - bits.LeadingZeros64(differs(i-wordSize))/8
		dst = binary.AppendUvarint(dst, uint64(from-done))
		dst = binary.AppendUvarint(dst, uint64(to-from))
		dst = append(dst, page[from:to]...)
		done = to
	}
	return dst
}
