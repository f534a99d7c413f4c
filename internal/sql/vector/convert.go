package vector

import (
	"encoding/binary"
	"math"

	"github.com/tphakala/simd/f16"
)

var order = binary.LittleEndian

// At returns one of the numbers. It is the same on every processor.
func (v Vector) At(i int) float64 {
	if v.Type == F64 {
		return math.Float64frombits(order.Uint64(v.data[8*i:]))
	}
	return float64(v.at32(i))
}

// at32 keeps the bits of a NaN, which a trip through float64 would change.
func (v Vector) at32(i int) float32 {
	switch v.Type {
	case F64:
		return float32(math.Float64frombits(order.Uint64(v.data[8*i:])))
	case Bit:
		return float32(v.data[i/8]>>(i%8)&1)*2 - 1
	case F8:
		step, least := v.scale()
		// The conversion keeps the compiler from fusing the two operations.
		return float32(step*float32(v.data[i])) + least
	case F16:
		return f16.ToFloat32(plainNaN(order.Uint16(v.data[2*i:])))
	case B16:
		return math.Float32frombits(uint32(order.Uint16(v.data[2*i:])) << 16)
	default:
		return float32At(v.data[4*i:])
	}
}

// scale is for an F8.
func (v Vector) scale() (step, least float32) {
	scale := v.data[len(v.data)-scaleBytes:]
	return float32At(scale), float32At(scale[4:])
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
		if v.Type == F64 {
			to.set(i, v.At(i))
		} else {
			to.set32(i, v.at32(i))
		}
	}
	return to
}

// set is for any type but F8, and so is set32.
func (v Vector) set(i int, x float64) {
	switch {
	case v.Type == F64:
		order.PutUint64(v.data[8*i:], math.Float64bits(x))
	case v.Type != Bit:
		v.set32(i, float32(x))
	case x > 0:
		v.data[i/8] |= 1 << (i % 8)
	}
}

func (v Vector) set32(i int, x float32) {
	switch v.Type {
	case F64, Bit:
		v.set(i, float64(x))
	case F16:
		order.PutUint16(v.data[2*i:], toHalf(x))
	case B16:
		order.PutUint16(v.data[2*i:], uint16(math.Float32bits(x)>>16))
	default:
		order.PutUint32(v.data[4*i:], math.Float32bits(x))
	}
}

// plainNaN leaves a half as it is, but for a NaN, of which libSQL keeps only the sign.
func plainNaN(half uint16) uint16 {
	const sign, infinity, nan = 0x8000, 0x7c00, 0x7e00
	if half&^sign > infinity {
		return half&sign | nan
	}
	return half
}

// toHalf rounds as libSQL does, which drops the last bits of a very small number first.
func toHalf(x float32) uint16 {
	const leastNormalExponent = 127 - 14
	bits := math.Float32bits(x)
	if below := leastNormalExponent - int(bits>>23&0xff); below > 0 {
		bits &^= 1<<min(below, 23) - 1
	}
	return plainNaN(f16.FromFloat32(math.Float32frombits(bits)))
}

func (v Vector) quantize(from Vector) {
	if v.Dims == 0 {
		return
	}
	numbers := from.As(F32).float32s()
	least, greatest := numbers[0], numbers[0]
	for _, x := range numbers {
		// Of two that are in no order, such as 0 and -0, or a NaN and any, libSQL takes the later.
		if !(least < x) {
			least = x
		}
		if !(greatest > x) {
			greatest = x
		}
	}
	step := (greatest - least) / 255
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
