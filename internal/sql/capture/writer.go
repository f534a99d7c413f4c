package capture

import (
	"bytes"
	"encoding/binary"
	"io"
	"math"
	"strings"

	"github.com/ncruces/go-sqlite3"
)

// bufferBytes is how much is gathered for one write. A larger value is not copied first.
const bufferBytes = 16 << 10

// File holds the note of the open transaction.
type File interface {
	io.WriterAt
	Truncate(size int64) error
	Size() (int64, error)
}

// value is one of a row's. Its bytes are SQLite's, and last only as long as the row is at hand.
type value struct {
	tag    byte
	number uint64
	bytes  []byte
}

// valueOf undoes SQLite's habit of storing a whole REAL as an integer.
func valueOf(v sqlite3.Value, real bool) value {
	switch kind := v.Type(); {
	case kind == sqlite3.FLOAT, kind == sqlite3.INTEGER && real:
		return value{tag: tagReal, number: math.Float64bits(v.Float())}
	case kind == sqlite3.INTEGER:
		return value{tag: tagInteger, number: uint64(v.Int64())}
	case kind == sqlite3.TEXT:
		return value{tag: tagText, bytes: v.RawText()}
	case kind == sqlite3.BLOB:
		return value{tag: tagBlob, bytes: v.RawBlob()}
	}
	return value{}
}

func (v value) equal(w value) bool {
	return v.tag == w.tag && v.number == w.number && bytes.Equal(v.bytes, w.bytes)
}

// writer appends entries to a note. After its first error it does nothing.
type writer struct {
	file   File
	buffer []byte
	// declared has the numbers of the tables that the note names.
	declared map[*layout]uint64
	err      error
}

func (w *writer) size() int64 {
	size, _ := w.file.Size() // a temporary file knows its size
	return size
}

func (w *writer) truncate(size int64) {
	if clear(w.declared); w.err == nil {
		w.err = w.file.Truncate(size)
	}
}

func (w *writer) write(data []byte) {
	if w.err == nil {
		_, w.err = w.file.WriteAt(data, w.size())
	}
}

func (w *writer) flush() {
	w.write(w.buffer)
	w.buffer = w.buffer[:0]
}

func (w *writer) number(n uint64) { w.buffer = binary.AppendUvarint(w.buffer, n) }

func (w *writer) bytes(data []byte) {
	if w.number(uint64(len(data))); len(w.buffer)+len(data) > bufferBytes {
		w.flush()
		w.write(data)
	} else {
		w.buffer = append(w.buffer, data...)
	}
}

func (w *writer) value(v value) {
	switch w.buffer = append(w.buffer, v.tag); v.tag {
	case tagInteger:
		w.buffer = binary.AppendVarint(w.buffer, int64(v.number))
	case tagReal:
		w.buffer = binary.LittleEndian.AppendUint64(w.buffer, v.number)
	case tagText, tagBlob:
		w.bytes(v.bytes)
	}
}

func (w *writer) declare(table *layout) uint64 {
	number, known := w.declared[table]
	if !known {
		number = uint64(len(w.declared))
		w.declared[table] = number
		w.buffer = append(w.buffer, entryTable)
		w.number(number)
		w.bytes([]byte(table.name))
		w.number(uint64(len(table.columns)))
		for _, c := range table.columns {
			w.bytes([]byte(c.name))
		}
	}
	return number
}

// row writes an insert, an update or a delete. The row that it lacks is empty.
func (w *writer) row(entry byte, table *layout, before, after []value) {
	number := w.declare(table)
	w.buffer = append(w.buffer, entry)
	w.number(number)
	for _, v := range before {
		w.value(v)
	}
	for i, v := range after {
		if entry == entryUpdate && v.equal(before[i]) {
			v = value{tag: tagUnchanged}
		}
		w.value(v)
	}
	w.flush()
}

func (w *writer) schema(table, sql string) {
	w.buffer = append(w.buffer, entrySchema)
	w.bytes([]byte(table))
	w.bytes([]byte(strings.Trim(sql, "; \t\r\n")))
	w.flush()
}
