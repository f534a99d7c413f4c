package object

import (
	"bytes"
	"context"
	"time"

	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/storage/wal"
)

// packSource is a Residency as the node's packs use it: a pack.Source.
type packSource struct {
	r *Residency
	// lastCommit is the time of the last commit that Unpacked has returned.
	lastCommit time.Time
}

func (s *packSource) Unpacked(ctx context.Context) (entry protocol.PackEntry, data []byte, err error) {
	r, o := s.r, s.r.o
	defer o.contain(&err)
	var snapshot wal.Snapshot
	o.handle(func() {
		var some bool
		if entry, some = r.machine.Unpacked(); some && !r.ended {
			if snapshot = o.copy.Snapshot(); !r.checkCopy() && snapshot != nil {
				snapshot.Release()
				snapshot = nil
			}
		}
	})
	if snapshot == nil {
		return entry, nil, nil
	}
	defer snapshot.Release()
	unpacked := bytes.NewBuffer(make([]byte, 0, entry.Lineage.Length-entry.From))
	err = snapshot.WriteWAL(ctx, unpacked, entry.From, entry.Lineage.Length)
	o.Failures.Note("read WAL for a pack", o.name, err)
	// Only operators are shown the time, so WAL that yields none is no failure here.
	times, _ := wal.Check(unpacked.Bytes(), entry.From)
	s.lastCommit = times.Last
	return entry, unpacked.Bytes(), err
}

func (s *packSource) Packed(entry protocol.PackEntry) {
	s.r.o.handle(func() {
		s.r.packedCommit = s.lastCommit
		s.r.step(protocol.Packed{Entry: entry})
	})
}

// followLevel lets a residency that began before the cluster's level rose use packs too.
func (r *Residency) followLevel() {
	if !r.mayPack && r.o.packed() {
		r.mayPack = true
		r.step(protocol.LevelRose{})
	}
}
