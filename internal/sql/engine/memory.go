package engine

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/ncruces/go-sqlite3"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/tenant/share"
)

const (
	// Every connection may have this much, so that small statements still run
	// while a neighbour in the same object has taken the rest.
	guaranteedMemoryBytes = 4 * mebibyte
	// openingBytes covers a connection before its growth can be watched: SQLite's first
	// pages, the stack that ordinary statements touch, and what Go holds for it.
	openingBytes   = 512 * kibibyte
	objectPatience = time.Second
)

// footprint is what a connection holds of the node, and of its object's limits.
type footprint struct {
	// place is one of the node's connections.
	place, memory, temp *share.Lease
	memoryBytes         int64
	schema              schemaSize
	// starved says why the last request for memory was refused, which SQLite has no words for.
	starved *call.Failure
	// user is the id of the call or the session that has the connection, or zero.
	user    atomic.Uint64
	evicted atomic.Pointer[call.Failure]
}

// takePlace charges a connection that is about to be opened.
func (c *conn) takePlace(ctx context.Context) error {
	e, name := c.db.engine, c.db.name
	c.place, c.memory, c.temp = e.connections.Lease(name, c), e.memory.Lease(name, c), e.temp.Lease(name, c)
	if err := c.place.Grow(ctx, 1); err != nil {
		return err
	}
	if err := c.memory.Grow(ctx, openingBytes); err != nil {
		return err
	}
	c.count(openingBytes)
	return nil
}

func (c *conn) leavePlace() {
	c.count(-c.memoryBytes)
	c.place.Release()
	c.memory.Release()
	c.temp.Release()
}

// lend gives the connection to a call or a group.
func (c *conn) lend(user uint64) {
	c.user.Store(user)
	c.place.Renew()
	c.memory.Renew()
}

// Evict implements share.Holder: it ends whatever has the connection.
func (c *conn) Evict(why *call.Failure) {
	c.evicted.Store(why)
	go func() {
		if c.db.engine.pool.drop(c) {
			c.close()
		} else if user := c.user.Load(); user != 0 {
			c.db.end(user, why)
		}
	}()
}

func (c *conn) count(bytes int64) {
	c.memoryBytes += bytes
	c.db.memoryBytes.Add(bytes)
	c.db.engine.memoryBytes.Add(bytes)
}

// reserve charges memory to the object and the node, before it is allocated. It may wait.
func (c *conn) reserve(bytes int64) *call.Failure {
	c.starved = c.charge(bytes)
	return c.starved
}

func (c *conn) charge(bytes int64) *call.Failure {
	if !c.fitsObject(bytes) && !c.awaitObject(bytes) {
		return c.db.engine.objectOutOfMemory()
	}
	if f := c.borrow(c.memory, bytes); f != nil {
		return f
	}
	c.count(bytes)
	return nil
}

func (c *conn) fitsObject(bytes int64) bool {
	return c.memoryBytes+bytes <= guaranteedMemoryBytes || c.db.memoryBytes.Load()+bytes <= c.db.engine.limits.ObjectMemoryBytes
}

// awaitObject gives the object's other statements a while to end, and so to make room. A
// client that repeats a refused statement would else have it fill its memory again and again.
func (c *conn) awaitObject(bytes int64) bool {
	db := c.db
	db.engine.pool.closeIdle(db)
	if c.fitsObject(bytes) || c.memoryBytes+bytes > db.engine.limits.ObjectMemoryBytes {
		return c.fitsObject(bytes)
	}
	c.watch.wait(false, func() {
		ctx, cancel := context.WithTimeout(c.watch.Context, objectPatience)
		defer cancel()
		db.await(ctx, func() bool { return c.fitsObject(bytes) || len(db.working) <= 1 })
	})
	db.engine.pool.closeIdle(db)
	return c.fitsObject(bytes)
}

func (c *conn) unreserve(bytes int64) {
	c.count(-bytes)
	c.memory.Shrink(bytes)
}

// borrow grows a lease in the middle of a statement. A refusal is that statement's failure.
func (c *conn) borrow(lease *share.Lease, amount int64) *call.Failure {
	if lease.GrowIfRoom(amount) {
		return nil
	}
	var err error
	c.watch.wait(false, func() { err = lease.Grow(c.watch.Context, amount) })
	if err != nil {
		return c.db.engine.overLimit("%v", err)
	}
	return nil
}

// growMemory is the connection's sqlitevm.Grower.
func (c *conn) growMemory(bytes int64, grow func() bool) bool {
	if c.reserve(bytes) != nil {
		return false
	}
	c.watch.stepOut()
	defer c.watch.stepIn(0)
	grew := grow()
	if grew {
		c.watch.vm.Warm(bytes, func() bool { return c.watch.Err() == nil })
	} else {
		c.unreserve(bytes)
	}
	return grew
}

// schemaSize is the memory that a schema was found to take, and when.
type schemaSize struct {
	bytes, ofBytes int64
	cookie         uint32
}

// worthKeeping reports whether the connection is small, apart from its schema. Reading
// that again for each call would cost far more than keeping it.
func (c *conn) worthKeeping(maxBytes int64) bool {
	if c.memoryBytes <= maxBytes {
		return true
	}
	// Measuring walks the whole schema.
	if cookie := c.file.first.field(cookieOffset); c.schema.ofBytes != c.memoryBytes || c.schema.cookie != cookie {
		err := c.run(func() error {
			used, _, err := c.sql.Status(sqlite3.DBSTATUS_SCHEMA_USED, false)
			c.schema = schemaSize{used, c.memoryBytes, cookie}
			return err
		})
		if err != nil {
			return false
		}
	}
	// The allocator needs more than SQLite counts.
	return c.memoryBytes-2*c.schema.bytes <= maxBytes
}

// answerMeter charges a call's answer to the lease of whoever will send it.
type answerMeter struct {
	ctx     context.Context
	charged int64
}

// cover sees to it that so many bytes in all are charged. c may be nil.
func (m *answerMeter) cover(e *Engine, c *conn, bytes int64) *call.Failure {
	lacking := bytes - share.FreeBytes - m.charged
	if lacking <= 0 {
		return nil
	}
	sender := share.CallOf(m.ctx)
	if sender == nil {
		m.charged = e.limits.AnswerBytes + bytes
		return nil
	}
	lacking += min(max(m.charged/4, 16*kibibyte), mebibyte)
	if c != nil {
		if f := c.borrow(sender.Lease, lacking); f != nil {
			return f
		}
	} else if err := sender.Grow(m.ctx, lacking); err != nil {
		return e.overLimit("%v", err)
	}
	m.charged += lacking
	return nil
}
