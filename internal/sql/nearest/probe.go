package nearest

import (
	"math"
	"math/bits"

	"github.com/coveydb/covey/internal/sql/vector"
)

const (
	// The numbers of a query are rounded to 16 levels, so that a code is compared with it a word at a time.
	planes, topLevel = 4, 15
	// A row is read if it is within hopeErrors standard errors of being among the nearest.
	hopeErrors = 2.0
	// It is taken for granted that none is more than fearErrors further away than it seems.
	fearErrors = 4.0
)

// probe is a query, ready to be compared with codes.
type probe struct {
	metric vector.Metric
	length float64
	// words has the bits of each block's levels. It is nil if the query has no direction.
	words [][planes]uint64
	// unit is the cosine that one step of the levels is worth.
	unit float64
	// rounding is the squared length of what the levels leave out, and share is 1 over the dimensions.
	rounding, share float64
	// mostHope is the largest allowance for error that a code of full alignment could get.
	mostHope float64
}

func newProbe(query vector.Vector, metric vector.Metric) *probe {
	numbers, length := rotate(query)
	p := &probe{metric: metric, length: length, share: 1 / float64(len(numbers))}
	if !measurable(length) {
		return p
	}
	largest := 0.0
	for _, x := range numbers {
		largest = max(largest, math.Abs(x))
	}
	step := largest / topLevel
	p.words, p.unit = make([][planes]uint64, len(numbers)/blockDims), step/length*math.Sqrt(p.share)
	for i, x := range numbers {
		level := int(math.Round((x/step + topLevel) / 2))
		lost := (x - step*float64(2*level-topLevel)) / length
		p.rounding += lost * lost
		for plane := range planes {
			p.words[i/blockDims][plane] |= uint64(level>>plane&1) << (i % blockDims)
		}
	}
	p.mostHope = hopeErrors * math.Sqrt((1+p.rounding)*p.share)
	return p
}

// bounds returns the least and the greatest distance that a code's vector is likely to have, as [rank] gives it.
// Both are infinite if it is plainly beyond a limit.
func (p *probe) bounds(code []byte, limit float64) (hope, fear float64) {
	trailer := code[len(code)-trailerBytes:]
	length, alignment := float64(math.Float32frombits(order.Uint32(trailer))), float64(order.Uint16(trailer[4:]))*(1.0/fullAligned)
	switch {
	case p.metric == vector.L2 && (length == 0 || p.length == 0) && length+p.length < math.MaxFloat32:
		return p.distance(1, length), p.distance(1, length)
	case alignment == 0 || p.words == nil:
		return 0, math.Inf(1)
	}
	differ := 0
	for i := range p.words {
		w, signs := &p.words[i], order.Uint64(code[8*i:])
		differ += bits.OnesCount64(w[0]^signs) + bits.OnesCount64(w[1]^signs)<<1 + bits.OnesCount64(w[2]^signs)<<2 + bits.OnesCount64(w[3]^signs)<<3
	}
	stretch := 1 / alignment
	cosine := float64(topLevel*blockDims*len(p.words)-2*differ) * p.unit * stretch
	if p.distance(cosine+p.mostHope*stretch, length) > limit {
		return math.Inf(1), math.Inf(1) // Most rows end here, and are spared two square roots.
	}
	// Only the part of the query that is not along the vector is misjudged.
	across, misfit := 1.0, 1-alignment*alignment
	if cosine > 0 {
		across = positive(1 - cosine*cosine)
	}
	near, far := math.Sqrt((misfit*across+p.rounding)*p.share)*stretch, math.Sqrt((misfit+p.rounding)*p.share)*stretch
	return p.distance(cosine+hopeErrors*near, length), p.distance(cosine-fearErrors*far, length)
}

func (p *probe) distance(cosine, length float64) float64 {
	apart := positive(1 - cosine)
	if p.metric == vector.Cosine {
		return apart
	}
	return (length-p.length)*(length-p.length) + 2*length*p.length*apart
}

// positive is quicker than max, which looks for NaN.
func positive(x float64) float64 {
	if x < 0 {
		return 0
	}
	return x
}

// rank is a row's true distance, on the scale of bounds: squared for L2, and infinite where there is none.
func rank(metric vector.Metric, query, row vector.Vector) (float64, error) {
	measured, err := metric.Distance(query, row)
	switch d := float64(measured); {
	case math.IsNaN(d):
		return math.Inf(1), err
	case metric == vector.L2:
		return d * d, err
	case query.Type == vector.Bit:
		return 2 * d / float64(query.Dims), err
	default:
		return d, err
	}
}
