package engine

import (
	"bytes"

	"github.com/ncruces/go-sqlite3"

	"github.com/coveydb/covey/internal/call"
)

const (
	// valueOverheadBytes is what a value costs in memory beside its text or blob.
	valueOverheadBytes = 100
	maxSlabValues      = 512
	maxSlabBytes       = 32 * kibibyte
)

// collector copies rows out of SQLite, with a few allocations for many values.
type collector struct {
	values []*call.Value
	// bytes is the cost of values.
	bytes int64

	freeValues []call.Value
	freeBytes  []byte
}

// add copies the current row. It stops and reports false once the cost passes
// maxBytes, so that one wide row cannot outgrow the limit.
func (c *collector) add(stmt *sqlite3.Stmt, columns int, maxBytes int64) bool {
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
		if c.bytes += valueOverheadBytes + int64(len(raw)); c.bytes > maxBytes {
			return false
		}
		v.Bytes = c.keep(raw)
		c.values = append(c.values, v)
	}
	c.freeValues = c.freeValues[columns:]
	return true
}

func (c *collector) keep(raw []byte) []byte {
	n := len(raw)
	switch {
	case n == 0:
		return nil
	case n > maxSlabBytes/8:
		return bytes.Clone(raw)
	case n > len(c.freeBytes):
		c.freeBytes = make([]byte, max(int64(n), min(c.bytes, maxSlabBytes)/2))
	}
	kept := c.freeBytes[:n:n]
	c.freeBytes = c.freeBytes[n:]
	copy(kept, raw)
	return kept
}

// describesKeysTable reports whether a row from the list of tables is about KeysTable.
func describesKeysTable(stmt *sqlite3.Stmt, columns int) bool {
	for i := range columns {
		if stmt.ColumnType(i) != sqlite3.TEXT {
			continue
		}
		if text := asString(stmt.ColumnRawText(i)); text == KeysTable || text == keysSchema {
			return true
		}
	}
	return false
}
