package engine

import (
	"errors"
	"fmt"
	"regexp"

	"github.com/ncruces/go-sqlite3"
	"github.com/ncruces/go-sqlite3/ext/fts5"
	"github.com/ncruces/go-sqlite3/ext/rtree"
)

// Patterns compile on Go's heap, outside the object's memory limit.
const maxPatternBytes = 4096

// Register gives a connection the extensions and the dialect that users' SQL
// and schemas may rely on.
func Register(c *sqlite3.Conn) error {
	const pure = sqlite3.DETERMINISTIC | sqlite3.INNOCUOUS
	// The library turns these off. SQLite and libSQL leave them on, so real schemas need them.
	for _, option := range []sqlite3.DBConfig{sqlite3.DBCONFIG_DQS_DDL, sqlite3.DBCONFIG_DQS_DML, sqlite3.DBCONFIG_TRUSTED_SCHEMA} {
		if _, err := c.Config(option, true); err != nil {
			return err
		}
	}
	return errors.Join(
		fts5.Register(c),
		rtree.Register(c),
		c.CreateFunction("regexp", 2, pure, matcher(0, 1)),
		c.CreateFunction("regexp_like", 2, pure, matcher(1, 0)),
	)
}

// matcher returns a function that has its pattern and its text at the given positions.
func matcher(pattern, text int) sqlite3.ScalarFunction {
	return func(ctx sqlite3.Context, args ...sqlite3.Value) {
		if args[pattern].Type() == sqlite3.NULL || args[text].Type() == sqlite3.NULL {
			return
		}
		re, ok := ctx.GetAuxData(pattern).(*regexp.Regexp)
		if !ok {
			var err error
			if re, err = compilePattern(args[pattern].RawText()); err != nil {
				ctx.ResultError(err)
				return
			}
			ctx.SetAuxData(pattern, re)
		}
		ctx.ResultBool(re.Match(args[text].RawText()))
	}
}

func compilePattern(pattern []byte) (*regexp.Regexp, error) {
	if len(pattern) > maxPatternBytes {
		return nil, fmt.Errorf("a regular expression is longer than the limit of %d bytes", maxPatternBytes)
	}
	return regexp.Compile(string(pattern))
}
