package store

import (
	"encoding/binary"
	"errors"

	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/storage/disk"
	"github.com/coveydb/covey/internal/storage/wal"
)

// A record says what became of one object. The journal holds both kinds, and a
// state file holds one whole state. Numbers are uvarints, and the version is
// that of the file around it.
//
//	record:      | kind | name | version | fence | watermark | last commit time | step or whole state |
//	step:        | begins | start, if it begins | writes | piece, if it writes | the piece's last bytes |
//	whole state: | damaged | last change | length | count | starts | pages | chunks | count | pieces with data |
//	piece:       | extent id 8 | extent start | from | to | durable |
//	chunk:       | id 8 | hash 32 |
//	start:       | at | from |, each a position: | epoch | generation | length |
//	name, data:  | size | bytes |
type record struct {
	kind         recordKind
	name         string
	version      uint64
	commitMicros int64
	// A step keeps of member only the fence, the watermark and, if it begins, the newest start.
	member protocol.Member

	// Of a step.
	begins  bool
	written piece // its id is 0 if there is none

	// Of a whole state.
	changeMicros int64
	base         wal.Base
	chunkIDs     []fileID
	pieces       []piece
}

type recordKind uint64

const (
	step recordKind = iota + 1
	wholeState
)

// piece is a span. The extent's file holds it up to durable, and data is its last
// bytes. Anything between the two is in earlier records.
type piece struct {
	id                       fileID
	start, from, to, durable uint64
	data                     []byte
}

var (
	stateFormat = disk.Format{Magic: "CVYS", Version: 1, Newest: lazyVersion}

	errMalformed = errors.New("malformed record")
)

func pieceOf(s span, to uint64) piece {
	durable, _ := s.state()
	return piece{id: s.id, start: s.start, from: s.from, to: to, durable: min(durable, to)}
}

// stateOf describes content whose WAL has that length.
func stateOf(c *content, length uint64) *record {
	r := &record{kind: wholeState, base: c.base.Base}
	for _, k := range c.base.chunks {
		r.chunkIDs = append(r.chunkIDs, k.id)
	}
	for i, s := range c.spans {
		r.pieces = append(r.pieces, pieceOf(s, c.spanEnd(i, length)))
	}
	return r
}

// appendTo encodes the record, all but the data of a step.
func (r *record) appendTo(b []byte) []byte {
	b = append(appendNumbers(b, uint64(r.kind), uint64(len(r.name))), r.name...)
	b = appendPosition(appendNumbers(b, r.version, uint64(r.member.Fence)), r.member.Watermark)
	b = appendNumbers(b, uint64(r.commitMicros))
	if r.kind == step {
		if b = appendFlag(b, r.begins); r.begins {
			b = appendStart(b, r.member.Lineage.Newest())
		}
		if b = appendFlag(b, r.written.id != 0); r.written.id != 0 {
			b = appendPiece(b, r.written)
		}
		return b
	}
	lineage := r.member.Lineage
	b = appendNumbers(appendFlag(b, r.member.Damaged), uint64(r.changeMicros), lineage.Length, uint64(len(lineage.Starts)))
	for _, s := range lineage.Starts {
		b = appendStart(b, s)
	}
	b = appendNumbers(b, uint64(r.base.Pages))
	for i, id := range r.chunkIDs {
		b = append(binary.LittleEndian.AppendUint64(b, uint64(id)), r.base.Chunks[i][:]...)
	}
	b = appendNumbers(b, uint64(len(r.pieces)))
	for _, p := range r.pieces {
		b = append(appendNumbers(appendPiece(b, p), uint64(len(p.data))), p.data...)
	}
	return b
}

func appendNumbers(b []byte, numbers ...uint64) []byte {
	for _, n := range numbers {
		b = binary.AppendUvarint(b, n)
	}
	return b
}

func appendFlag(b []byte, set bool) []byte {
	if set {
		return append(b, 1)
	}
	return append(b, 0)
}

