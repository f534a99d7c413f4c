package main

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/coveydb/covey/internal/storage/disk/faulty"
)

// cutPower drops unsynced writes and renames on every node at once: all of them, or some.
func (s *strike) cutPower() error {
	for _, h := range s.hosts {
		h.Signal(syscall.SIGSTOP)
	}
	for _, h := range s.hosts {
		h.kill()
	}
	partly := uint64(s.rand.IntN(2))
	for _, h := range s.hosts {
		if err := faulty.PowerCut(h.Dir, partly*s.rand.Uint64()); err != nil {
			return err
		}
	}
	for _, h := range s.others(nil) {
		if err := s.restart(h); err != nil {
			return err
		}
		sleep(s.ctx, s.between(0, time.Second))
	}
	return nil
}

// tearJournal kills a node with half a batch in its journal. A kill at a random
// moment would almost never find one, but a write to a full disk stops halfway.
func (s *strike) tearJournal() error {
	h := s.victim
	if err := faulty.SetFull(h.Dir, true); err != nil {
		return err
	}
	torn := s.within(3*time.Second, h.diskIsDown)
	h.kill()
	err := faulty.SetFull(h.Dir, false)
	if err == nil && s.rand.IntN(2) == 0 {
		err = faulty.PowerCut(h.Dir, s.rand.Uint64())
	}
	if err := errors.Join(err, s.restart(h)); err != nil || torn {
		return err
	}
	return errMissed
}

func (h *host) diskIsDown(ctx context.Context) bool {
	up, err := h.Metric(ctx, "covey_disk_up")
	return err == nil && up == 0
}

func (s *strike) within(limit time.Duration, holds func(context.Context) bool) bool {
	ctx, cancel := context.WithTimeout(s.ctx, limit)
	defer cancel()
	for ; ctx.Err() == nil; sleep(ctx, 50*time.Millisecond) {
		if holds(ctx) {
			return true
		}
	}
	return false
}

// fillDisk makes an object rotate, and fills the victim's disk as that begins.
func (s *strike) fillDisk() error {
	op := &operation{Via: "driver", Object: s.object, Kind: opBulk}
	if !slices.Contains(allObjects, op.Object) {
		op.Object = hotObjects[0]
	}
	ctx, cancel := context.WithTimeout(s.ctx, 2*time.Second)
	defer cancel()
	s.load.running.Go(func() {
		_ = s.load.record(op, func() error {
			return bulk(func(sql string, args ...int64) (table, error) {
				defer cancel()
				return s.driver.exec(s.ctx, op, sql, args...)
			}, int64(s.profile.rotateKB))
		})
	})
	<-ctx.Done()
	sleep(s.ctx, s.between(0, 10*time.Millisecond))
	if err := faulty.SetFull(s.victim.Dir, true); err != nil {
		return err
	}
	s.hold()
	return faulty.SetFull(s.victim.Dir, false)
}

// hangDisk blocks every operation on the victim's disk. Half the time that goes
// on until the node has noticed, which takes it 10 s, and then for a while longer.
func (s *strike) hangDisk() error {
	if err := faulty.SetHung(s.victim.Dir, true); err != nil {
		return err
	}
	if s.rand.IntN(2) == 0 {
		event := "long hangs of a disk that went unnoticed"
		if s.within(15*time.Second, s.victim.diskIsDown) {
			s.note("%s says that its disk is down", s.victim.Name)
			event = "hung disks that their nodes noticed"
		}
		s.tally(s.report.events, event, 1)
	}
	s.hold()
	return faulty.SetHung(s.victim.Dir, false)
}

// slowDisk makes every operation on the victim's disk take tens to hundreds of milliseconds.
func (s *strike) slowDisk() error {
	most := s.between(200*time.Millisecond, 800*time.Millisecond)
	s.note("an operation on the disk of %s takes up to %s", s.victim.Name, most.Round(time.Millisecond))
	if err := faulty.SetSlow(s.victim.Dir, most); err != nil {
		return err
	}
	sleep(s.ctx, s.between(2*time.Second, 10*time.Second))
	return faulty.SetSlow(s.victim.Dir, 0)
}

// failSync fails one fsync, and then cuts the node's power, so that memory cannot make up for it.
func (s *strike) failSync() error {
	h, part := s.victim, []string{"journal", "journal", "wal", "state"}[s.rand.IntN(4)]
	s.note("the next fsync in %s of %s fails", part, h.Name)
	if err := faulty.FailNextSync(h.Dir, part); err != nil {
		return err
	}
	struck := func(context.Context) bool { return !faulty.SyncFailurePending(h.Dir) }
	if !s.within(2*time.Second, struck) {
		// A stop makes a checkpoint, which syncs the other files.
		if err := h.terminate(s.ctx); err != nil {
			return err
		}
	}
	sleep(s.ctx, s.between(0, 2*time.Second))
	h.kill()
	if err := errors.Join(faulty.PowerCut(h.Dir, 0), s.restart(h)); err != nil || struck(s.ctx) {
		return err
	}
	return errMissed
}

// flipBit damages one file, and restarts the node so that it reads the file again.
// The node runs on a while first: a bad batch at the very end of the journal cannot
// be told from a torn one, and is outside the guarantee.
func (s *strike) flipBit() error {
	store := filepath.Join(s.victim.Dir, "store")
	paths, err := filepath.Glob(filepath.Join(store, []string{"chunks/*", "wal/*", "wal/*", "state/*", "journal/*"}[s.rand.IntN(5)]))
	if err != nil {
		return err
	}
	if len(paths) == 0 {
		paths = []string{filepath.Join(store, "identity")}
	}
	if err := s.flipIn(paths[s.rand.IntN(len(paths))]); errors.Is(err, fs.ErrNotExist) {
		return errMissed
	} else if err != nil {
		return err
	}
	s.tainted = s.victim
	sleep(s.ctx, s.between(time.Second, 2*time.Second))
	s.victim.kill()
	return s.restart(s.victim)
}

func (s *strike) flipIn(path string) error {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	var content bytes.Buffer
	if _, err := content.ReadFrom(file); err != nil {
		return err
	}
	// The zeros that the journal writes ahead hold nothing.
	data := bytes.TrimRight(content.Bytes(), "\x00")
	if len(data) == 0 {
		return errMissed
	}
	offset := s.rand.IntN(len(data))
	s.note("a bit flips at %d of %d in %s", offset, len(data), path)
	_, err = file.WriteAt([]byte{data[offset] ^ 1<<s.rand.IntN(8)}, int64(offset))
	return err
}
