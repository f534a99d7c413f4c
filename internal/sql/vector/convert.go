package vector

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/tphakala/simd/f16"
)

var order = binary.LittleEndian

// At returns one of the numbers. It is the same on every processor.
func (v Vector) At(i int) float64 {
	switch v.Type {
	case F64:
		return math.Float64frombits(order.Uint64(v.data[8*i:]))
	case Bit:
		return float64(v.data[i/8]>>(i%8)&1)*2 - 1
	case F8:
		scale := v.data[len(v.data)-scaleBytes:]
		// The conversion keeps the compiler from fusing the two operations.
		return float64(float32(float32At(scale)*float32(v.data[i])) + float32At(scale[4:]))
	case F16:
		return float64(f16.ToFloat32(order.Uint16(v.data[2*i:])))
	case B16:
		return float64(math.Float32frombits(uint32(order.Uint16(v.data[2*i:])) << 16))
	default:
		return float64(float32At(v.data[4*i:]))
	}
}

func float32At(data []byte) float32 { return math.Float32frombits(order.Uint32(data)) }

// As returns the vector in another type.
func (v Vector) As(t Type) Vector {
	if v.Type == t {
		return v
	}
	to := Vector{t, v.Dims, make([]byte, t.dataBytes(v.Dims))}
	if t == F8 {
		to.quantize(v)
		return to
	}
	for i := range v.Dims {
		to.set(i, v.At(i))
	}
	return to
}

// set is for any type but F8.
func (v Vector) set(i int, x float64) {
	switch v.Type {
	case F64:
		order.PutUint64(v.data[8*i:], math.Float64bits(x))
	case Bit:
		if x > 0 {
			v.data[i/8] |= 1 << (i % 8)
		}
	case F16:
		order.PutUint16(v.data[2*i:], toHalf(float32(x)))
	case B16:
		order.PutUint16(v.data[2*i:], uint16(math.Float32bits(float32(x))>>16))
	default:
		order.PutUint32(v.data[4*i:], math.Float32bits(float32(x)))
	}
}

// toHalf rounds as libSQL does, which drops the last bits of a very small number first.
func toHalf(x float32) uint16 {
	const leastNormalExponent = 127 - 14
	bits := math.Float32bits(x)
	if below := leastNormalExponent - int(bits>>23&0xff); below > 0 {
		bits &^= 1<<min(below, 23) - 1
	}
	return f16.FromFloat32(math.Float32frombits(bits))
}

func (v Vector) quantize(from Vector) {
	if v.Dims == 0 {
		return
	}
	numbers := from.As(F32).float32s()
	least := slices.Min(numbers)
	step := (slices.Max(numbers) - least) / 255
	for i, x := range numbers {
		steps := (x - least) / step
		if from.Type == F64 {
			steps = float32((from.At(i) - float64(least)) / float64(step))
		}
		// With no step, all are the least.
		if steps > 0 {
			v.data[i] = byte(min(float64(steps), 255) + 0.5)
		}
	}
	scale := v.data[len(v.data)-scaleBytes:]
	order.PutUint32(scale, math.Float32bits(step))
	order.PutUint32(scale[4:], math.Float32bits(least))
}
