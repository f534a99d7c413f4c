package capture

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/coveydb/covey/internal/call"
)

// Op says what a Change did.
type Op string

// The ops. OpEnd is no change: it parts two transactions.
const (
	OpInsert Op = "insert"
	OpUpdate Op = "update"
	OpDelete Op = "delete"
	OpSchema Op = "schema"
	OpEnd    Op = "end"
)

// SQLite's own bounds, so that no number in a note makes a reader allocate more.
const maxColumns, maxValueBytes = 32767, 1_000_000_000

// ErrMalformed is for a note that no Recorder of this release wrote.
var ErrMalformed = errors.New("the note of a transaction's changes cannot be read")

// Change is one entry of a note.
type Change struct {
	Op Op
	// Table is empty for a change of the schema that is about none.
	Table   string
	Columns []string
	// Old and New have a value for each column, or are nil.
	Old, New []*call.Value
	SQL      string
}

// Reader reads notes, one after the other.
type Reader struct {
	// Hold, unless nil, is asked before a change grows to so many bytes.
	Hold func(bytes int64) error

	source counted
	in     *bufio.Reader
	tables []Change
	held   int64
	err    error
}

type counted struct {
	io.Reader
	bytes uint64
}

func (c *counted) Read(p []byte) (int, error) {
	n, err := c.Reader.Read(p)
	c.bytes += uint64(n)
	return n, err
}

// Reset begins a note.
func (r *Reader) Reset(note io.Reader) {
	if r.source, r.tables, r.err = (counted{Reader: note}), r.tables[:0], nil; r.in == nil {
		r.in = bufio.NewReaderSize(nil, 1<<10)
	}
	r.in.Reset(&r.source)
	if v := r.byte(); v != version {
		r.fail(fmt.Errorf("%w: it has version %d, and this Covey reads version %d", ErrMalformed, v, version))
	}
}

// Offset is how much of the note the changes so far take.
func (r *Reader) Offset() uint64 { return r.source.bytes - uint64(r.in.Buffered()) }

// Next returns io.EOF after the last change.
func (r *Reader) Next() (c Change, _ error) {
	for r.held = 0; r.err == nil && c.Op == ""; {
		switch entry, err := r.in.ReadByte(); {
		case err != nil:
			return c, err
		case entry == entryTable:
			r.declaration()
		case entry == entryEnd:
			c.Op = OpEnd
		case entry == entrySchema:
			c = Change{Op: OpSchema, Table: string(r.bytes()), SQL: string(r.bytes())}
		default:
			c = r.row(entry)
		}
	}
	return c, r.err
}

func (r *Reader) declaration() {
	number := r.number(uint64(len(r.tables)))
	table := Change{Table: string(r.bytes()), Columns: make([]string, r.number(maxColumns))}
	for i := range table.Columns {
		table.Columns[i] = string(r.bytes())
	}
	r.tables = append(r.tables[:number], table)
}

func (r *Reader) row(entry byte) (c Change) {
	if len(r.tables) == 0 {
		r.fail(ErrMalformed)
		return c
	}
	switch c = r.tables[r.number(uint64(len(r.tables)-1))]; entry {
	case entryInsert:
		c.Op, c.New = OpInsert, r.values(len(c.Columns), nil)
	case entryDelete:
		c.Op, c.Old = OpDelete, r.values(len(c.Columns), nil)
	case entryUpdate:
		c.Op, c.Old = OpUpdate, r.values(len(c.Columns), nil)
		c.New = r.values(len(c.Columns), c.Old)
	default:
		r.fail(ErrMalformed)
	}
	return c
}

func (r *Reader) values(count int, old []*call.Value) []*call.Value {
	row, slab := make([]*call.Value, count), make([]call.Value, count)
	for i := range row {
		v := &slab[i]
		switch tag := r.byte(); {
		case tag == tagNull:
		case tag == tagInteger:
			n, err := binary.ReadVarint(r.in)
			r.fail(err)
			v.Type, v.Integer = call.Value_TYPE_INTEGER, n
		case tag == tagReal:
			v.Type, v.Real = call.Value_TYPE_REAL, math.Float64frombits(binary.LittleEndian.Uint64(r.fill(make([]byte, 8))))
		case tag == tagText:
			v.Type, v.Bytes = call.Value_TYPE_TEXT, r.bytes()
		case tag == tagBlob:
			v.Type, v.Bytes = call.Value_TYPE_BLOB, r.bytes()
		case tag == tagUnchanged && old != nil:
			v = old[i]
		default:
			r.fail(ErrMalformed)
		}
		row[i] = v
	}
	return row
}

func (r *Reader) fail(err error) {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = fmt.Errorf("%w: it is cut short", ErrMalformed)
	}
	if r.err == nil {
		r.err = err
	}
}

func (r *Reader) byte() byte {
	b, err := r.in.ReadByte()
	r.fail(err)
	return b
}

// number is zero after any error.
func (r *Reader) number(most uint64) uint64 {
	n, err := binary.ReadUvarint(r.in)
	if r.fail(err); n > most {
		r.fail(ErrMalformed)
	}
	if r.err != nil {
		return 0
	}
	return n
}

func (r *Reader) bytes() []byte {
	size := r.number(maxValueBytes)
	if r.held += int64(size); r.Hold != nil {
		r.fail(r.Hold(r.held))
	}
	if r.err != nil {
		return nil
	}
	return r.fill(make([]byte, size))
}

func (r *Reader) fill(data []byte) []byte {
	_, err := io.ReadFull(r.in, data)
	r.fail(err)
	return data
}
