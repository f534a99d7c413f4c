package archive

import (
	"context"
	"fmt"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/storage/wal"
)

// Amendment is a change to a sealed object, which was worked out on the content that its manifest names.
type Amendment struct {
	// Decided is what protocol.Manifest.Amended has returned.
	Decided protocol.Manifest
	// Log supplies the WAL beyond the sealed manifest's.
	Log wal.Log
	// Used is what the change has cost.
	Used call.Usage
	// Migration is for the card, unless it is nil.
	Migration *Migration
}

// Amend writes to a sealed object in one swap, and leaves it sealed (Q5). Its errors are those of bucket.Bucket's Swap.
func (a *Archive) Amend(ctx context.Context, sealed *Manifest, change Amendment) error {
	if !sealed.Sealed || !sealed.Exists() {
		return fmt.Errorf("refusing to amend %s, which is not sealed", sealed.Name)
	}
	w := &Writer{archive: a, name: sealed.Name, current: sealed, usage: sealed.Usage.Plus(change.Used), migration: change.Migration}
	return w.Swap(ctx, change.Decided, wal.Join(a.Source(sealed.Name, sealed.Lineage, sealed.Image), change.Log), nil)
}
