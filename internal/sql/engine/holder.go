package engine

import (
	"context"
	"errors"
	"runtime/debug"
	"time"

	"github.com/ncruces/go-sqlite3"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/storage/wal"
	"github.com/coveydb/covey/internal/tenant/spill"
)

const maxPlayedBackBytes = 4 << 20

// holding is what a stream has taken from its object. Between requests, its session has it.
type holding struct {
	conn *conn
	view wal.View
	// slot and writer are where a read slot and the writer go back to, while they are held.
	slot   *readSlots
	writer *writerQueue
	// temp is set if conn had TEMP objects when the last transaction ended.
	temp bool
	// writing is set once view is the head, which takes the writer.
	writing      bool
	writingSince time.Time
}

// pinned reports whether the open transaction has read its view.
func (h *holding) pinned() bool { return h.conn != nil && h.conn.file.locked }

func (h *holding) inTransaction() bool { return h.conn != nil && h.conn.inTransaction() }

func (h *holding) dropView() {
	if h.view == nil {
		return
	}
	if h.conn != nil {
		h.conn.file.detach()
	}
	h.view.Release()
	h.view = nil
}

// undo ends the connection's transaction, which may leave the connection broken. To give that up is far quicker
// than to have SQLite put back a large transaction's pages, which nothing could interrupt, and nobody wants.
func (h *holding) undo() {
	if c := h.conn; c != nil && !c.broken && !c.touchedTemp && c.file.written.size > maxPlayedBackBytes {
		c.broken = true
		c.file.discard()
	}
	h.playBack()
}

// playBack has SQLite roll back, or marks the connection broken.
func (h *holding) playBack() {
	c := h.conn
	if c == nil || c.broken {
		return
	}
	// When SQLite rolls back a write to an R*Tree by itself, it keeps its
	// snapshot until another transaction ends. It could never move to a new view.
	if c.file.locked && !c.inTransaction() && c.exec("BEGIN") != nil {
		c.broken = true
		return
	}
	if c.inTransaction() && (h.view == nil || c.exec("ROLLBACK") != nil) || c.file.fault != nil {
		c.broken = true
	}
	c.file.discard()
}

func (h *holding) passWriter() {
	if queue := h.writer; queue != nil {
		h.writer, h.writing = nil, false
		queue.pass()
	}
}

func (h *holding) leaveSlot() {
	if h.slot != nil {
		<-h.slot.taken
		h.slot = nil
	}
}

// release rolls back, and gives up everything.
func (h *holding) release() {
	if h.undo(); h.conn != nil {
		h.conn.db.engine.pool.put(h.conn)
		h.conn = nil
	}
	h.dropView()
	h.passWriter()
	h.leaveSlot()
	*h = holding{}
}

// handOver moves out what a session keeps until the next request.
func (h *holding) handOver() (kept holding) {
	if h.leaveSlot(); !h.writing && !h.pinned() {
		h.dropView() // the next request must see what is acknowledged by then
	}
	kept, *h = *h, holding{}
	return kept
}

// holder fills a holding for a call or a group, each part when a statement first
// needs it, and commits on it. It tells the outcome what it has seen.
type holder struct {
	holding
	db      *DB
	ctx     context.Context
	outcome *outcome
	waiter  *waiter
	sharing sharing
	// user is the id by which the call can be ended.
	user uint64
	// readSet is nil unless the caller wants it.
	readSet readSet
}

func (h *holder) inGroup() bool { return h.sharing != sharesNothing }

// rest gives up what the call need not keep while it waits.
func (h *holder) rest() {
	h.leaveSlot()
	c := h.conn
	if c == nil || !c.broken && (h.temp || c.inTransaction()) {
		return
	}
	if c.broken && c.touchedTemp {
		h.outcome.lostTemp, h.temp = true, false
	}
	h.conn = nil
	h.db.engine.pool.put(c)
}

// takeReleased takes a released view.
func (h *holder) takeReleased() error {
	o := h.outcome
	h.rest()
	// Only once the request's own writes are released does a released view have them.
	if o.unobserved != nil || o.ticketIsHead {
		if err := o.settle(h.ctx); err != nil {
			return err
		}
	}
	view, ticket, err := h.db.host.Released(h.ctx)
	if err == nil {
		h.view, o.ticket = view, ticket
	}
	return err
}

// takeWriter waits for the writer, and moves to the head.
func (h *holder) takeWriter() *call.Failure {
	if h.db.owner == nil {
		return h.outcome.abort(NeedsWriter{})
	}
	pinned := h.pinned()
	if h.rest(); !pinned {
		h.dropView()
	}
	if h.writer == nil {
		if _, err := h.db.writers.await(h.ctx, h.waiter, h.outcome.started()); err != nil {
			return h.outcome.abort(err)
		}
		h.writer = &h.db.writers
	}
	head, err := h.db.owner.Head(h.ctx)
	if err != nil {
		return h.outcome.abort(err)
	}
	h.outcome.unobserved = h.db.owner
	if pinned && head.Length() != h.view.Length() {
		head.Release()
		h.passWriter()
		return sqliteFailure(sqlite3.BUSY_SNAPSHOT, "database is locked: another transaction has committed since this one first read; roll back and try again, or use BEGIN IMMEDIATE, or set begin=immediate on the object")
	}
	if pinned {
		head.Release()
	} else {
		h.view = head
	}
	h.writing, h.writingSince = true, time.Now()
	return nil
}

