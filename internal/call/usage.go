package call

import "time"

// Usage is what calls have cost.
type Usage struct {
	// Calls counts the requests that ran, whatever their outcome.
	Calls uint64 `json:"calls"`
	// RowsWritten counts as total_changes() does.
	RowsWritten uint64 `json:"rows_written"`
	// PagesRead counts each page that a statement asked for, cached or not.
	PagesRead uint64 `json:"pages_read"`
	// Run is the time in statements, without their waits.
	Run time.Duration `json:"run_nanos"`
}

// Plus returns the sum.
func (u Usage) Plus(v Usage) Usage {
	return Usage{u.Calls + v.Calls, u.RowsWritten + v.RowsWritten, u.PagesRead + v.PagesRead, u.Run + v.Run}
}

// Since returns what has been added to an earlier reading of the same counters.
func (u Usage) Since(v Usage) Usage {
	return Usage{u.Calls - v.Calls, u.RowsWritten - v.RowsWritten, u.PagesRead - v.PagesRead, u.Run - v.Run}
}
