package nearest

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/ncruces/go-sqlite3"
)

const (
	topKColumns   = "CREATE TABLE x (idx HIDDEN, vector HIDDEN, k HIDDEN, id)"
	topKArguments = 3
	// queryDimBytes covers a query's numbers, their rotation, and its probe.
	queryDimBytes = 96
)

// topK is the table vector_top_k(index, vector, k).
type topK struct {
	c    *sqlite3.Conn
	host Host
}

// BestIndex makes it look cheap, so that a join begins with it and keeps its order.
func (topK) BestIndex(plan *sqlite3.IndexInfo) error {
	var given, usable [topKArguments]bool
	for i, c := range plan.Constraint {
		if c.Op != sqlite3.INDEX_CONSTRAINT_EQ || c.Column < 0 || c.Column >= topKArguments || usable[c.Column] {
			continue
		}
		if given[c.Column], usable[c.Column] = true, c.Usable; c.Usable {
			plan.ConstraintUsage[i] = sqlite3.IndexConstraintUsage{ArgvIndex: c.Column + 1, Omit: true}
		}
	}
	switch {
	case slices.Contains(given[:], false):
		return errors.New("vector index(search): vector_top_k takes an index's name, a vector and a number of rows")
	case slices.Contains(usable[:], false):
		return sqlite3.CONSTRAINT // an argument comes from a table that must go first
	}
	plan.EstimatedCost, plan.EstimatedRows = 1, 10
	return nil
}

func (t topK) Open() (sqlite3.VTabCursor, error) {
	return &topKCursor{search: search{c: t.c, host: t.host}}, nil
}

type topKCursor struct {
	search
	at int
}

func (t *topKCursor) Filter(_ int, _ string, args ...sqlite3.Value) error {
	_ = t.Close() // it cannot fail
	k, err := t.prepare(args[0], args[1], args[2])
	if err != nil {
		return err
	}
	return t.run(k)
}

func (t *topKCursor) prepare(index, query, count sqlite3.Value) (k int, err error) {
	refuse := func(format string, args ...any) (int, error) {
		return 0, fmt.Errorf("vector index(search): "+format, args...)
	}
	if kind, n := count.Type(), count.Float(); kind != sqlite3.INTEGER && kind != sqlite3.FLOAT || n < 0 || n != math.Trunc(n) {
		return refuse("third parameter (k) must be a non-negative integer")
	}
	if index.Type() != sqlite3.TEXT {
		return refuse("first parameter (index) must be a string")
	}
	name := strings.TrimPrefix(index.Text(), "main.")
	found, err := find(t.c, name)
	if err != nil {
		return 0, err
	} else if name == "" || len(found) == 0 || found[0].stamp == "" {
		return refuse("index not found: %.80q is no vector index", name)
	}
	t.index = found[0]
	if t.query, err = fitting(t.index.stamp, query); err != nil {
		return refuse("%w", err)
	}
	return int(min(count.Float(), math.MaxInt32)), t.charge(queryDimBytes * int64(t.query.Dims))
}

func (t *topKCursor) Next() error { t.at++; return nil }
func (t *topKCursor) EOF() bool   { return t.at >= len(t.found) }

func (t *topKCursor) RowID() (int64, error) { return t.found[t.at].id, nil }

func (t *topKCursor) Column(ctx sqlite3.Context, n int) error {
	if n < topKArguments {
		return nil
	}
	switch key := t.keyOf(t.found[t.at].id).(type) {
	case int64:
		ctx.ResultInt64(key)
	case float64:
		ctx.ResultFloat(key)
	case string:
		ctx.ResultText(key)
	case []byte:
		ctx.ResultBlob(append([]byte{}, key...)) // nil would be NULL
	}
	return nil
}

func (t *topKCursor) Close() error {
	t.host.Unreserve(t.charged)
	*t = topKCursor{search: search{c: t.c, host: t.host}}
	return nil
}
