package functions

import "github.com/coveydb/covey/internal/sql/btree"

// Beside parsing a larger schema, registering every function costs little.
const maxSchemaPages = 256

// eachSchemaRow visits the records of sqlite_schema, and reports false unless it saw all, and in UTF-8. It reads
// the pages: a query would cost a good part of what loading on demand saves, and would take a transaction's snapshot.
func eachSchemaRow(read func(number uint32) ([]byte, error), visit func(row []byte)) (complete bool) {
	if first, err := read(1); err != nil || !btree.IsUTF8(first) {
		return false
	}
	begun := map[int64][]byte{}
	return btree.EachSchemaPiece(read, maxSchemaPages, func(p btree.Piece) {
		row := p.Bytes
		if start, isLong := begun[p.Rowid]; isLong || p.Left > 0 {
			begun[p.Rowid] = append(start, row...)
			row = begun[p.Rowid]
		}
		if p.Left == 0 {
			visit(row)
		}
	}) == nil
}
