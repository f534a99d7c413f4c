package functions

import (
	"errors"
	"math"

	"github.com/ncruces/go-sqlite3"
)

var statsFamily = []definition{
	aggregate("stats_stddev stats_stddev_samp stddev stddev_samp", 1, spread{sample: true, root: true}.begin),
	aggregate("stats_stddev_pop stddev_pop", 1, spread{root: true}.begin),
	aggregate("stats_var stats_var_samp variance var_samp", 1, spread{sample: true}.begin),
	aggregate("stats_var_pop var_pop", 1, spread{}.begin),
	aggregate("stats_perc percentile", 2, percentileAt(math.NaN())),
	aggregate("stats_p25 percentile_25", 1, percentileAt(25)),
	aggregate("stats_median median", 1, percentileAt(50)),
	aggregate("stats_p75 percentile_75", 1, percentileAt(75)),
	aggregate("stats_p90 percentile_90", 1, percentileAt(90)),
	aggregate("stats_p95 percentile_95", 1, percentileAt(95)),
	aggregate("stats_p99 percentile_99", 1, percentileAt(99)),
}

// spread is a variance or its root, by Welford's method.
type spread struct {
	sample, root         bool
	count, mean, squares float64
}

func (s spread) begin(Account) sqlite3.AggregateFunction { return &s }

func (s *spread) Step(_ sqlite3.Context, args ...sqlite3.Value) {
	if isNull(args[0]) {
		return
	}
	x := args[0].Float()
	off := x - s.mean
	s.count++
	s.mean += off / s.count
	s.squares += float64(off * (x - s.mean)) // the conversion keeps arm64 from rounding otherwise
}

func (s *spread) Value(ctx sqlite3.Context) {
	n := s.count
	if s.sample {
		n--
	}
	result := s.squares / max(n, 1)
	if s.root {
		result = math.Sqrt(result)
	}
	ctx.ResultFloat(result)
}

// percentile interpolates between the two nearest values. SQLite closes it however its statement ends.
type percentile struct {
	// percent is NaN until a row has given it.
	percent float64
	numbers
}

func percentileAt(percent float64) func(Account) sqlite3.AggregateFunction {
	return func(account Account) sqlite3.AggregateFunction {
		return &percentile{percent, numbers{account: account}}
	}
}

func (p *percentile) Step(ctx sqlite3.Context, args ...sqlite3.Value) {
	var err error
	if len(args) > 1 {
		err = p.setPercent(args[1])
	}
	switch kind := args[0].Type(); {
	case err != nil, kind == sqlite3.NULL:
	case kind > sqlite3.FLOAT:
		err = errors.New("1st argument to percentile() is not numeric")
	case math.IsInf(args[0].Float(), 0):
		err = errors.New("1st argument to percentile() is infinite")
	default:
		err = p.add(args[0].Float())
	}
	if err != nil {
		_ = p.Close() // SQLite still asks for the value, which must then cost nothing
		ctx.ResultError(err)
	}
}

func (p *percentile) setPercent(v sqlite3.Value) error {
	const tolerance = 0.001
	switch percent := v.Float(); {
	case !isNumber(v) || percent < 0 || percent > 100:
		return errors.New("2nd argument to percentile() should be a number between 0.0 and 100.0")
	case math.IsNaN(p.percent):
		p.percent = percent
	case math.Abs(percent-p.percent) > tolerance:
		return errors.New("2nd argument to percentile() is not the same for all input rows")
	}
	return nil
}

func (p *percentile) Value(ctx sqlite3.Context) {
	if p.count == 0 {
		return
	}
	c := call{Context: ctx}
	rank, fraction := math.Modf(p.percent * float64(p.count-1) * 0.01)
	result := p.at(int(rank), c.step)
	if fraction > 0 && int(rank)+1 < p.count {
		result += float64((p.at(int(rank)+1, c.step) - result) * fraction)
	}
	ctx.ResultFloat(result)
	ctx.ResultError(c.err)
}
