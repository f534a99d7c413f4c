package object

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/storage/store"
	"github.com/coveydb/covey/internal/storage/wal"
)

// Object is one object on one node.
type Object struct {
	*shared
	name string
	// holds counts whatever keeps it in the table: callers, tasks, claims and readers.
	holds atomic.Int32
	// calm counts the looks of the upkeep since a call was running, or another handler.
	calm atomic.Int32
	// lastHeld and lastCall are on the clock, or zero for never.
	lastHeld, lastCall atomic.Int64
	// lastStaged is when a copy that is being staged last got a chunk or WAL.
	lastStaged atomic.Int64
	// chunks is the base in the bucket that missing chunks last came from.
	chunks atomic.Pointer[wal.Source]

	// mu is taken by handle alone, and guards the rest, with all that it points to.
	mu sync.Mutex
	// unsynced is what the running handler has left for afterSync.
	unsynced []func()
	// copy never changes once it is set, so whoever has seen it set needs no lock.
	copy    Copy
	opening *opening

	replica replica
	// readers has the newest last. Older ones serve read transactions that began under an earlier owner.
	readers []*reader
	// reads counts the calls on readers that are running, and began since an owner last collected. It may be nil.
	reads *atomic.Int32
	// claims has the current claim first. Those behind it wait to hold the object sealed.
	claims    []*claim
	reluctant reluctance
	residency *Residency
}

// Release ends one Hold.
func (o *Object) Release() { o.holds.Add(-1) }

func (o *Object) unheldSince(since time.Duration) bool {
	return o.holds.Load() == 0 && (o.lastHeld.Load() == 0 || time.Duration(o.lastHeld.Load()) <= since)
}

// busy reports whether a call or a session is under way. It needs a handler.
func (o *Object) busy() bool {
	return o.residency != nil && o.residency.sql.Busy() || o.reading()
}

// reading is busy for the readers alone.
func (o *Object) reading() bool {
	return slices.ContainsFunc(o.readers, func(rd *reader) bool { return rd.sql.Busy() })
}

func (o *Object) called() { o.lastCall.Store(int64(o.Clock.Now())) }

// handle runs a handler, which must not wait or call handle.
func (o *Object) handle(handler func()) {
	o.handleCalmly(handler)
	o.calm.Store(0)
}

// handleCalmly is handle for one that leaves the upkeep nothing to do.
func (o *Object) handleCalmly(handler func()) {
	for _, then := range o.locked(handler) {
		// Outside the lock, because the disk calls back at once if it has synced already.
		o.Disk.AfterSync(then)
	}
}

func (o *Object) locked(handler func()) (unsynced []func()) {
	defer o.contain(nil)
	o.mu.Lock()
	defer o.mu.Unlock()
	handler()
	unsynced, o.unsynced = o.unsynced, nil
	return unsynced
}

// afterSync calls then, outside any handler, once all that the copy has taken
// so far is durable (F3). then must not wait.
func (o *Object) afterSync(then func()) { o.unsynced = append(o.unsynced, then) }

// task starts work that may wait.
func (o *Object) task(work func()) {
	o.holds.Add(1)
	o.tasks.Add(1)
	o.Clock.Go(func() {
		defer o.tasks.Add(-1)
		defer o.Release()
		defer o.contain(nil)
		work()
	})
}

// contain, when deferred, makes a panic end the residency instead of the
// process. Unless err is nil, the caller gets a failure there.
func (o *Object) contain(err *error) {
	cause := recover()
	if cause == nil {
		return
	}
	o.Metrics.Panics.Inc()
	o.Log.Error("an object's code panicked", "object", o.name, "panic", fmt.Sprint(cause), "stack", string(debug.Stack()))
	o.handle(func() { o.abandon("its code panicked") })
	if err != nil {
		*err = call.Fail(call.CodeOutcomeUnknown, "an internal error ended the call on %s; the node's log has the cause", o.name)
	}
}

// abandon ends the residency, if there is one, without a seal.
func (o *Object) abandon(reason string) {
	if o.residency != nil {
		o.residency.end(reason)
	}
}

// opening is the reading of a copy's state from the disk. Only this object waits for it.
type opening struct {
	done chan struct{}
	err  error
	// parked has the messages that arrived meanwhile, in order.
	parked []message
}

// open starts to read the copy's state, unless that is under way.
func (o *Object) open() *opening {
	if o.opening != nil {
		return o.opening
	}
	op := &opening{done: make(chan struct{}), err: errors.New("the copy could not be opened")}
	o.opening = op
	o.task(func() {
		var copy Copy
		defer o.handle(func() { o.opened(op, copy) })
		if copy, op.err = o.Disk.Copy(o.name); op.err == nil {
			copy.FetchWith(o.fetchChunk)
		}
		o.Failures.Note("open a copy", o.name, op.err)
	})
	return op
}

func (o *Object) opened(op *opening, copy Copy) {
	o.copy, o.opening = copy, nil
	close(op.done)
	if errors.Is(op.err, store.ErrFenceLost) {
		o.replica.repair.schedule(o, o.fetches, o.restoreFence)
	}
	for _, m := range op.parked {
		o.receive(m)
	}
}

func (o *Object) releaseCopy() {
	if o.copy != nil {
		o.copy.Release()
	}
}

// awaitCopy returns nil once o.copy is set.
func (o *Object) awaitCopy(ctx context.Context) error {
	var op *opening
	o.handle(func() {
		if o.copy == nil {
			op = o.open()
		}
	})
	if op == nil {
		return nil
	}
	if !o.Clock.WaitFor(ctx, patience, op.done) {
		return cmp.Or(ctx.Err(), errors.New("the copy's state file has not been read in 10 s"))
	}
	return op.err
}

// restoreFence waits while it sets the highest fence that the node can have
// promised: no claimant mints more than one above the manifest's. Until then the
// node refuses everything about the object.
func (o *Object) restoreFence() {
	if c, err := o.Disk.Copy(o.name); err == nil {
		c.Release()
		return
	}
	m, err := o.Archive.Manifest(o.ctx, o.name)
	if err == nil {
		err = o.Disk.ResetFence(o.name, m.Fence+1)
	}
	o.Log.Error("a copy's state was damaged, so it abstains until it is replaced", "object", o.name, "repair_error", err)
}
