package owner

import (
	"errors"

	"github.com/coveydb/covey/internal/bucket"
	"github.com/coveydb/covey/internal/protocol"
)

// The work in this file is slow, and runs beside the residency on goroutines of its own.

func (r *Resident) acquire(slots chan struct{}) (release func(), ok bool) {
	select {
	case slots <- struct{}{}:
		return func() { <-slots }, true
	case <-r.ctx.Done():
		return nil, false
	}
}

func (r *Resident) ship(m protocol.Manifest) {
	release, ok := r.acquire(r.role.shipments)
	if !ok {
		return
	}
	defer release()
	snapshot := r.copy.Snapshot()
	if snapshot != nil {
		defer snapshot.Release()
	}
	if r.stillOurs() {
		err := r.writer.Swap(r.ctx, m, source(snapshot), nil)
		r.bucketAnswered(swapEvent(err), err)
	}
}

func (r *Resident) stillOurs() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.copyIsOurs()
}

func (r *Resident) rereadManifest() {
	event, err := readManifest(r.ctx, r.writer)
	if err == nil {
		// A read that works says nothing of the write that failed.
		r.Step(event)
		return
	}
	r.bucketAnswered(event, err)
}

func (r *Resident) bucketAnswered(event protocol.Event, err error) {
	if errors.Is(err, bucket.ErrConflict) {
		err = nil
	}
	r.mu.Lock()
	if err != nil && r.bucketErr == nil && !r.ended {
		r.log().Warn("the bucket is failing; shipping will be retried", "error", err)
	}
	r.bucketErr = err
	r.announceProgress()
	r.stepAndUnlock(event)
}

func (r *Resident) checkBucketFence(round protocol.Round) {
	checked := protocol.BucketFenceChecked{Round: round}
	if m, err := r.role.Archive.Manifest(r.ctx, r.name); err == nil {
		checked.Fence = m.Fence
	}
	r.Step(checked)
}

func (r *Resident) rotate() {
	r.appending.Lock()
	defer r.appending.Unlock()
	r.mu.Lock()
	start, serving := r.machine.Head().Next(r.epoch), !r.ended && r.machine.Serving()
	r.mu.Unlock()
	var event protocol.Event = protocol.RotateFailed{}
	if serving {
		reply, err := r.copy.Append(protocol.Append{Start: start, Offset: start.At.Length}, nil)
		if err == nil && reply.Kind == protocol.Acknowledged && reply.Position == start.At {
			r.role.Metrics.Rotations.Inc()
			event = protocol.Rotated{Start: start}
		}
	}
	if r.stillOurs() {
		r.Step(event)
	}
}

func (r *Resident) buildBase(at protocol.Position) {
	release, ok := r.acquire(r.role.builds)
	if !ok {
		return
	}
	defer release()
	var event protocol.Event = protocol.BaseUploaded{At: at}
	if err := r.foldAndUpload(at); err != nil && r.stillOurs() {
		r.log().Warn("a rotation's base could not be built; it will be retried", "error", err)
		event = protocol.BaseFailed{}
	}
	r.Step(event)
}

func (r *Resident) foldAndUpload(at protocol.Position) error {
	if err := r.copy.Fold(r.ctx, at, nil); err != nil {
		return err
	}
	snapshot := r.copy.Snapshot()
	if snapshot == nil {
		return errors.New("the copy is damaged")
	}
	defer snapshot.Release()
	if snapshot.Lineage().Base() != at {
		return errors.New("the copy was not folded")
	}
	base := snapshot.Base()
	digest := base.Digest()
	r.mu.Lock()
	r.digest = digest
	r.stepAndUnlock(protocol.Folded{At: at, BaseBytes: base.Bytes()})
	return r.writer.UploadBase(r.ctx, snapshot)
}
