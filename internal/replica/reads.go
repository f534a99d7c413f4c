package replica

import (
	"context"
	"time"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/engine"
	"github.com/coveydb/covey/internal/protocol"
)

// readerIdleTime is how long a reader outlives its last call.
const readerIdleTime = 10 * time.Second

// Read serves a request from the node's own copy, with owner vouching (R2). It
// returns engine.CopyBehind{} if the request must go to the owner.
func (r *Role) Read(ctx context.Context, owner protocol.NodeID, request *call.Request, emit call.Emit) (*call.Response, error) {
	rd := r.readerFor(request.GetObject(), owner)
	if rd == nil {
		return nil, engine.CopyBehind{}
	}
	return rd.call(ctx, request, emit)
}

// Resume serves the next request of a read transaction that this node holds.
// It returns engine.CopyBehind{} if there is none.
func (r *Role) Resume(ctx context.Context, request *call.Request, emit call.Emit) (*call.Response, error) {
	for rd := r.newestReader(request.GetObject()); rd != nil; rd = rd.older.Load() {
		if rd.db.Holds(request.GetStream()) {
			return rd.call(ctx, request, emit)
		}
	}
	return nil, engine.CopyBehind{}
}

func (r *Role) newestReader(object string) *reader {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.readers[object]
}

// readerFor returns the reader for the epoch of the node's copy, or nil if it has none.
func (r *Role) readerFor(object string, owner protocol.NodeID) *reader {
	if rd := r.newestReader(object); rd != nil && rd.owner == owner && rd.copy.Member().Lineage.Head().Epoch == rd.epoch {
		return rd
	}
	c, err := r.Copy(object)
	if err != nil {
		return nil
	}
	epoch := c.Member().Lineage.Head().Epoch
	r.mu.Lock()
	defer r.mu.Unlock()
	older := r.readers[object]
	switch {
	case epoch == 0 || r.ctx.Err() != nil:
		c.Release()
		return nil
	case older != nil && older.epoch == epoch && older.owner == owner:
		c.Release()
		return older
	}
	rd := &reader{role: r, object: object, epoch: epoch, owner: owner, copy: c}
	rd.db = r.Engine.Open(object, rd)
	rd.lastCall.Store(time.Now().UnixNano())
	rd.older.Store(older)
	r.readers[object] = rd
	return rd
}

// copyGrew wakes the reads that wait for a copy to reach the watermark.
func (r *Role) copyGrew(object string) {
	if rd := r.newestReader(object); rd != nil {
		rd.wake()
	}
}

// CloseIdleReaders frees what serves reads of copies that nobody has read lately.
func (r *Role) CloseIdleReaders() {
	r.closeReaders(func(rd *reader) bool {
		return !rd.db.Busy() && time.Since(time.Unix(0, rd.lastCall.Load())) > readerIdleTime
	})
}

// Busy reports whether a read, or a read transaction, is under way.
func (r *Role) Busy() bool {
	r.mu.RLock()
	defer r.mu.RUnlock()
	for _, rd := range r.readers {
		for ; rd != nil; rd = rd.older.Load() {
			if rd.db.Busy() {
				return true
			}
		}
	}
	return false
}

func (r *Role) closeReaders(finished func(*reader) bool) {
	var closing []*reader
	r.mu.Lock()
	for object, newest := range r.readers {
		if newest = newest.without(finished, &closing); newest == nil {
			delete(r.readers, object)
		} else {
			r.readers[object] = newest
		}
	}
	r.mu.Unlock()
	for _, rd := range closing {
		rd.db.Close()
		rd.copy.Release()
	}
}

// without moves the finished readers from the chain that starts at rd to removed.
func (rd *reader) without(finished func(*reader) bool, removed *[]*reader) *reader {
	if rd == nil {
		return nil
	}
	rest := rd.older.Load().without(finished, removed)
	if finished(rd) {
		*removed = append(*removed, rd)
		return rest
	}
	rd.older.Store(rest)
	return rd
}
