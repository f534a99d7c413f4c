package functions

import (
	"errors"
	"slices"
	"strings"

	"github.com/ncruces/go-sqlite3"
)

// anyNumber of arguments, to SQLite.
const anyNumber = -1

// definition is a function under all of its names.
type definition struct {
	// names are in lower case, with spaces between.
	names    string
	register func(c *sqlite3.Conn, name string, account Account) error
}

// onDemand has every function but those that NewLoader registers.
var onDemand = slices.Concat(uuidFamily, cryptoFamily, fuzzyFamily, mathFamily, statsFamily, textFamily, regexpFamily)

// pure defines a deterministic function, which gives NULL if an argument is NULL.
func pure(names string, run func(*call), argumentCounts ...int) definition {
	return scalar(names, sqlite3.DETERMINISTIC, func(c *call) {
		if !slices.ContainsFunc(c.args, isNull) {
			run(c)
		}
	}, argumentCounts...)
}

func isNull(v sqlite3.Value) bool { return v.Type() == sqlite3.NULL }

// scalar defines a function that is innocuous: it sees nothing but its arguments, the time and random numbers.
func scalar(names string, flags sqlite3.FunctionFlag, run func(*call), argumentCounts ...int) definition {
	return definition{names, func(conn *sqlite3.Conn, name string, account Account) (err error) {
		var c *call // one for all calls, none of which runs SQL
		function := func(ctx sqlite3.Context, args ...sqlite3.Value) {
			if c == nil {
				c = new(call)
			}
			*c = call{Context: ctx, args: args, account: account}
			defer c.end()
			run(c)
			ctx.ResultError(c.err)
		}
		for _, n := range argumentCounts {
			err = errors.Join(err, conn.CreateFunction(name, n, flags|sqlite3.INNOCUOUS, function))
		}
		return err
	}}
}

func aggregate(names string, arguments int, begin func(Account) sqlite3.AggregateFunction) definition {
	return definition{names, func(c *sqlite3.Conn, name string, account Account) error {
		return c.CreateWindowFunction(name, arguments, sqlite3.INNOCUOUS, func() sqlite3.AggregateFunction { return begin(account) })
	}}
}

// byName finds those of onDemand.
var byName = func() map[string]*definition {
	all := map[string]*definition{}
	for i, d := range onDemand {
		for name := range strings.FieldsSeq(d.names) {
			all[name] = &onDemand[i]
		}
	}
	return all
}()
