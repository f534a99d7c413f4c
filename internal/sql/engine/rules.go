package engine

import (
	"fmt"

	"github.com/coveydb/covey/internal/call"
)

// Rules are what an operator has set for one object. A call follows those in force when it arrives.
type Rules struct {
	// BlockWrites refuses every write, and the commit of a transaction that has written.
	BlockWrites bool
	// MaxBytes bounds the database in place of Limits.DatabaseBytes, unless it is zero.
	MaxBytes int64
	// BeginImmediate makes a plain BEGIN queue for the writer, if its transaction outlasts the request.
	BeginImmediate bool
	// Capture gives each commit a note of its changes.
	Capture bool
}

// sizeLimit is the most that a database may hold, and the setting that says so.
type sizeLimit struct {
	bytes   int64
	setting string
}

func (l sizeLimit) String() string { return fmt.Sprintf("%g MB (%s)", megabytes(l.bytes), l.setting) }

func (db *DB) rules() Rules { return db.engine.rules(db.name) }

func (db *DB) sizeLimit() sizeLimit {
	if own := db.rules().MaxBytes; own > 0 {
		return sizeLimit{own, "the object's max_size_mb"}
	}
	return sizeLimit{db.engine.limits.DatabaseBytes, "OBJECT_DB_MAX_MB"}
}

func (db *DB) writesBlocked() *call.Failure {
	return call.Fail(call.CodeBlocked, "writes to %s are blocked by its operator (block=writes)", db.name)
}
