package journal

import (
	"fmt"

	"github.com/coveydb/covey/internal/storage/disk"
)

// Wipe takes every record that was appended before the call out of both files,
// those of earlier laps too. It is two checkpoints, each of which leaves a file
// with no live record, and so appends go on meanwhile. Run it as a Checkpoint.
func (j *Journal) Wipe(save func() error) error {
	for range 2 {
		if err := j.Checkpoint(save); err != nil {
			return err
		}
		if err := j.renewSpare(); err != nil {
			return err
		}
	}
	return nil
}

// renewSpare puts an empty file in the place of the one that the next lap will use. A crash
// may leave either, since the head has passed it. But no lap may begin there before the new
// name is durable, or a power cut would bring the old file back in the place of its records.
func (j *Journal) renewSpare() error {
	spare := j.leaveSpare()
	j.spareInDoubt = true
	if err := j.dir.replaceFile(spare); err != nil {
		return fmt.Errorf("wipe the journal: %w", err)
	}
	if err := j.dir.fs.SyncDir(j.dir.path); err != nil {
		return fmt.Errorf("wipe the journal: %w", err)
	}
	j.spareInDoubt = false
	return nil
}

// leaveSpare waits until the writer has written what is queued, and closed the last lap's
// file: an open one would keep its bytes on the disk. It returns the tag of the next lap.
func (j *Journal) leaveSpare() (tag uint64) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.leaving, j.leaveAfter = true, j.queued
	j.work.Signal()
	for j.leaving && !j.closed {
		j.room.Wait()
	}
	return j.active.tag + 1
}

// leave is the writer's part of leaveSpare. It reports whether it closed a file.
func (j *Journal) leave() (closed bool) {
	if old := j.lap; old != nil && old.tag != j.active.tag {
		j.lap, closed = nil, true
		j.mu.Unlock()
		old.file.Close()
		j.mu.Lock()
	}
	j.leaving = false
	j.room.Broadcast()
	return closed
}

func (d directory) replaceFile(tag uint64) error {
	return disk.Replace(d.fs, d.lapPath(tag), zeros[:firstStepBytes])
}
