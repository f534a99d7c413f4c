// Package receipt keeps the answers to the driver's writes outside SQLite.
//
// A driver numbers its writes, and says with each which of its earlier ones it
// will never send again. So an object needs only about one answer for each driver,
// and all fit in a [Sheet]: a page that follows the last of SQLite's. Whatever
// keeps a database's pages keeps that too, in the same commit as the write.
package receipt

import (
	"encoding/base64"
	"encoding/binary"
	"math"
)

// An ID travels as an idempotency key, so a node that knows no better treats it as
// one. No HTTP header can hold keyPrefix. Keys sort by number.
//
//	| keyPrefix | in base64, big-endian: number 8 | session 8 | lag 4 | nonce 4 |
const (
	keyPrefix = "\x01"
	idBytes   = 24
	keyBytes  = len(keyPrefix) + (idBytes*8+5)/6
)

var keyEncoding = base64.NewEncoding("-0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ_abcdefghijklmnopqrstuvwxyz").WithPadding(base64.NoPadding)

// ID names one write.
type ID struct {
	// Number rises with each write of the session. It follows the clock, so new sessions' numbers are high.
	Number  uint64
	Session uint64
	lag     uint32
	// Nonce tells apart the writes of machines that were started from one snapshot, and so share a session.
	Nonce uint32
}

// NewID names a write. oldest is the lowest number that the session may still send to this object, this write's included.
func NewID(session, number, oldest uint64) ID {
	return ID{Number: number, Session: session, lag: uint32(min(number-oldest, math.MaxUint32))}
}

// settles reports whether the session was done with another write when it sent this one.
func (id ID) settles(other ID) bool {
	return id.Session == other.Session && other.Number < id.Number && id.Number-other.Number > uint64(id.lag) && id.lag != math.MaxUint32
}

func (id ID) append(b []byte) []byte {
	be := binary.BigEndian
	return be.AppendUint32(be.AppendUint32(be.AppendUint64(be.AppendUint64(b, id.Number), id.Session), id.lag), id.Nonce)
}

func readID(b []byte) ID {
	be := binary.BigEndian
	return ID{be.Uint64(b), be.Uint64(b[8:]), be.Uint32(b[16:]), be.Uint32(b[20:])}
}

// Key is the ID as an idempotency key.
func (id ID) Key() string {
	var raw [idBytes]byte
	var key [keyBytes]byte
	return string(keyEncoding.AppendEncode(append(key[:0], keyPrefix...), id.append(raw[:0])))
}

// Parse reports false for a key that is not an ID's.
func Parse(key string) (ID, bool) {
	if len(key) != keyBytes || key[0] != keyPrefix[0] {
		return ID{}, false
	}
	var raw [idBytes]byte
	n, err := keyEncoding.Decode(raw[:], []byte(key[len(keyPrefix):]))
	return readID(raw[:]), err == nil && n == idBytes
}

// NumberOf returns the number in a key that begins as an ID's does. It errs on the high side, which only costs lookups.
func NumberOf(key string) uint64 {
	id, ok := Parse(key)
	if !ok && key != "" {
		return math.MaxUint64
	}
	return id.Number
}
