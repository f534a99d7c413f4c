package nearest

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/ncruces/go-sqlite3"

	"github.com/coveydb/covey/internal/sql/vector"
)

// Host is the owner of a connection.
type Host interface {
	vector.Account
	// Pages returns the database as the running statement sees it, or nil if only SQLite can read that.
	Pages() io.ReaderAt
}

// Register gives a connection libsql_vector_idx and vector_top_k.
func Register(c *sqlite3.Conn, host Host) error {
	return errors.Join(
		c.CreateFunction(function, -1, vector.Pure, indexValue),
		//nolint:staticcheck // Its successor needs Go 1.27.
		sqlite3.CreateModule(c, "vector_top_k", nil, func(c *sqlite3.Conn, _, _, _ string, _ ...string) (topK, error) {
			return topK{c, host}, errors.Join(c.DeclareVTab(topKColumns), c.VTabConfig(sqlite3.VTAB_INNOCUOUS))
		}),
	)
}

// indexValue is a vector's code. With no stamp it is the vector itself, as in libSQL.
func indexValue(ctx sqlite3.Context, args ...sqlite3.Value) {
	if len(args) == 0 || args[0].Type() == sqlite3.NULL {
		return
	}
	last := args[len(args)-1]
	if len(args) == 1 || last.Type() != sqlite3.TEXT || !strings.HasPrefix(last.Text(), stampName) {
		ctx.ResultValue(args[0])
		return
	}
	v, err := fitting(last.Text(), args[0])
	if err != nil {
		ctx.ResultError(fmt.Errorf("vector index(insert): %w", err))
		return
	}
	ctx.ResultBlob(encode(v))
}

// fitting reads a value as a vector of the shape that a stamp names.
func fitting(stamp string, value sqlite3.Value) (v vector.Vector, err error) {
	shape, err := parseStamp(stamp)
	if err == nil {
		v, err = vector.FromValue(value)
	}
	if err == nil {
		err = shape.Check(v)
	}
	return v, err
}
