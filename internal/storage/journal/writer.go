package journal

import (
	"fmt"
	"slices"
)

// maxSpareBytes keeps one burst from holding on to its buffer.
const maxSpareBytes = 2 << 20

// run is the writer. It has no timer: a batch is whatever was queued during the one before.
func (j *Journal) run() {
	defer close(j.stopped)
	spare := make([]byte, headerSize)
	var ready []waiter
	marked := true

	j.mu.Lock()
	defer j.mu.Unlock()
	for {
		switch {
		case len(j.waiters) > 0 && j.waiters[0].records <= j.durable:
			ready = j.notify(ready)
		case j.leaving && (j.durable >= j.leaveAfter || j.broken != nil):
			marked = j.leave() || marked
		case j.broken == nil && len(j.queue) > headerSize:
			spare = j.writeBatch(spare)
			marked = j.broken != nil
		case !marked:
			j.writeMark()
			marked = true
		case j.closed:
			return
		default:
			j.work.Wait()
		}
	}
}

// notify runs the waiters whose records are durable. It returns ready for reuse.
func (j *Journal) notify(ready []waiter) []waiter {
	n := 0
	for n < len(j.waiters) && j.waiters[n].records <= j.durable {
		n++
	}
	ready = append(ready[:0], j.waiters[:n]...)
	j.waiters = slices.Delete(j.waiters, 0, n)
	j.notifying = true
	j.mu.Unlock()
	for _, w := range ready {
		w.notify()
	}
	clear(ready)
	j.mu.Lock()
	j.notifying = false
	return ready
}

// writeBatch makes the queue durable. It takes a buffer for the next queue, and returns another.
func (j *Journal) writeBatch(spare []byte) []byte {
	batch, records, tag, sequence := j.queue, j.queued, j.active.tag, j.next
	j.queue = spare[:headerSize]
	j.next++
	j.room.Broadcast()
	if j.usedBytes >= j.lapBytes/2 {
		j.requestCheckpoint()
	}

	j.mu.Unlock()
	err := j.write(batch, tag, sequence)
	j.mu.Lock()

	if err != nil {
		j.fail(err)
	} else {
		j.durable, j.sequence = records, sequence
		j.stats.Batches++
		j.stats.Bytes += uint64(len(batch))
		if j.sync {
			j.stats.Fsyncs++
		}
	}
	if cap(batch) > maxSpareBytes {
		return make([]byte, headerSize)
	}
	return batch
}

func (j *Journal) write(batch []byte, tag, sequence uint64) error {
	if j.lap == nil || j.lap.tag != tag {
		next, err := j.dir.openLap(tag)
		if err != nil {
			return err
		}
		if j.lap != nil {
			j.lap.file.Close()
		}
		j.lap = next
	}
	if err := j.lap.write(batch, sequence); err != nil || !j.sync {
		return err
	}
	return j.lap.file.Sync()
}

// writeMark lets a replay tell damage to the last batch from a torn write. It
// is not synced: without it that batch only goes unprotected.
func (j *Journal) writeMark() {
	sequence := j.next
	j.mu.Unlock()
	err := j.lap.mark(sequence)
	j.mu.Lock()
	if err != nil {
		j.fail(err)
	}
}

// fail stops all writing. A second fsync could succeed although the first one's data is gone (M4).
func (j *Journal) fail(err error) {
	j.broken = fmt.Errorf("write the journal: %w", err)
	j.room.Broadcast()
	j.requestCheckpoint()
}
