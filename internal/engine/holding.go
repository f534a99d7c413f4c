package engine

import (
	"time"

	"github.com/ncruces/go-sqlite3"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/wal"
)

// holding is what a stream has taken from its object. Each part is taken when
// a statement first needs it.
type holding struct {
	conn *conn
	view wal.View
	txn  transaction
	// temp is set if conn had TEMP objects when the last transaction ended.
	temp bool
	// locked is set while the stream holds the writer, and writing once view is the head too.
	locked, writing bool
	writingSince    time.Time
}

// pinned reports whether the open transaction has read its view.
func (h *holding) pinned() bool { return h.conn != nil && h.conn.file.locked }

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

// undo rolls back the connection's transaction, or marks the connection broken.
func (h *holding) undo() {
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

func (h *holding) passWriter(db *DB) {
	if h.locked {
		h.locked, h.writing = false, false
		db.writers.pass()
	}
}

// release rolls back, and gives up everything.
func (h *holding) release(db *DB) {
	if h.undo(); h.conn != nil {
		db.engine.pool.put(h.conn)
		h.conn = nil
	}
	h.dropView()
	h.passWriter(db)
	*h = holding{}
}

// rest gives up what the call need not keep while it waits.
func (r *run) rest() {
	r.leaveReading()
	c := r.conn
	if c == nil || !c.broken && (r.temp || c.inTransaction()) {
		return
	}
	if c.broken && c.touchedTemp {
		r.lostTemp, r.temp = true, false
	}
	r.conn = nil
	r.db.engine.pool.put(c)
}

// openForRead readies a connection on the transaction's view, or on a released one.
func (r *run) openForRead() *call.Failure {
	if r.view == nil {
		r.rest()
		// Only once the request's own writes are released does a released view have them.
		if r.sawHead || r.ticketIsHead {
			if err := r.settle(r.ctx); err != nil {
				return r.abort(err)
			}
		}
		view, ticket, err := r.db.host.Released(r.ctx)
		if err != nil {
			return r.abort(err)
		}
		r.view, r.ticket = view, ticket
	}
	return r.connect()
}

// takeWriter waits for the writer, and moves to the head.
func (r *run) takeWriter() *call.Failure {
	if r.writing {
		return nil
	}
	if r.db.owner == nil {
		return r.abort(NeedsWriter{})
	}
	pinned := r.pinned()
	if r.rest(); !pinned {
		r.dropView()
	}
	if !r.locked {
		if _, err := r.db.writers.await(r.ctx, &r.waiter, !r.portable()); err != nil {
			return r.abort(err)
		}
		r.locked = true
	}
	head, err := r.db.owner.Head(r.ctx)
	if err != nil {
		return r.abort(err)
	}
	r.sawHead = true
	if pinned && head.Length() != r.view.Length() {
		head.Release()
		r.passWriter(r.db)
		return sqliteFailure(sqlite3.BUSY_SNAPSHOT, "database is locked: another transaction has committed since this one first read; roll back and try again, or use BEGIN IMMEDIATE")
	}
	if pinned {
		head.Release()
	} else {
		r.view = head
	}
	r.writing, r.writingSince = true, time.Now()
	return r.checkKey()
}

// connect readies a connection on the view, within the open transaction.
func (r *run) connect() *call.Failure {
	if r.writing {
		r.sawHead = true
	} else if err := r.enterReading(); err != nil {
		return r.abort(err)
	}
	if r.conn == nil {
		if r.conn = r.db.engine.pool.take(r.db, r.view.Length()); r.conn == nil {
			c, err := openConn(r.db)
			if err != nil {
				return r.abort(err)
			}
			r.conn = c
		}
	}
	if err := r.conn.ready(r.view, r.writing, r.settings, r.txn.open); err != nil {
		r.conn.broken = true
		return r.refuse(r.explain(err))
	}
	return nil
}

func (c *conn) ready(view wal.View, writable bool, settings map[string]string, inTransaction bool) error {
	c.denial = ""
	c.limitDepth(queryDepth)
	if err := c.attach(view, writable); err != nil {
		return err
	}
	if err := c.apply(settings); err != nil || !inTransaction || c.inTransaction() {
		return err
	}
	if err := c.exec("BEGIN"); err != nil {
		return err
	}
	delete(c.settings, deferForeignKeys) // SQLite cleared it when the last transaction ended
	return c.apply(settings)
}

func (r *run) enterReading() (err error) {
	if !r.reading {
		err = r.db.readers.take(r.ctx, !r.portable())
		r.reading = err == nil
	}
	return err
}

func (r *run) leaveReading() {
	if r.reading {
		r.db.readers.give()
		r.reading = false
	}
}
