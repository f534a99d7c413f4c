package object

import (
	"context"
	"errors"

	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/storage/wal"
)

const readManifest = "read a manifest"

// shipper is a residency's work on the bucket. Each method waits, in a task.
type shipper struct {
	r      *Residency
	writer Writer

	// digest is that of the last base folded, for replicas to check theirs against.
	digest wal.Hash
	// err is why the last request to the bucket failed, if it did.
	err error
	// alarm is the key of the object's last, if it has had one.
	alarm string
}

// ship writes the WAL that the bucket lacks, and then the manifest (F5).
func (s *shipper) ship(m protocol.Manifest) {
	r, o := s.r, s.r.o
	if m.Sealed {
		r.closeAccount()
	}
	if o.Clock.Wait(r.ctx, o.shipments) != nil {
		return
	}
	defer o.shipments.Free()
	snapshot, ours := s.snapshot()
	if !ours {
		return
	}
	defer snapshot.Release()
	if m.Sealed && o.Timers != nil {
		if err := s.setAlarm(snapshot); err != nil {
			s.answered(protocol.BucketFailed{}, err)
			return
		}
	}
	o.handle(func() {
		s.writer.Count(r.used())
		s.writer.Note(r.migration)
	})
	before := s.writer.Current().Lineage.Length
	event, err := swapOutcome(s.writer.Swap(r.ctx, m, snapshot, nil))
	if segments := s.writer.Current().Image.Segments; err == nil && len(segments) > 0 {
		last := segments[len(segments)-1]
		event = protocol.Swapped{Merged: last.Inline != nil && last.From < before}
	}
	if errors.Is(err, bucket.ErrConflict) {
		err = nil
	}
	s.answered(event, err)
}

// snapshot returns the copy as it is now, if that is still this epoch's.
func (s *shipper) snapshot() (snapshot wal.Snapshot, ours bool) {
	snapshot = s.r.o.copy.Snapshot()
	if s.r.o.handle(func() { ours = s.r.checkCopy() }); !ours && snapshot != nil {
		snapshot.Release()
	}
	return snapshot, ours
}

// reread finds out what became of a swap that failed (B3).
func (s *shipper) reread() {
	m, err := s.writer.Read(s.r.ctx)
	if err != nil {
		s.answered(protocol.BucketFailed{}, err)
		return
	}
	// A read that works says nothing of the write that failed, so s.err stays.
	s.r.tell(protocol.ManifestRead{Manifest: m.Manifest})
}

func (s *shipper) answered(event protocol.Event, err error) {
	r := s.r
	if r.ctx.Err() == nil {
		r.o.Failures.Note("ship to the bucket", r.o.name, err)
	}
	r.o.handle(func() {
		s.err = err
		r.progress.announce()
		r.step(event)
		r.checkCopy()
	})
}

// checkFence lets the manifest confirm reads while no quorum can (R3).
func (s *shipper) checkFence(round protocol.Round) {
	o, checked := s.r.o, protocol.BucketFenceChecked{Round: round}
	m, err := o.Archive.Manifest(s.r.ctx, o.name)
	if o.Failures.Note(readManifest, o.name, err); err == nil {
		checked.Fence = m.Fence
	}
	s.r.tell(checked)
}

// buildBase folds the owner's copy up to at, and uploads the chunks that the bucket lacks (G2).
func (s *shipper) buildBase(at protocol.Position) {
	r, o := s.r, s.r.o
	if o.Clock.Wait(r.ctx, o.ownerFolds) != nil {
		return
	}
	defer o.ownerFolds.Free()
	err := s.foldAndUpload(bucket.For(r.ctx, bucket.Rotating), at)
	o.handle(func() {
		if !r.checkCopy() {
			return
		}
		if o.Failures.Note("build a rotation's base", o.name, err); err != nil {
			r.step(protocol.BaseFailed{})
		} else {
			r.step(protocol.BaseUploaded{At: at})
		}
	})
}

func (s *shipper) foldAndUpload(ctx context.Context, at protocol.Position) error {
	r, o := s.r, s.r.o
	if err := o.copy.Fold(ctx, at, nil); err != nil {
		return err
	}
	snapshot, ours := s.snapshot()
	if !ours {
		return errNoCopy
	}
	defer snapshot.Release()
	if snapshot.Lineage().Base() != at {
		return errors.New("the copy was not folded")
	}
	digest := snapshot.Base().Digest()
	o.handle(func() {
		s.digest = digest
		r.step(protocol.Folded{At: at, BaseBytes: o.copy.Size()})
	})
	return s.writer.UploadBase(ctx, snapshot)
}
