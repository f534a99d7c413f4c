package store

import (
	"bytes"
	"fmt"
	"sync"
	"time"

	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/storage/wal"
)

const (
	// A larger commit goes to an extent of its own, which is synced at once, and not through the journal.
	maxJournalledCommitBytes = 2 << 20
	// maxAppendBytes is far more than an owner sends at once. It keeps a faulty one from overrunning the journal.
	maxAppendBytes = 16 << 20
)

// Append offers the copy a flight, which it takes only if the epoch, the generation
// and the offset all fit (F2). After an error nothing has changed: data is too
// large or not whole, valid transactions, or the disk is failing or ErrBusy.
func (c *Copy) Append(a protocol.Append, data []byte) (protocol.Reply, error) {
	if a.Size != uint64(len(data)) {
		return protocol.Reply{}, fmt.Errorf("an append of %d bytes came with %d", a.Size, len(data))
	}
	if a.Size > maxAppendBytes {
		return protocol.Reply{}, fmt.Errorf("an append of %d bytes is over the limit of %d", a.Size, maxAppendBytes)
	}
	times, err := wal.Check(data, a.Offset)
	if err != nil {
		return protocol.Reply{}, err
	}
	if err := c.store.journal.Admit(); err != nil {
		return protocol.Reply{}, err
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	next := c.member
	change, reply := next.Append(a)
	fresh := data[a.Size-change.Write:]
	if len(fresh) < len(data) {
		if _, err := wal.Check(fresh, next.Lineage.Length-change.Write); err != nil {
			return protocol.Reply{}, fmt.Errorf("the append has no commit at the copy's end: %w", err)
		}
	}
	c.carryOut(next, change, fresh, nil, times.Last)
	c.indexAhead()
	return reply, nil
}

var commitBuffers = sync.Pool{New: func() any { return new([]byte) }}

// Commit appends the owner's transaction, which ran on the head. If it changed
// no byte, nothing is appended. It must not run beside another Commit or an Append.
func (c *Copy) Commit(epoch protocol.Epoch, ch wal.Changes, at time.Time) (head protocol.Position, changed bool, err error) {
	if err := c.store.journal.AwaitRoom(); err != nil {
		return head, false, err
	}
	c.mu.Lock()
	head, err = c.writableHead(epoch)
	at = time.UnixMicro(max(at.UnixMicro(), c.commitMicros))
	v := &view{hold: c.hold(c.content.hold()), length: head.Length}
	c.mu.Unlock()
	defer v.release()
	if err == nil {
		err = v.open()
	}
	if err != nil {
		return head, false, err
	}

	buffer := commitBuffers.Get().(*[]byte)
	tx := &spool{copy: c, start: head.Length, maxBytes: maxJournalledCommitBytes, data: (*buffer)[:0]}
	defer func() {
		tx.close()
		*buffer = tx.data
		commitBuffers.Put(buffer)
	}()
	if err := wal.Encode(tx, v, ch, at); err != nil {
		return head, false, err
	}
	if err := tx.finish(); err != nil || tx.size() == 0 {
		return head, false, err
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if now, err := c.writableHead(epoch); err != nil {
		return now, false, err
	} else if now != head {
		return now, false, fmt.Errorf("%w: its head moved from %v to %v during a commit", ErrFenced, head, now)
	}
	next := c.member
	change, reply := next.Append(protocol.Append{Start: next.Lineage.Newest(), Offset: head.Length, Size: tx.size()})
	if reply.Kind != protocol.Acknowledged || change.Write != tx.size() {
		return head, false, fmt.Errorf("the copy of %s answered %v to its owner's commit", c.name, reply.Kind)
	}
	c.carryOut(next, change, tx.data, tx.extent, at)
	return reply.Position, true, nil
}

func (c *Copy) writableHead(epoch protocol.Epoch) (protocol.Position, error) {
	head := c.member.Lineage.Head()
	switch {
	case !c.member.Confirms(epoch) || c.member.Lineage.Empty() || head.Epoch != epoch:
		return head, ErrFenced
	case c.member.Damaged:
		return head, c.errDamaged()
	}
	return head, nil
}

// carryOut stores what Member.Append decided. The new bytes are durable in own,
// or else they are fresh. It needs c.mu.
func (c *Copy) carryOut(next protocol.Member, change protocol.Change, fresh []byte, own *extent, last time.Time) {
	if change == (protocol.Change{}) {
		if next.Watermark != c.member.Watermark {
			// Nothing is promised about it, so it waits for the next record or checkpoint.
			c.member.Watermark = next.Watermark
			c.markDirty()
		}
		return
	}
	c.member = next
	r := record{kind: step, begins: change.Begin}
	if change.Write == 0 {
		c.log(&r, nil)
		c.follow(change.Begin, nil, 0)
		return
	}

	from, e := next.Lineage.Length-change.Write, own
	if own != nil {
		fresh = nil
	} else {
		if e = c.openExtent(change.Begin, from); e == nil {
			e = c.newExtent(newFileID(), from)
			defer e.release()
		}
		e.append(fresh)
	}
	c.commitMicros = max(c.commitMicros, last.UnixMicro())
	r.written = pieceOf(span{e, from}, next.Lineage.Length)
	c.log(&r, fresh)
	c.follow(change.Begin, e, from)
}

// openExtent returns the extent that can take the bytes at from, if any. Each
// generation gets its own, so that a fold frees whole files.
func (c *Copy) openExtent(begins bool, from uint64) *extent {
	if begins || len(c.content.spans) == 0 {
		return nil
	}
	last := c.content.spans[len(c.content.spans)-1]
	if last.from < c.member.Lineage.Newest().At.Length || last.end() != from {
		return nil
	}
	return last.extent
}

// follow brings the content in line with a step: the newest generation may
// have just begun, and the WAL may go on in e at from.
func (c *Copy) follow(begins bool, e *extent, from uint64) {
	if begins {
		if start := c.member.Lineage.Newest(); start.Blank() {
			c.adopt(emptyContent())
		} else {
			c.adopt(newContent(c.content.base, c.content.before(start.At.Length)))
		}
	}
	if spans := c.content.spans; e != nil && (len(spans) == 0 || spans[len(spans)-1].extent != e) {
		c.adopt(c.content.continued(e, from))
	}
}

// ReadWAL returns the WAL bytes [from, to), which the caller must not change.
func (c *Copy) ReadWAL(from, to uint64) ([]byte, error) {
	h, err := c.holdRange(from, to)
	if err != nil {
		return nil, err
	}
	defer h.release()
	if spans := h.content.before(to); len(spans) > 0 && spans[len(spans)-1].from <= from {
		if data, ok := spans[len(spans)-1].inMemory(from, to); ok {
			return data, nil
		}
	}
	data := bytes.NewBuffer(make([]byte, 0, to-from))
	if err := h.writeWAL(data, from, to); err != nil {
		return nil, err
	}
	return data.Bytes(), nil
}
