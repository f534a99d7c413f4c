package node

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/clock"
	"github.com/coveydb/covey/internal/object"
	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/storage/store"
	"github.com/coveydb/covey/internal/storage/wal"
)

// bucketTrust is how long one write to the bucket vouches for the next.
const bucketTrust = 500 * time.Millisecond

// storeDisk is the store as an object.Disk.
type storeDisk struct{ *store.Store }

func (d storeDisk) Sign(name string, answer protocol.Answer) []byte {
	return archive.SignAnswer(d.Key(), name, answer)
}

func (d storeDisk) Copy(name string) (object.Copy, error) {
	c, err := d.Store.Copy(name)
	if err != nil {
		return nil, err
	}
	return storeCopy{c}, nil
}

type storeCopy struct{ *store.Copy }

func (c storeCopy) Unchanged() time.Duration { return time.Since(c.LastChange()) }

func (c storeCopy) Commit(epoch protocol.Epoch, changes wal.Changes) (protocol.Position, bool, error) {
	return c.Copy.Commit(epoch, changes, time.Now())
}

func (c storeCopy) Snapshot() wal.Snapshot { return orNil(c.Copy.Snapshot()) }

func (c storeCopy) Stage(ctx context.Context, src wal.Source, upTo protocol.Position) (wal.Snapshot, error) {
	staged, err := c.Copy.Stage(ctx, src, upTo)
	return orNil(staged), err
}

func (c storeCopy) StageLazily(ctx context.Context, src wal.Source, upTo protocol.Position) (wal.Snapshot, error) {
	staged, err := c.Copy.StageLazily(ctx, src, upTo)
	return orNil(staged), err
}

func (storeCopy) ViewOf(staged wal.Snapshot) (wal.View, error) {
	return staged.(*store.Snapshot).View()
}

func (c storeCopy) Begin(staged wal.Snapshot, start protocol.Start, notBefore time.Time) wal.Snapshot {
	if start.Blank() {
		return c.Blank(start)
	}
	return orNil(staged.(*store.Snapshot).Begin(start, notBefore))
}

func (c storeCopy) Install(lay protocol.Lay, staged wal.Snapshot) (protocol.Reply, error) {
	own, _ := staged.(*store.Snapshot)
	return c.Copy.Install(lay, own)
}

// orNil keeps a nil snapshot from becoming an interface that is not nil.
func orNil(s *store.Snapshot) wal.Snapshot {
	if s == nil {
		return nil
	}
	return s
}

// bucketArchive is the archive as an object.Archive.
type bucketArchive struct {
	*archive.Archive
	bucket bucket.Bucket
	store  *store.Store
	// written is when a swap last landed, or 0 if one has failed since.
	written atomic.Int64
}

func (a *bucketArchive) Writer(name string) object.Writer {
	return a.Archive.Writer(name, a.store.Key())
}

func (a *bucketArchive) TakesWrites(ctx context.Context) bool {
	written := time.Duration(a.written.Load())
	return written != 0 && clock.Real.Now()-written < bucketTrust || bucket.TryWrite(ctx, a.bucket) == nil
}

// answered sees the outcome of every request to the bucket.
func (a *bucketArchive) answered(op string, err error) {
	switch {
	case op != bucket.OpSwap || errors.Is(err, bucket.ErrConflict):
	case err == nil:
		a.written.Store(int64(clock.Real.Now()))
	default:
		a.written.Store(0)
	}
}
