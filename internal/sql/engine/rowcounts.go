package engine

import (
	"github.com/ncruces/go-sqlite3"

	"github.com/coveydb/covey/internal/call"
)

// countRows completes the figures of a statement that has just ended, whose RowsRead are so far those that it returned.
//
// SQLite does not count the rows that it reads. What it does count overlaps, so
// the largest figure is taken, and not the sum.
func (x *executor) countRows(s *statement, p *prepared, rows *call.Rows) {
	c := x.holder.conn.sql
	rows.RowsRead = max(rows.RowsRead, p.takeRowsScanned())
	if s.kind != kindWrite {
		return
	}
	rows.RowsWritten = uint64(max(0, c.TotalChanges()-x.totalChanges))
	if s.changesRows() && !s.inserts() {
		rows.RowsRead = max(rows.RowsRead, uint64(c.Changes()))
	}
}

// takeRowsScanned returns the rows that full scans have visited since the last call.
func (p *prepared) takeRowsScanned() uint64 {
	steps := uint64(uint32(p.Status(sqlite3.STMTSTATUS_FULLSCAN_STEP, true)))
	if steps == 0 {
		return 0
	}
	return steps + 1 // the first row takes no step
}
