package vector

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Shape is what a column's type asks of its vectors.
type Shape struct {
	Type Type
	Dims int
}

// typeNames has each Type's two names in SQL.
var typeNames = [...][2]string{
	F32: {"F32_BLOB", "FLOAT32"}, F64: {"F64_BLOB", "FLOAT64"}, Bit: {"F1BIT_BLOB", "FLOAT1BIT"},
	F8: {"F8_BLOB", "FLOAT8"}, F16: {"F16_BLOB", "FLOAT16"}, B16: {"FB16_BLOB", "FLOATB16"},
}

// ParseShape reads a column's type, such as F32_BLOB(384).
func ParseShape(declared string) (Shape, error) {
	name, rest, _ := strings.Cut(declared, "(")
	digits, closed := strings.CutSuffix(strings.TrimRight(rest, space), ")")
	name = strings.ToUpper(strings.Trim(name, space))
	t := slices.IndexFunc(typeNames[:], func(names [2]string) bool { return slices.Contains(names[:], name) })
	if t < int(F32) || !closed {
		return Shape{}, fmt.Errorf("unexpected vector column type: %.80q, where an index needs one such as F32_BLOB(384)", declared)
	}
	dims, err := strconv.ParseUint(strings.Trim(digits, space), 10, 32)
	if err != nil || dims < 1 || dims > MaxDims {
		return Shape{}, fmt.Errorf("a vector column has 1 to %d dimensions: %.80q", MaxDims, declared)
	}
	return Shape{Type(t), int(dims)}, nil
}

func (s Shape) String() string { return fmt.Sprintf("%s(%d)", typeNames[s.Type][0], s.Dims) }

// Check refuses a vector of another shape.
func (s Shape) Check(v Vector) error {
	switch {
	case v.Dims != s.Dims:
		return fmt.Errorf("dimensions are different: %d != %d", v.Dims, s.Dims)
	case v.Type != s.Type:
		return fmt.Errorf("vector type differs from column type: %d != %d (%s and %s)", v.Type, s.Type, typeNames[v.Type][0], typeNames[s.Type][0])
	}
	return nil
}
