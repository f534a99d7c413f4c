package functions

import (
	"math"
	"math/big"
	"strconv"

	"github.com/ncruces/go-sqlite3"
)

// SQLite has each of these without the prefix.
var mathFamily = []definition{
	pure("math_round", round, 1, 2),
	pure("math_ceil", whole(math.Ceil), 1),
	pure("math_floor", whole(math.Floor), 1),
	pure("math_trunc", whole(math.Trunc), 1),
	pure("math_log", log, 1, 2),
	pure("math_ln", ofOne(ofPositive(math.Log)), 1),
	pure("math_log10", ofOne(ofPositive(math.Log10)), 1),
	pure("math_log2", ofOne(ofPositive(math.Log2)), 1),
	pure("math_exp", ofOne(math.Exp), 1),
	pure("math_sqrt", ofOne(math.Sqrt), 1),
	pure("math_pow", ofTwo(math.Pow), 2),
	pure("math_mod", ofTwo(math.Mod), 2),
	pure("math_sin", ofOne(math.Sin), 1),
	pure("math_cos", ofOne(math.Cos), 1),
	pure("math_tan", ofOne(math.Tan), 1),
	pure("math_asin", ofOne(math.Asin), 1),
	pure("math_acos", ofOne(math.Acos), 1),
	pure("math_atan", ofOne(math.Atan), 1),
	pure("math_atan2", ofTwo(math.Atan2), 2),
	pure("math_sinh", ofOne(math.Sinh), 1),
	pure("math_cosh", ofOne(math.Cosh), 1),
	pure("math_tanh", ofOne(math.Tanh), 1),
	pure("math_asinh", ofOne(math.Asinh), 1),
	pure("math_acosh", ofOne(math.Acosh), 1),
	pure("math_atanh", ofOne(math.Atanh), 1),
	pure("math_radians", ofOne(func(x float64) float64 { return x * (math.Pi / 180) }), 1),
	pure("math_degrees", ofOne(func(x float64) float64 { return x * (180 / math.Pi) }), 1),
	pure("math_pi", func(c *call) { c.ResultFloat(math.Pi) }, 0),
}

func isNumber(v sqlite3.Value) bool { return v.NumericType() <= sqlite3.FLOAT }

// ofOne gives NULL for what is no number. SQLite does the same with a result of NaN.
func ofOne(f func(float64) float64) func(*call) {
	return func(c *call) {
		if isNumber(c.args[0]) {
			c.ResultFloat(f(c.args[0].Float()))
		}
	}
}

func ofTwo(f func(x, y float64) float64) func(*call) {
	return func(c *call) {
		if isNumber(c.args[0]) && isNumber(c.args[1]) {
			c.ResultFloat(f(c.args[0].Float(), c.args[1].Float()))
		}
	}
}

func ofPositive(f func(float64) float64) func(float64) float64 {
	return func(x float64) float64 {
		if x <= 0 {
			return math.NaN()
		}
		return f(x)
	}
}

// whole leaves an integer one.
func whole(f func(float64) float64) func(*call) {
	return func(c *call) {
		if c.args[0].NumericType() == sqlite3.INTEGER {
			c.ResultInt64(c.args[0].Int64())
		} else {
			ofOne(f)(c)
		}
	}
}

func log(c *call) {
	if len(c.args) == 1 {
		ofOne(ofPositive(math.Log10))(c)
	} else if base, x := c.args[0].Float(), c.args[1].Float(); isNumber(c.args[0]) && base > 1 && x > 0 {
		c.ResultFloat(math.Log(x) / math.Log(base))
	}
}

// round takes halves away from zero, as big.Rat does and strconv does not.
func round(c *call) {
	const maxDigits = 30
	x := c.args[0].Float()
	if len(c.args) == 1 || x == math.Trunc(x) {
		c.ResultFloat(math.Round(x))
		return
	}
	digits := max(0, min(c.args[1].Int(), maxDigits))
	x, c.err = strconv.ParseFloat(new(big.Rat).SetFloat64(x).FloatString(digits), 64)
	c.ResultFloat(x)
}
