package replica

import (
	"context"

	"github.com/coveydb/covey/internal/protocol"
)

// ForgetIfCovered reads an object's manifest, and drops the node's copy if that covers it.
func (r *Role) ForgetIfCovered(ctx context.Context, object string) {
	if m, err := r.Archive.Manifest(ctx, object); err == nil {
		r.Forget(object, m.Position(), m.Sealed)
	}
}

// Forget drops the node's copy of an object if a manifest that was seen at
// the position bucket covers it (M1), and reports whether it did.
func (r *Role) Forget(object string, bucket protocol.Position, sealed bool) bool {
	c, err := r.Copy(object)
	if err != nil {
		return false
	}
	defer c.Release()
	member := c.Member()
	// A copy that has lost its position may have acknowledged anything, so it
	// must go on abstaining for as long as a vote is needed (M3).
	if member.Damaged && member.Lineage.Empty() && !sealed {
		return false
	}
	forgotten, err := c.Forget(bucket)
	if err != nil {
		r.Log.Warn("a copy could not be removed", "object", object, "error", err)
	}
	if forgotten {
		r.closeReaders(func(rd *reader) bool { return rd.object == object && !rd.db.Busy() })
	}
	return forgotten
}
