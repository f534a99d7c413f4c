package engine

import (
	"github.com/ncruces/go-sqlite3"

	"github.com/coveydb/covey/internal/call"
)

// Usage is the cost of the calls since the DB was opened. A call counts before its answer
// leaves, so after Close this is final. One that is rerouted counts where it runs next.
func (db *DB) Usage() call.Usage {
	db.mu.Lock()
	defer db.mu.Unlock()
	return db.usage
}

// cost is what the call has used, as it ends.
func (r *run) cost() call.Usage {
	if len(r.request.GetOps()) == 0 || IsRerouted(r.outcome.fatal) && !r.outcome.started() {
		return call.Usage{}
	}
	used := r.txn.used
	used.Calls, used.RowsWritten = 1, uint64(max(0, r.executor.totalChanges-r.request.GetStream().GetTotalChanges()))
	return used
}

// takePagesRead returns the pages that SQLite has asked its cache for since the last call.
func (c *conn) takePagesRead() uint64 {
	if c.broken {
		return 0
	}
	hits, _, _ := c.sql.Status(sqlite3.DBSTATUS_CACHE_HIT, true)
	misses, _, _ := c.sql.Status(sqlite3.DBSTATUS_CACHE_MISS, true)
	pages := uint64(hits+misses) + c.pagesReadDirectly
	c.pagesReadDirectly = 0
	return pages
}
