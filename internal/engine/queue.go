package engine

import (
	"cmp"
	"maps"
	"slices"
)

// turn ends a call's wait in the writers' queue.
type turn uint8

const (
	// turnGranted hands the call the writer.
	turnGranted turn = iota
	// turnServed says that the writer's holder has run the call in its group.
	turnServed
	// turnDismissed says that the call did not run.
	turnDismissed
)

// queued is a call's place in the writers' queue. The DB's lock guards it.
type queued struct {
	wake chan turn
	// started is set for a call that can no longer be run anew, so neither a
	// drain nor the queue's bound turns it away.
	started bool
	// groupable is set while the call may share a transaction.
	groupable bool
}

// awaitWriter waits, in order of arrival, for the writer.
func (db *DB) awaitWriter(r *run) (turn, error) {
	if granted, err := db.enqueue(r); granted || err != nil {
		return turnGranted, err
	}
	var t turn
	select {
	case t = <-r.wake:
	case <-r.ctx.Done():
		if db.unqueue(r) {
			return turnDismissed, r.ctx.Err()
		}
		t = <-r.wake
	}
	if t == turnDismissed {
		return t, cmp.Or[error](r.ctx.Err(), NotOwner{})
	}
	return t, nil
}

func (db *DB) enqueue(r *run) (granted bool, err error) {
	db.mu.Lock()
	defer db.mu.Unlock()
	r.started = !r.portable()
	switch {
	case db.closed, db.draining && !r.started:
		return false, NotOwner{}
	case !db.writerBusy:
		db.writerBusy = true
		return true, nil
	case len(db.writers) >= db.engine.limits.QueuedCalls && !r.started:
		return false, db.engine.queueFull()
	}
	if r.wake == nil {
		r.wake = make(chan turn, 1)
	}
	db.writers = append(db.writers, r)
	return false, nil
}

func (db *DB) unqueue(r *run) bool {
	db.mu.Lock()
	defer db.mu.Unlock()
	i := slices.Index(db.writers, r)
	if i >= 0 {
		db.writers = slices.Delete(db.writers, i, i+1)
	}
	return i >= 0
}

func (db *DB) popLocked() *run {
	next := db.writers[0]
	db.writers[0] = nil
	if db.writers = db.writers[1:]; len(db.writers) == 0 {
		db.writers = nil
	}
	return next
}

// passWriter hands the writer to the next in the queue.
func (db *DB) passWriter() {
	db.mu.Lock()
	defer db.mu.Unlock()
	if db.writerBusy = len(db.writers) > 0; db.writerBusy {
		db.popLocked().wake <- turnGranted
	}
}

// claim takes the next in the queue into a group, if it can share leader's connection.
func (db *DB) claim(leader *run) (next *run, empty bool) {
	db.mu.Lock()
	defer db.mu.Unlock()
	if len(db.writers) == 0 {
		return nil, true
	}
	if first := db.writers[0]; !first.groupable || !maps.Equal(first.request.GetStream().GetPragmas(), leader.request.GetStream().GetPragmas()) {
		return nil, false
	}
	return db.popLocked(), false
}

// requeue puts claimed calls back at the front.
func (db *DB) requeue(claimed []*run) {
	db.mu.Lock()
	defer db.mu.Unlock()
	for _, r := range slices.Backward(claimed) {
		if db.draining || r.ctx.Err() != nil {
			r.wake <- turnDismissed
		} else {
			db.writers = slices.Insert(db.writers, 0, r)
		}
	}
}

func (db *DB) dismissWritersLocked() {
	db.writers = slices.DeleteFunc(db.writers, func(r *run) bool {
		if r.started && !db.closed {
			return false
		}
		r.wake <- turnDismissed
		return true
	})
}

// enterReading takes one of the object's slots for statements that run beside the writer.
func (r *run) enterReading() error {
	db := r.db
	if r.reading {
		return nil
	}
	select {
	case db.readSlots <- struct{}{}:
	default:
		defer db.waitingReaders.Add(-1)
		if db.waitingReaders.Add(1) > int64(db.engine.limits.QueuedCalls) && r.portable() {
			return db.engine.queueFull()
		}
		select {
		case db.readSlots <- struct{}{}:
		case <-r.ctx.Done():
			return r.ctx.Err()
		}
	}
	r.reading = true
	return nil
}

func (r *run) leaveReading() {
	if r.reading {
		<-r.db.readSlots
		r.reading = false
	}
}