func appendPosition(b []byte, p protocol.Position) []byte {
	return appendNumbers(b, uint64(p.Epoch), uint64(p.Generation), p.Length)
}

func appendStart(b []byte, s protocol.Start) []byte {
	return appendPosition(appendPosition(b, s.At), s.From)
}

func appendPiece(b []byte, p piece) []byte {
	return appendNumbers(binary.LittleEndian.AppendUint64(b, uint64(p.id)), p.start, p.from, p.to, p.durable)
}

// parseRecord decodes a record, whose pieces then point into data.
func parseRecord(data []byte) (*record, error) {
	d := decoder{rest: data}
	r := &record{kind: recordKind(d.number()), name: string(d.bytes(d.number())), version: d.number()}
	r.member = protocol.Member{Fence: protocol.Epoch(d.number()), Watermark: d.position()}
	r.commitMicros = int64(d.number())
	switch r.kind {
	case step:
		d.step(r)
	case wholeState:
		d.wholeState(r)
	default:
		d.failed = true
	}
	if d.failed || len(d.rest) > 0 {
		return nil, errMalformed
	}
	return r, nil
}

// decoder reads zeros once it has failed.
type decoder struct {
	rest   []byte
	failed bool
}

func (d *decoder) require(ok bool) {
	if !ok {
		d.rest, d.failed = nil, true
	}
}

func (d *decoder) number() uint64 {
	n, size := binary.Uvarint(d.rest)
	d.rest = d.rest[max(size, 0):]
	d.require(size > 0)
	return n
}

func (d *decoder) bytes(size uint64) []byte {
	if d.require(size <= uint64(len(d.rest))); d.failed {
		return nil
	}
	data := d.rest[:size]
	d.rest = d.rest[size:]
	return data
}

func (d *decoder) fileID() fileID {
	var id [8]byte
	copy(id[:], d.bytes(8))
	d.require(id != [8]byte{})
	return fileID(binary.LittleEndian.Uint64(id[:]))
}

func (d *decoder) position() protocol.Position {
	return protocol.Position{Epoch: protocol.Epoch(d.number()), Generation: protocol.Generation(d.number()), Length: d.number()}
}

func (d *decoder) start() protocol.Start { return protocol.Start{At: d.position(), From: d.position()} }

func (d *decoder) piece() piece {
	p := piece{id: d.fileID(), start: d.number(), from: d.number(), to: d.number(), durable: d.number()}
	d.require(p.start <= p.from && p.from <= p.to && p.start <= p.durable && p.durable <= p.to)
	return p
}

func (d *decoder) step(r *record) {
	if r.begins = d.number() != 0; r.begins {
		r.member.Lineage = protocol.NewLineage(d.start())
		d.require(r.member.Lineage.Valid())
	}
	if d.number() != 0 {
		r.written = d.piece()
		r.written.data = d.bytes(uint64(len(d.rest)))
	}
}

func (d *decoder) wholeState(r *record) {
	lineage := &r.member.Lineage
	r.member.Damaged, r.changeMicros, lineage.Length = d.number() != 0, int64(d.number()), d.number()
	for n := d.number(); n > 0 && !d.failed; n-- {
		lineage.Starts = append(lineage.Starts, d.start())
	}
	pages := d.number()
	r.base.Pages = uint32(pages)
	d.require(lineage.Valid() && uint64(r.base.Pages) == pages)
	for n := wal.ChunkCount(r.base.Pages); n > 0 && !d.failed; n-- {
		var hash wal.Hash
		r.chunkIDs = append(r.chunkIDs, d.fileID())
		copy(hash[:], d.bytes(uint64(len(hash))))
		r.base.Chunks = append(r.base.Chunks, hash)
	}
	at := lineage.Base().Length
	for n := d.number(); n > 0 && !d.failed; n-- {
		p := d.piece()
		p.data = d.bytes(d.number())
		d.require(p.from == at)
		r.pieces, at = append(r.pieces, p), p.to
	}
	d.require(at == lineage.Length)
}
