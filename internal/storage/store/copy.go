package store

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/storage/wal"
)

// Copy is what this node holds of one object: a fence, and perhaps a base and
// WAL. It is safe for concurrent use.
//
// No method waits for the journal. What one returns may leave the node only
// after Store.AfterSync or Store.Sync (F3).
type Copy struct {
	store   *Store
	name    string
	serial  uint64       // names it in the page cache
	refs    atomic.Int32 // handles and holds; it leaves memory only at zero
	used    bool         // under Store.mu: asked for lately
	loading sync.Once
	loadErr error
	folding sync.Mutex
	fetch   atomic.Pointer[wal.ChunkFetcher]

	filesMu sync.Mutex
	files   map[fileID]any // every chunk and extent that anything holds

	// mu makes a decision, its effect and its place in the journal one step (F3).
	mu           sync.Mutex
	member       protocol.Member
	content      *content
	version      uint64 // counts the object's journal records
	commitMicros int64  // no commit may be earlier
	indexAskedAt uint64 // the length when the indexer was last asked
	lastChange   time.Time
	dirty        bool
}

// Release ends this use of the handle. Call it once for each Store.Copy.
func (c *Copy) Release() { c.refs.Add(-1) }

// Member returns the current state, which may not be durable yet.
func (c *Copy) Member() protocol.Member {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.member
}

// Size is the size of the base.
func (c *Copy) Size() (baseBytes uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.content.base.Bytes()
}

// LastChange is when the fence or the copy last changed. After a crash it may be later than that.
func (c *Copy) LastChange() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.lastChange
}

// Lay decides whether to start copying from the owner. If not, it returns the refusal.
func (c *Copy) Lay(l protocol.Lay) (refusal protocol.Reply, proceed bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change, refusal, proceed := c.member.Lay(l)
	c.logFence(change)
	return refusal, proceed
}

// Promise raises the fence for a claimant, and reports the copy (T3).
func (c *Copy) Promise(e protocol.Epoch) protocol.Answer {
	c.mu.Lock()
	defer c.mu.Unlock()
	change, answer := c.member.Promise(e)
	c.logFence(change)
	answer.Node = c.store.id
	return answer
}

// Forget drops the copy if the bucket, seen at that position, covers it (M1).
// The files go once that is durable and nothing holds them.
func (c *Copy) Forget(bucket protocol.Position) (bool, error) {
	if c.store.closed.Load() {
		return false, ErrClosed
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	had := !c.member.Lineage.Empty() || c.member.Damaged
	if !c.member.Forget(bucket) {
		return false, nil
	}
	if had {
		c.replace(emptyContent(), nil)
	}
	return true, nil
}

// hold keeps content on the disk, and its copy in memory.
type hold struct {
	copy    *Copy
	content *content
}

// hold takes over content that the caller has held.
func (c *Copy) hold(held *content) hold {
	c.refs.Add(1)
	return hold{c, held}
}

func (h hold) release() {
	h.content.release()
	h.copy.Release()
}

// holdRange holds the content, if the copy is sound and has the WAL [from, to).
func (c *Copy) holdRange(from, to uint64) (hold, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.member.Damaged {
		return hold{}, c.errDamaged()
	}
	if err := c.checkRange(c.member.Lineage, from, to); err != nil {
		return hold{}, err
	}
	return c.hold(c.content.hold()), nil
}

func (c *Copy) checkRange(l protocol.Lineage, from, to uint64) error {
	if l.Empty() || from < l.Base().Length || from > to || to > l.Length {
		return fmt.Errorf("%w: WAL %d to %d of %s, which runs from %v to %v", ErrNotHeld, from, to, c.name, l.Base(), l.Head())
	}
	return nil
}

func (c *Copy) errDamaged() error { return fmt.Errorf("the copy of %s: %w", c.name, wal.ErrDamaged) }

// The methods below need c.mu.

func (c *Copy) markDamaged(cause error) {
	if c.member.Damaged {
		return
	}
	c.member.Damaged = true
	c.replace(c.content.hold(), nil)
	c.store.counts.damaged.Add(1)
	c.store.log.Error("a copy is damaged, and abstains until it is replaced", "object", c.name, "error", cause)
}

// markDirty puts the copy in the next checkpoint.
func (c *Copy) markDirty() {
	if c.dirty {
		return
	}
	c.dirty = true
	c.refs.Add(1)
	c.store.mu.Lock()
	defer c.store.mu.Unlock()
	c.store.dirty = append(c.store.dirty, c)
}

// log journals a change that has been made in memory. data ends the record.
func (c *Copy) log(r *record, data []byte) {
	c.version++
	c.lastChange = time.Now()
	// Dirty first: a checkpoint that frees this record must see the copy.
	c.markDirty()
	c.describe(r)
	var buffer [256]byte
	c.store.journal.Append(r.appendTo(buffer[:0]), data)
}

func (c *Copy) describe(r *record) {
	r.name, r.version, r.member, r.commitMicros = c.name, c.version, c.member, c.commitMicros
}

func (c *Copy) logFence(change protocol.Change) {
	if change.Fence {
		c.log(&record{kind: step}, nil)
	}
}

// replace makes held the content, and journals the whole state. carried holds,
// by span, the bytes that are neither in a file nor in the journal.
func (c *Copy) replace(held *content, carried [][]byte) {
	r := stateOf(held, c.member.Lineage.Length)
	for i, data := range carried {
		r.pieces[i].data = data
	}
	c.log(r, nil)
	c.adopt(held)
}

// adopt makes held the content. The old files stay until the record that drops
// them, which must be in the journal already, is durable.
func (c *Copy) adopt(held *content) {
	old := c.hold(c.content)
	c.content = held
	c.store.journal.AfterSync(old.release)
}
