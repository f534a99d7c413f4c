package engine

import (
	"github.com/ncruces/go-sqlite3"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/tenant/cpu"
)

const (
	// freeMessageBytes of an error, like the rest of a small result, were paid for with its statement.
	freeMessageBytes = 256
	maxSlabValues    = 512
	maxSlabBytes     = 32 * kibibyte
)

// collector copies rows out of SQLite, with a few allocations for many values.
type collector struct {
	executor *executor
	values   []*call.Value
	// bytes is the cost of values.
	bytes int64

	freeValues []call.Value
	freeBytes  []byte
}

// add copies the current row. Each value is paid for first, so that one wide row cannot outgrow a limit.
func (c *collector) add(stmt *sqlite3.Stmt, columns int) *call.Failure {
	if len(c.freeValues) < columns {
		c.freeValues = make([]call.Value, max(columns, min(len(c.values), maxSlabValues)))
	}
	if c.values == nil {
		c.values = make([]*call.Value, 0, columns)
	}
	for i := range columns {
		v := &c.freeValues[i]
		var raw []byte
		switch stmt.ColumnType(i) {
		case sqlite3.INTEGER:
			v.Type, v.Integer = call.Value_TYPE_INTEGER, stmt.ColumnInt64(i)
		case sqlite3.FLOAT:
			v.Type, v.Real = call.Value_TYPE_REAL, stmt.ColumnFloat(i)
		case sqlite3.TEXT:
			v.Type, raw = call.Value_TYPE_TEXT, stmt.ColumnRawText(i)
		case sqlite3.BLOB:
			v.Type, raw = call.Value_TYPE_BLOB, stmt.ColumnRawBlob(i)
		}
		c.bytes += call.ValueBytes + int64(len(raw))
		if f := c.executor.afford(c.bytes); f != nil {
			return f
		}
		v.Bytes = c.keep(raw)
		c.values = append(c.values, v)
	}
	c.freeValues = c.freeValues[columns:]
	return nil
}

// afford checks that the answer may grow by so much, and has the memory charged.
func (x *executor) afford(bytes int64) *call.Failure {
	e := x.holder.db.engine
	if x.answerBytes+bytes > e.limits.AnswerBytes {
		return e.answerTooLarge()
	}
	return x.meter.cover(e, x.holder.conn, x.answerBytes+bytes)
}

// keepFailure counts an error's text as part of the answer. Where there is no room for it, the text is that of the limit.
func (x *executor) keepFailure(f *call.Failure) *call.Failure {
	if f = withValidText(f); len(f.GetMessage()) <= freeMessageBytes {
		return f
	}
	bytes := int64(len(f.GetMessage()))
	if refusal := x.afford(bytes); refusal != nil {
		return &call.Failure{Code: f.GetCode(), ExtendedCode: f.GetExtendedCode(), Message: "the error's text is left out: " + refusal.GetMessage()}
	}
	x.answerBytes += bytes
	return f
}

func (c *collector) keep(raw []byte) []byte {
	n := len(raw)
	switch {
	case n == 0:
		return nil
	case n > maxSlabBytes/8:
		return append(cpu.Buffer(n), raw...)
	case n > len(c.freeBytes):
		c.freeBytes = make([]byte, max(int64(n), min(c.bytes, maxSlabBytes)/2))
	}
	kept := c.freeBytes[:n:n]
	c.freeBytes = c.freeBytes[n:]
	copy(kept, raw)
	return kept
}
