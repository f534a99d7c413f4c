package engine

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	maxConnections     = 8192
	maxIdleConnections = 6144
	// Idle connections may have this much, or a quarter of the node's memory for calls if that is more.
	leastIdleBytes = 1024 * mebibyte
	// A connection's memory never shrinks, so one that grew large is closed.
	maxReusedBytes     = 16 * mebibyte
	connectionIdle     = 30 * time.Second
	spareTime          = time.Second
	connectionPatience = time.Second
)

// pool keeps the idle connections of every object. Each is in two lists: its
// object's, to be found, and the node's, to be closed oldest first.
type pool struct {
	open, idle atomic.Int64
	maxBytes   int64

	mu sync.Mutex
	// ring closes the node's list: its newer is the oldest, and it has no conn.
	ring    pooled
	bytes   int64
	sweeper *time.Timer
}

// pooled is a connection's place in the node's list.
type pooled struct {
	conn         *conn
	older, newer *pooled
	since        time.Time
}

func (p *pool) oldest() *conn { return p.ring.newer.conn }

// take returns the idle connection of db whose cache best suits a view, or nil.
func (p *pool) take(db *DB, length uint64) *conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	var best *conn
	for _, c := range slices.Backward(db.idle) {
		if c.evicted.Load() != nil {
			continue
		}
		if c.file.length == length {
			best = c
			break
		}
		// Moving a connection empties its cache, and the writer's is the dearest.
		if best == nil || c.file.length < best.file.length {
			best = c
		}
	}
	if best != nil {
		p.remove(best)
	}
	return best
}

// put takes back a connection that has no transaction.
func (p *pool) put(c *conn) {
	c.file.detach()
	c.user.Store(0)
	maxBytes := int64(maxReusedBytes)
	if c.db.memoryBytes.Load() > c.db.engine.limits.ObjectMemoryBytes/4 {
		maxBytes = guaranteedMemoryBytes
	}
	if c.broken || c.evicted.Load() != nil || c.touchedTemp || !c.worthKeeping(maxBytes) {
		c.close()
		return
	}
	p.mu.Lock()
	p.add(c)
	var surplus []*conn
	if len(c.db.idle) > concurrentReads+1 {
		surplus = append(surplus, p.remove(c.db.idle[0]))
	}
	for p.idle.Load() > maxIdleConnections || p.bytes > p.maxBytes {
		surplus = append(surplus, p.remove(p.oldest()))
	}
	if p.sweeper == nil {
		p.sweeper = time.AfterFunc(connectionIdle, p.sweep)
	}
	p.mu.Unlock()
	closeAll(surplus)
}

func (p *pool) add(c *conn) {
	c.pooled = pooled{conn: c, older: p.ring.older, newer: &p.ring, since: time.Now()}
	c.older.newer, c.newer.older = &c.pooled, &c.pooled
	p.idle.Add(1)
	p.bytes += c.memoryBytes
	c.db.idle = append(c.db.idle, c)
}

func (p *pool) remove(c *conn) *conn {
	c.older.newer, c.newer.older = c.newer, c.older
	c.pooled = pooled{}
	p.idle.Add(-1)
	p.bytes -= c.memoryBytes
	i := slices.Index(c.db.idle, c)
	c.db.idle = slices.Delete(c.db.idle, i, i+1)
	return c
}

func (p *pool) sweep() {
	p.mu.Lock()
	var quiet []*conn
	for p.oldest() != nil && time.Since(p.oldest().since) >= connectionIdle {
		quiet = append(quiet, p.remove(p.oldest()))
	}
	p.sweeper = nil
	if p.oldest() != nil {
		p.sweeper = time.AfterFunc(connectionIdle/8, p.sweep)
	}
	p.mu.Unlock()
	closeAll(quiet)
}

// drop takes a connection out if it is idle, and reports whether it was.
func (p *pool) drop(c *conn) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	idle := c.older != nil
	if idle {
		p.remove(c)
	}
	return idle
}

// closeOldest reports false if no connection is to spare. One that has just been used is
// not: its object would have to open another for each call.
func (p *pool) closeOldest() bool {
	p.mu.Lock()
	c := p.oldest()
	if c != nil && time.Since(c.since) >= spareTime {
		p.remove(c)
	} else {
		c = nil
	}
	if p.mu.Unlock(); c != nil {
		c.close()
	}
	return c != nil
}

func (p *pool) closeIdle(db *DB) {
	p.mu.Lock()
	idle := slices.Clone(db.idle)
	for _, c := range idle {
		p.remove(c)
	}
	p.mu.Unlock()
	closeAll(idle)
}

func (p *pool) stop() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.sweeper != nil {
		p.sweeper.Stop()
		p.sweeper = nil
	}
}

func closeAll(conns []*conn) {
	for _, c := range conns {
		c.close()
	}
}
