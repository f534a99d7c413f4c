package journal

import "errors"

// Due signals that the journal is filling up or has failed, and needs a Checkpoint.
func (j *Journal) Due() <-chan struct{} { return j.due }

func (j *Journal) requestCheckpoint() {
	select {
	case j.due <- struct{}{}:
	default:
	}
}

// Checkpoint frees every record appended before the call. save must make
// durable, elsewhere, all that the records appended before its own call say.
// Appends go on meanwhile. After an error the journal admits nothing until a
// checkpoint succeeds. Run one at a time.
func (j *Journal) Checkpoint(save func() error) error {
	if j.spareInDoubt {
		if err := j.renewSpare(); err != nil {
			j.finish(cut{}, err)
			return err
		}
	}
	for {
		c := j.cut()
		err := save()
		if err == nil {
			err = j.retire(c)
		}
		j.finish(c, err)
		if err != nil || !c.resumed {
			return err
		}
	}
}

// cut is the point before which a checkpoint covers every record.
type cut struct {
	start   start // of the records after it
	records uint64
	// broken is the journal's failure, which this checkpoint mends.
	broken error
	// resumed is set if start is that of an earlier checkpoint, which failed.
	resumed bool
}

func (j *Journal) cut() cut {
	j.mu.Lock()
	defer j.mu.Unlock()
	select {
	case <-j.due:
	default:
	}
	switch {
	case j.broken != nil:
		j.queue, j.usedBytes = j.queue[:headerSize], 0
		// Skipping a number makes the sequence rise with every Open.
		return cut{start: freshStart(j.next + 1), records: j.appended, broken: j.broken}
	case j.active != j.oldest:
		// Both files hold a live lap, so there is none to turn to.
		return cut{start: j.active, resumed: true}
	}
	j.active, j.usedBytes = start{j.active.tag + 1, j.next}, len(j.queue)
	j.room.Broadcast()
	return cut{start: j.active}
}

func (j *Journal) retire(c cut) error {
	// The head goes first: under the old one, empty files would read as lost records.
	if err := j.dir.writeHead(c.start); err != nil {
		return err
	}
	if c.broken == nil || errors.Is(c.broken, errReplayed) {
		return nil
	}
	return j.dir.replaceFiles()
}

func (j *Journal) finish(c cut, err error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	defer j.room.Broadcast()
	if j.refusal = err; err != nil {
		j.requestCheckpoint()
		return
	}
	j.oldest = c.start
	if c.broken != nil {
		j.active, j.next, j.sequence = c.start, c.start.sequence, c.start.sequence-1
		j.durable, j.broken = c.records, nil
		j.work.Signal()
	}
}