func (h *holder) takeSlot() (err error) {
	if h.slot == nil {
		h.slot, err = h.db.readers.take(h.ctx, h.outcome.started())
	}
	return err
}

// connect readies a connection on the view that is held, or else on a released one.
func (h *holder) connect(settings map[string]string, inTransaction bool) *call.Failure {
	var err error
	if h.view == nil {
		err = h.takeReleased()
	}
	if h.writing {
		h.outcome.unobserved = h.db.owner
	} else if err == nil {
		err = h.takeSlot()
	}
	if err == nil && h.conn == nil {
		if h.conn = h.db.engine.pool.take(h.db, h.view.Length()); h.conn == nil {
			h.conn, err = openConn(h.ctx, h.db)
		}
	}
	if err != nil {
		return h.outcome.abort(err)
	}
	h.conn.lend(h.user)
	if why := h.conn.evicted.Load(); why != nil {
		h.conn.broken = true
		return h.outcome.abort(why)
	}
	h.conn.file.noteReadsIn(h.readSet)
	if err := h.conn.ready(h.view, h.writing, settings, inTransaction); err != nil {
		h.conn.broken = true
		if h.outcome.committed { // a refusal would pass for that of the whole call
			return h.outcome.abort(h.explain(err))
		}
		return h.outcome.refuse(h.explain(err))
	}
	return nil
}

// commit ends SQLite's transaction, and publishes it.
func (h *holder) commit() *call.Failure {
	if err := h.conn.exec("COMMIT"); err != nil {
		f := h.explain(err)
		h.conn.broken = true // its cache may hold a counter that was never stored
		return f
	}
	return h.publish()
}

// publish hands what SQLite has committed to the host, and moves to the new head.
func (h *holder) publish() *call.Failure {
	c, o := h.conn, h.outcome
	if c.file.fault != nil {
		return o.refuse(c.explainFault())
	}
	if !c.file.changed() {
		c.file.discard()
		return nil
	}
	if err := c.file.writeTail(h.ctx); err != nil {
		c.broken = true // its cache has the transaction
		return o.abort(h.explain(err))
	}
	if err := c.closeNote(); err != nil {
		c.broken = true
		return o.abort(h.explain(err))
	}
	// Should Commit panic, nobody knows what it did.
	committedBefore := o.committed
	o.committed = true
	head, ticket, err := h.db.owner.Commit(&c.file)
	o.committed = committedBefore || err == nil && head.Length() != h.view.Length()
	if err != nil {
		c.broken = true
		return o.abort(err)
	}
	h.db.engine.commits.Add(1)
	spill.NoteCommit()
	o.cover(ticket)
	c.broken = c.file.advance(head) != nil
	h.view.Release()
	h.view = head
	return nil
}

// rollback undoes the call's writes. It reports false if that cannot spare the rest of its group.
func (h *holder) rollback() bool {
	if h.sharing.follows() {
		return h.sharing == sharesWithSavepoint && h.conn.exec("ROLLBACK TO member") == nil
	}
	if !h.inGroup() {
		h.undo()
		return true
	}
	h.playBack()
	return !h.conn.broken && h.conn.exec("BEGIN") == nil
}

// endTransaction gives up what was held for a transaction, unless that is a group's.
func (h *holder) endTransaction(keepWriter bool) {
	if h.inGroup() {
		return
	}
	if h.conn != nil && h.view != nil {
		h.temp = h.conn.hasTemp()
	}
	// The connection goes back first, so that the next writer finds its cache.
	h.rest()
	if !h.writing || !keepWriter {
		h.dropView()
		h.passWriter()
	}
}

// explain is conn.explain, unless the residency has ended under the view, or a page cannot be had for now.
func (h *holder) explain(err error) *call.Failure {
	if fault := h.conn.file.fault; IsRerouted(fault) || call.HasCode(fault, call.CodeUnavailable) || fault != nil && errors.Is(fault, h.ctx.Err()) {
		h.conn.broken = true
		return h.outcome.abort(fault)
	}
	return h.conn.explain(err)
}

// panicked aborts the call, whatever it had come to, and distrusts its connection.
func (h *holder) panicked(cause any) {
	h.outcome.fatal, h.outcome.answerable = h.db.panicked(cause, debug.Stack()), false
	if h.conn != nil {
		h.conn.broken = true
	}
}
