package vector

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"strconv"
)

const (
	space          = " \t\n\v\f\r"
	maxNumberBytes = 1024
)

// FromText reads "[1, -2.5, 3e-1]" as F32 or F64.
func FromText(text []byte, t Type) (Vector, error) {
	rest, opened := bytes.CutPrefix(bytes.TrimLeft(text, space), []byte("["))
	list, after, closed := bytes.Cut(rest, []byte("]"))
	dims := bytes.Count(list, []byte(",")) + 1
	switch {
	case !opened:
		return Vector{}, errors.New("vector: must start with '['")
	case !closed:
		return Vector{}, errors.New("vector: must end with ']'")
	case len(bytes.TrimLeft(list, space)) == 0:
		return Vector{Type: t}, checkEnd(after)
	case dims > MaxDims:
		return Vector{}, fmt.Errorf("vector: max size exceeded %d", MaxDims)
	}
	v, i := Vector{t, dims, make([]byte, t.dataBytes(dims))}, 0
	for word := range bytes.SplitSeq(list, []byte(",")) {
		word = bytes.Trim(word, space)
		x, ok := parseNumber(word)
		if !ok {
			return Vector{}, fmt.Errorf("vector: invalid float at position %d: '%.80s'", i, word)
		}
		v.set(i, x)
		i++
	}
	return v, checkEnd(after)
}

func checkEnd(after []byte) error {
	if len(bytes.TrimLeft(after, space)) > 0 {
		return errors.New("vector: non-space symbols after closing ']' are forbidden")
	}
	return nil
}

// parseNumber takes only decimals. One that is too large is infinite.
func parseNumber(word []byte) (float64, bool) {
	if len(word) > maxNumberBytes || len(bytes.TrimLeft(word, "0123456789+-.eE")) > 0 {
		return 0, false
	}
	x, err := strconv.ParseFloat(string(word), 64)
	return x, !errors.Is(err, strconv.ErrSyntax)
}

// Text has six digits of each number, as SQLite's %g does.
func (v Vector) Text() []byte {
	text := []byte("[")
	for i := range v.Dims {
		if i > 0 {
			text = append(text, ',')
		}
		switch x := v.At(i); {
		case x == 0:
			text = append(text, '0')
		case math.IsInf(x, 1):
			text = append(text, "Inf"...)
		case isTie(math.Abs(x)):
			// SQLite rounds a half away from zero, and Go to an even digit.
			x = math.Nextafter(x, math.Copysign(math.MaxFloat64, x))
			fallthrough
		default:
			text = strconv.AppendFloat(text, x, 'g', 6, 64)
		}
	}
	return append(text, ']')
}

// isTie reports whether a number has exactly seven digits, of which the last is 5.
func isTie(x float64) bool {
	const zeros = "000000000000000000000000"
	var room [40]byte
	// The shortest digits are quick to find, but 0.1000005 has seven of those and is no tie.
	if shortest := strconv.AppendFloat(room[:0], x, 'e', -1, 64); bytes.Index(shortest, []byte("5e")) != len("1.00000") {
		return false
	}
	return bytes.Contains(strconv.AppendFloat(room[:0], x, 'e', 6+len(zeros), 64), []byte("5"+zeros+"e"))
}
