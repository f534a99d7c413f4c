package vector

import (
	"errors"
	"fmt"

	"github.com/ncruces/go-sqlite3"
)

// Pure is what a function needs to be allowed in a schema.
const Pure = sqlite3.DETERMINISTIC | sqlite3.INNOCUOUS

// Account is charged for what outlives a function's call, on Go's heap.
type Account interface {
	Reserve(bytes int64) error
	Unreserve(bytes int64)
}

// Register gives a connection the functions.
func Register(c *sqlite3.Conn, account Account) error {
	return errors.Join(
		c.CreateFunction("vector", 1, Pure, F32.convert),
		c.CreateFunction("vector32", 1, Pure, F32.convert),
		c.CreateFunction("vector64", 1, Pure, F64.convert),
		c.CreateFunction("vector16", 1, Pure, F16.convert),
		c.CreateFunction("vectorb16", 1, Pure, B16.convert),
		c.CreateFunction("vector8", 1, Pure, F8.convert),
		c.CreateFunction("vector1bit", 1, Pure, Bit.convert),
		c.CreateFunction("vector_extract", 1, Pure, extract),
		c.CreateFunction("vector_distance_cos", 2, Pure, measurer{Cosine, account}.measure),
		c.CreateFunction("vector_distance_l2", 2, Pure, measurer{L2, account}.measure),
	)
}

// FromValue reads a blob, in place, or a text as F32.
func FromValue(value sqlite3.Value) (Vector, error) {
	switch kind := value.Type(); kind {
	case sqlite3.BLOB:
		return FromBlob(value.RawBlob())
	case sqlite3.TEXT:
		return FromText(value.RawText(), F32)
	default:
		return Vector{}, fmt.Errorf("vector: unexpected value type: got %v, expected TEXT or BLOB", kind)
	}
}

func (t Type) convert(ctx sqlite3.Context, args ...sqlite3.Value) {
	var v Vector
	var err error
	if t == F64 && args[0].Type() == sqlite3.TEXT {
		v, err = FromText(args[0].RawText(), F64)
	} else {
		v, err = FromValue(args[0])
	}
	if ctx.ResultError(err); err == nil {
		ctx.ResultBlob(v.As(t).Blob())
	}
}

func extract(ctx sqlite3.Context, args ...sqlite3.Value) {
	v, err := FromValue(args[0])
	if ctx.ResultError(err); err == nil {
		ctx.ResultRawText(v.Text())
	}
}

type measurer struct {
	metric  Metric
	account Account
}

func (m measurer) measure(ctx sqlite3.Context, args ...sqlite3.Value) {
	var both [2]Vector
	var err error
	for i := range both {
		if both[i], err = m.argument(ctx, i, args[i]); err != nil {
			ctx.ResultError(err)
			return
		}
	}
	d, err := m.metric.Distance(both[0], both[1])
	if ctx.ResultError(err); err == nil {
		ctx.ResultFloat(float64(d))
	}
}

// argument parses a text once for all rows, if it is the same for all.
func (m measurer) argument(ctx sqlite3.Context, i int, value sqlite3.Value) (Vector, error) {
	if value.Type() != sqlite3.TEXT {
		return FromValue(value)
	}
	if known, ok := ctx.GetAuxData(i).(*parsed); ok {
		return known.Vector, nil
	}
	v, err := FromValue(value)
	if err == nil {
		err = m.account.Reserve(int64(len(v.data)))
	}
	if err == nil {
		ctx.SetAuxData(i, &parsed{v, m.account})
	}
	return v, err
}

// parsed is closed by SQLite, when its statement has no more use for it.
type parsed struct {
	Vector
	account Account
}

func (p *parsed) Close() error {
	p.account.Unreserve(int64(len(p.data)))
	return nil
}
