package object

import (
	"context"

	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/sql/engine"
	"github.com/coveydb/covey/internal/storage/wal"
)

// ReadSealed answers a read from the bucket, with no lease and no write, if it finds
// the object sealed. The manifest is read after the request has arrived, and the next
// owner must replace it before it serves, so the answer is never stale (Q4). If the
// object is not sealed, or a key has been collected meanwhile, the error is engine.Rerouted.
func (o *Object) ReadSealed(ctx context.Context, request *call.Request, emit call.Emit) (*call.Response, error) {
	w := o.watchBucket(bucket.For(ctx, bucket.Opening))
	staged, err := o.stageSealed(w)
	if w.stop(); err != nil {
		return nil, err
	}
	defer staged.Release()
	sql := o.OpenSQL(o.name, sealedHost{o, staged})
	defer sql.Close()
	return sql.Call(ctx, request, emit)
}

// stageSealed waits. What it stages is never installed.
func (o *Object) stageSealed(w *watch) (wal.Snapshot, error) {
	done := w.request()
	m, err := o.Archive.Manifest(w.ctx, o.name)
	switch done(); {
	case err == nil && !m.Exists():
		return nil, call.NoObject(o.name)
	case err != nil || !m.Sealed || o.Behind(m) || o.awaitCopy(w.ctx) != nil:
		return nil, engine.CopyBehind{}
	}
	staged, err := o.stageFromBucket(w, m, nil, m.Position())
	if err != nil {
		return nil, engine.CopyBehind{}
	}
	return staged, nil
}

// sealedHost is an engine.Host whose database never changes.
type sealedHost struct {
	o      *Object
	staged wal.Snapshot
}

func (h sealedHost) Released(context.Context) (wal.View, engine.Ticket, error) {
	view, err := h.o.copy.ViewOf(h.staged)
	if err != nil {
		return nil, nil, engine.CopyBehind{}
	}
	return checkedView{view, h.o, engine.CopyBehind{}}, granted, nil
}
