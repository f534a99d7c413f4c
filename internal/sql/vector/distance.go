package vector

import (
	"errors"
	"fmt"
	"math"
	"math/bits"
	"unsafe"

	"github.com/tphakala/simd/f32"
	"github.com/tphakala/simd/f64"
)

// Metric is a kind of distance.
type Metric byte

// The metrics.
const (
	// Cosine is 1 less the cosine, NaN for a vector of zeros, and for Bit the number of signs that differ.
	Cosine Metric = iota
	// L2 is Euclid's.
	L2
)

// Up to fewDims numbers are added one by one, which gives libSQL's very digits. Vector
// instructions add in another order, so the last digit of a longer sum depends on the processor.
const fewDims = 16

// ErrBitL2 is libSQL's refusal.
var ErrBitL2 = errors.New("vector_distance: l2 distance is not supported for float1bit vectors")

// Distance has the precision of an F32, whatever the type.
func (m Metric) Distance(a, b Vector) (float32, error) {
	switch {
	case a.Type != b.Type:
		return 0, fmt.Errorf("vector_distance: vectors must have the same type: %d != %d", a.Type, b.Type)
	case a.Dims != b.Dims:
		return 0, fmt.Errorf("vector_distance: vectors must have the same length: %d != %d", a.Dims, b.Dims)
	case a.Type == Bit && m == L2:
		return 0, ErrBitL2
	case a.Type == Bit:
		return hamming(a, b), nil
	case a.Type == F8 && m == Cosine:
		return steppedCosine(a, b), nil
	case a.Type == F64:
		return distance(m, numbers[float64](a), numbers[float64](b), f64.DotProduct, f64.EuclideanDistance), nil
	}
	return distance(m, a.As(F32).float32s(), b.As(F32).float32s(), f32.DotProduct, f32.EuclideanDistance), nil
}

func (v Vector) float32s() []float32 { return numbers[float32](v) }

// numbers views the bytes in place. Covey runs on processors that are little-endian, and need no alignment.
func numbers[F float32 | float64](v Vector) []F {
	return unsafe.Slice((*F)(unsafe.Pointer(unsafe.SliceData(v.data))), v.Dims)
}

func distance[F float32 | float64](m Metric, a, b []F, dot, euclid func(a, b []F) F) float32 {
	if len(a) <= fewDims {
		dot, euclid = plainDot, plainEuclid
	}
	if m == L2 {
		return float32(euclid(a, b))
	}
	return cosine(dot(a, b), dot(a, a), dot(b, b))
}

func cosine[F float32 | float64](ab, aa, bb F) float32 {
	return float32(1 - float64(ab)/math.Sqrt(float64(aa*bb)))
}

// steppedCosine sums the bytes of two F8s as integers, and then applies their scales. The terms
// are rounded and added in libSQL's order, which gives its very digits in any number of dimensions.
func steppedCosine(a, b Vector) float32 {
	var x, y, xx, yy, xy uint64
	for i, byteA := range a.data[:a.Dims] {
		p, q := uint64(byteA), uint64(b.data[i])
		x, y, xx, yy, xy = x+p, y+q, xx+p*p, yy+q*q, xy+p*q
	}
	term := func(f, g float32, sum uint64) float32 { return float32(f * g * float32(sum)) }
	n := uint64(a.Dims)
	stepA, leastA := a.scale()
	stepB, leastB := b.scale()
	return cosine(
		term(stepA, stepB, xy)+term(stepA, leastB, x)+term(stepB, leastA, y)+term(leastA, leastB, n),
		term(stepA, stepA, xx)+term(2*stepA, leastA, x)+term(leastA, leastA, n),
		term(stepB, stepB, yy)+term(2*stepB, leastB, y)+term(leastB, leastB, n))
}

//nolint:unconvert // The conversion keeps the compiler from fusing the product with the sum.
func plainDot[F float32 | float64](a, b []F) (sum F) {
	for i := range a {
		sum += F(a[i] * b[i])
	}
	return sum
}

//nolint:unconvert // The conversion keeps the compiler from fusing the product with the sum.
func plainEuclid[F float32 | float64](a, b []F) F {
	var sum F
	for i := range a {
		sum += F((a[i] - b[i]) * (a[i] - b[i]))
	}
	return F(math.Sqrt(float64(sum)))
}

func hamming(a, b Vector) float32 {
	differ, x, y := 0, a.data, b.data
	for ; len(x) >= 8; x, y = x[8:], y[8:] {
		differ += bits.OnesCount64(order.Uint64(x) ^ order.Uint64(y))
	}
	for i := range x {
		differ += bits.OnesCount8(x[i] ^ y[i])
	}
	return float32(differ)
}
