// Package vector has libSQL's vectors: their bytes, their text, their distances, and the SQL
// functions on them. Errors have libSQL's words where it has any, since applications match on those.
package vector

import (
	"errors"
	"fmt"
)

// MaxDims is the most that a vector has.
const MaxDims = 65536

// Type is how a vector's numbers are stored. The values are those of a blob's last byte.
type Type byte

// The types.
const (
	F32 Type = iota + 1
	F64
	// Bit has a sign for each number.
	Bit
	// F8 has a byte for each number, on a scale from the least to the greatest.
	F8
	F16
	// B16 has the upper half of each F32.
	B16
)

// scaleBytes follow the numbers of an F8: the size of a step, and the least number.
const scaleBytes = 8

// Vector refers to its numbers, and does not own them.
type Vector struct {
	Type Type
	Dims int
	data []byte
}

func (t Type) dataBytes(dims int) int {
	switch t {
	case F64:
		return 8 * dims
	case Bit:
		return (dims + 7) / 8
	case F8:
		return (dims+3)&^3 + scaleBytes
	case F16, B16:
		return 2 * dims
	default:
		return 4 * dims
	}
}

// FromBlob reads a blob of even length as F32s, and any other by its last byte:
//
//	F64, F16, B16   numbers | type
//	Bit             bits | 0, if needed for an odd length | bits before the type that are no number | type
//	F8              numbers, padded to four | step | least | 0 | bytes of padding | type
func FromBlob(blob []byte) (Vector, error) {
	v := Vector{Type: F32}
	if len(blob)%2 == 1 {
		v.Type, blob = Type(blob[len(blob)-1]), blob[:len(blob)-1]
	}
	size := len(blob)
	switch {
	case v.Type < F32 || v.Type > B16:
		return Vector{}, fmt.Errorf("vector: unexpected binary type: %d", v.Type)
	case v.Type != Bit && v.Type != F8:
		v.Dims = size / v.Type.dataBytes(1)
	case size == 0:
		return Vector{}, errors.New("vector: the blob has a type and nothing else")
	case v.Type == Bit:
		v.Dims = 8*size - int(blob[size-1])
		size = min(size-1, Bit.dataBytes(v.Dims))
	default:
		v.Dims = size - 2 - scaleBytes - int(blob[size-1])
		size -= 2
	}
	switch {
	case v.Dims > MaxDims:
		return Vector{}, fmt.Errorf("vector: max size exceeded: %d > %d", v.Dims, MaxDims)
	case v.Dims < 0 || size != v.Type.dataBytes(v.Dims):
		return Vector{}, fmt.Errorf("vector: unexpected data part size: %d bytes are no vector of type %d", len(blob), v.Type)
	}
	v.data = blob[:size]
	return v, nil
}

// Blob returns the vector as it is stored.
func (v Vector) Blob() []byte {
	blob := append(make([]byte, 0, len(v.data)+3), v.data...)
	switch v.Type {
	case F32:
		return blob
	case Bit:
		if len(blob)%2 == 0 {
			blob = append(blob, 0)
		}
		blob = append(blob, byte(8*(len(blob)+1)-v.Dims))
	case F8:
		blob = append(blob, 0, byte(len(v.data)-scaleBytes-v.Dims))
	default:
	}
	return append(blob, byte(v.Type))
}
