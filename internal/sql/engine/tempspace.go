package engine

import (
	"github.com/coveydb/covey/internal/call"
)

const (
	// Temporary files are charged in steps, since they grow a page at a time.
	tempStepBytes = mebibyte
	// VACUUM has the database three times over: rebuilt, journalled and written back.
	tempDatabases  = 3
	tempSpareBytes = 64 * mebibyte
)

// reserveTemp charges temporary disk to the object and the node. It may wait.
func (c *conn) reserveTemp(bytes int64) *call.Failure {
	db := c.db
	size := db.sizeLimit()
	// A database that is past its limit must still be able to shrink.
	limit := tempDatabases*max(size.bytes, c.file.storedBytes()) + tempSpareBytes
	if db.tempBytes.Add(bytes) > limit {
		db.tempBytes.Add(-bytes)
		return db.engine.overLimit("the object's temporary files would pass %.0f MB, which follows from the database's limit of %v", megabytes(limit), size)
	}
	f := c.borrow(c.temp, bytes)
	if f != nil {
		db.tempBytes.Add(-bytes)
	}
	return f
}

func (c *conn) unreserveTemp(bytes int64) {
	c.db.tempBytes.Add(-bytes)
	c.temp.Shrink(bytes)
}
