package sqldump

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"math"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/ncruces/go-sqlite3"
)

var byteOrders = map[string]binary.ByteOrder{"UTF-16le": binary.LittleEndian, "UTF-16be": binary.BigEndian}

func (d *dumper) value(row *sqlite3.Stmt, i int) {
	switch row.ColumnType(i) {
	case sqlite3.INTEGER:
		_, _ = d.out.Write(strconv.AppendInt(d.out.AvailableBuffer(), row.ColumnInt64(i), 10))
	case sqlite3.FLOAT:
		_, _ = d.out.Write(appendReal(d.out.AvailableBuffer(), row.ColumnFloat(i)))
	case sqlite3.BLOB:
		d.blob(row.ColumnRawBlob(i))
	case sqlite3.TEXT:
		// As a blob, text comes in the database's encoding, which is also how CAST reads it.
		if stored := row.ColumnRawBlob(i); d.survivesQuoting(stored) {
			d.quoted(row.ColumnRawText(i))
		} else {
			d.print("CAST(")
			d.blob(stored)
			d.print(" AS TEXT)")
		}
	default:
		d.print("NULL")
	}
}

// survivesQuoting is false of text that a reader of lines, or a change of encoding, might alter.
func (d *dumper) survivesQuoting(stored []byte) bool {
	if d.utf16 == nil {
		return utf8.Valid(stored) && !slices.ContainsFunc(stored, func(c byte) bool { return isControl(uint16(c)) })
	}
	const firstSurrogate = 0xd800
	for unit := range slices.Chunk(stored, 2) {
		if len(unit) < 2 || isControl(d.utf16.Uint16(unit)) || d.utf16.Uint16(unit) >= firstSurrogate {
			return false
		}
	}
	return true
}

func isControl(c uint16) bool { return c < ' ' && c != '\n' && c != '\t' }

func (d *dumper) quoted(text []byte) {
	d.print("'")
	for {
		before, after, found := bytes.Cut(text, []byte("'"))
		_, _ = d.out.Write(before)
		if d.print("'"); !found {
			return
		}
		d.print("'")
		text = after
	}
}

func (d *dumper) blob(data []byte) {
	d.print("X'")
	for len(data) > 0 {
		if d.out.Available() < 2 && d.out.Flush() != nil {
			return
		}
		n := min(len(data), d.out.Available()/2)
		if _, err := d.out.Write(hex.AppendEncode(d.out.AvailableBuffer(), data[:n])); err != nil {
			return
		}
		data = data[n:]
	}
	d.print("'")
}

// appendReal appends an expression with exactly that value. SQLite does not always round
// to the nearest, so it may misread the shortest digits, and some versions misread any of a tiny number.
func appendReal(dst []byte, f float64) []byte {
	const digits, tiny, scale = 17, 0x1p-900, 0x1p-200
	switch {
	case math.IsInf(f, 1):
		return append(dst, "1e999"...)
	case math.IsInf(f, -1):
		return append(dst, "-1e999"...)
	case f != 0 && math.Abs(f) < tiny:
		return appendReal(append(appendReal(dst, f/scale), '*'), scale)
	}
	start := len(dst)
	if dst = strconv.AppendFloat(dst, f, 'g', digits, 64); !bytes.ContainsAny(dst[start:], ".e") {
		dst = append(dst, ".0"...)
	}
	return dst
}
