package nearest

import (
	"math"
	"slices"

	"github.com/coveydb/covey/internal/sql/vector"
)

const (
	// The numbers of a query are rounded to so many steps, of which eight fit into 16 bits.
	steps = math.MaxInt16 / 8
	// A row is read if it is within hopeErrors standard errors of being among the nearest.
	hopeErrors = 2.0
	// It is taken for granted that none is more than fearErrors further away than it seems.
	fearErrors = 4.0
	// A glance is measured against that, so a row is lost only if both are wrong.
	glanceErrors = 3.0
	// leastError is the squared error that is allowed even for a row that seems to equal the query.
	leastError = 0.01
)

// probe is a query, ready to be compared with codes.
type probe struct {
	metric vector.Metric
	length float64
	// sums has, for each byte of a code and each value of it, the sum of the query's eight numbers
	// with those signs. It is nil if the query has no direction.
	sums [][8][256]int16
	// unit is the cosine that one step is worth, and spread is a standard error for the worst code.
	unit, spread float64
	// glance is how many blocks make a first estimate. That dismisses most rows, though its error is larger.
	glance                  int
	glanceUnit, glanceSlack float64
}

func newProbe(query vector.Vector, metric vector.Metric) *probe {
	numbers, length := rotate(query)
	p := &probe{metric: metric, length: length, spread: 1 / math.Sqrt(float64(len(numbers)))}
	if !measurable(length) {
		return p
	}
	step := max(slices.Max(numbers), -slices.Min(numbers)) / steps
	p.sums, p.unit = make([][8][256]int16, len(numbers)/blockDims), step/length*p.spread
	for i, x := range numbers {
		sums, bit, level := &p.sums[i/blockDims][i/8%8], 1<<(i%8), int16(math.Round(x/step))
		for lower, sum := range sums[:bit] {
			sums[lower], sums[lower|bit] = sum-level, sum+level
		}
	}
	if p.glance = len(p.sums) / 3; p.glance > 0 {
		scale := float64(len(p.sums)) / float64(p.glance)
		p.glanceUnit, p.glanceSlack = p.unit*scale, glanceErrors*p.spread*math.Sqrt(scale)
	}
	return p
}

// bounds returns the least and the greatest distance that a code's vector is likely to have, as [rank] gives it.
func (p *probe) bounds(code []byte) (hope, fear float64) {
	trailer := code[len(code)-trailerBytes:]
	length, alignment := float64(math.Float32frombits(order.Uint32(trailer))), float64(order.Uint16(trailer[4:]))*(1.0/fullAligned)
	switch {
	case p.metric == vector.L2 && (length == 0 || p.length == 0) && length+p.length < math.MaxFloat32:
		return p.distance(1, length), p.distance(1, length)
	case alignment == 0 || p.sums == nil:
		return 0, math.Inf(1)
	}
	stretch := 1 / alignment
	cosine, spread := float64(p.sum(code, len(p.sums)))*p.unit*stretch, p.spread*stretch
	// Only the part of the query that is not along the vector is misjudged.
	across, misfit := 1.0, 1-alignment*alignment
	if cosine > 0 {
		across = positive(1 - cosine*cosine)
	}
	near, far := math.Sqrt(misfit*across+leastError)*spread, math.Sqrt(misfit+leastError)*spread
	return p.distance(cosine+hopeErrors*near, length), p.distance(cosine-fearErrors*far, length)
}

// dismisses reports whether a glance shows that a code's vector is beyond a limit. Nearly all of a search's time goes here, so it divides nothing.
func (p *probe) dismisses(code []byte, limit float64) bool {
	if p.glance == 0 {
		return false
	}
	trailer := (*[trailerBytes]byte)(code[len(code)-trailerBytes:])
	alignment := float64(order.Uint16(trailer[4:])) * (1.0 / fullAligned)
	// It is the most that the cosine may be, times the alignment.
	most := float64(p.sum(code, p.glance))*p.glanceUnit + p.glanceSlack
	if p.metric == vector.Cosine {
		return alignment > 0 && most < (1-limit)*alignment
	}
	length := float64(math.Float32frombits(order.Uint32(trailer[:])))
	return alignment > 0 && 2*length*p.length*most < (length*length+p.length*p.length-limit)*alignment
}

func (p *probe) sum(code []byte, blocks int) (sum int) {
	for i := range p.sums[:blocks] {
		s, signs := &p.sums[i], (*[8]byte)(code[8*i:])
		sum += int(s[0][signs[0]]) + int(s[1][signs[1]]) + int(s[2][signs[2]]) + int(s[3][signs[3]]) +
			int(s[4][signs[4]]) + int(s[5][signs[5]]) + int(s[6][signs[6]]) + int(s[7][signs[7]])
	}
	return sum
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
