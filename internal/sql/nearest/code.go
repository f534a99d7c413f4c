package nearest

import (
	"encoding/binary"
	"math"

	"github.com/cespare/xxhash/v2"

	"github.com/coveydb/covey/internal/sql/vector"
)

// A code is stored, and SQLite computes it again to delete it. So it must come out the same for ever, and
// on every processor: this file uses no vector instructions, and no product that a compiler may fuse with a sum.
//
//	signs of the rotated vector | its length, an F32 | alignment, 16 bits
//
// The alignment is the cosine between the vector and its signs, or zero if the code tells nothing of its direction.
const (
	codeVersion = 1

	blockDims    = 64
	rounds       = 3
	trailerBytes = 6
	fullAligned  = math.MaxUint16
)

var order = binary.LittleEndian

func blocksOf(dims int) int  { return (dims + blockDims - 1) / blockDims }
func codeBytes(dims int) int { return 8*blocksOf(dims) + trailerBytes }

func encode(v vector.Vector) []byte {
	numbers, length := rotate(v)
	code, sum := make([]byte, codeBytes(v.Dims)), 0.0
	trailer := code[len(code)-trailerBytes:]
	if !measurable(length) {
		if length != 0 {
			order.PutUint32(trailer, math.Float32bits(float32(math.Inf(1))))
		}
		return code
	}
	for i, x := range numbers {
		if sum += math.Abs(x); x > 0 {
			code[i/8] |= 1 << (i % 8)
		}
	}
	order.PutUint32(trailer, math.Float32bits(float32(length)))
	order.PutUint16(trailer[4:], uint16(min(sum/math.Sqrt(float64(len(numbers)))/length, 1)*fullAligned))
	return code
}

// measurable is false of NaN too.
func measurable(length float64) bool { return length > 1e-30 && length < 1e30 }

// rotate turns a vector in a fixed way that looks random, so that each sign tells as much as
// any other. Each round flips signs, mixes the numbers of each block, and deals them out to all blocks.
func rotate(v vector.Vector) (numbers []float64, length float64) {
	blocks := blocksOf(v.Dims)
	both := make([]float64, 2*blocks*blockDims)
	numbers, dealt := both[:len(both)/2], both[len(both)/2:]
	for i := range v.Dims {
		numbers[i] = v.At(i)
		length += float64(numbers[i] * numbers[i])
	}
	for round := range rounds {
		for b := range blocks {
			mix((*[blockDims]float64)(numbers[b*blockDims:]), xxhash.Sum64([]byte{byte(round), byte(b), byte(b >> 8)}))
		}
		for place := range blockDims {
			for b, x := range numbers[place*blocks:][:blocks] {
				dealt[b*blockDims+place] = x
			}
		}
		numbers, dealt = dealt, numbers
	}
	return numbers, math.Sqrt(length)
}

// mix flips signs, and applies the Walsh-Hadamard transform, scaled to keep lengths.
func mix(block *[blockDims]float64, flips uint64) {
	for i, x := range block {
		block[i] = math.Float64frombits(math.Float64bits(x/8) ^ flips>>i<<63)
	}
	for span := 1; span < blockDims; span *= 2 {
		for start := 0; start < blockDims; start += 2 * span {
			for i := start; i < start+span; i++ {
				block[i], block[i+span] = block[i]+block[i+span], block[i]-block[i+span]
			}
		}
	}
}
