package sim

import (
	"context"
	"encoding/binary"
	"time"

	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/storage/store"
	"github.com/coveydb/covey/internal/storage/wal"
)

// diskCopy is an object.Copy whose bytes are a content. As in the real store, a
// protocol.Member decides what becomes of them.
type diskCopy struct {
	*disk
	db      *database
	state   state
	changed time.Duration
	// begun is the last epoch that the node has begun as a claimant.
	begun protocol.Epoch
}

func (c *diskCopy) Member() protocol.Member  { return c.state.Member }
func (c *diskCopy) Size() uint64             { return uint64(len(c.state.base)) }
func (c *diskCopy) Unchanged() time.Duration { return c.p.w.now - c.changed }
func (*diskCopy) Release()                   {}

func (c *diskCopy) keep(change protocol.Change) {
	if change != (protocol.Change{}) {
		c.store()
	}
}

func (c *diskCopy) store() {
	c.changed = c.p.w.now
	c.journal(c)
	c.check()
}

func (c *diskCopy) Append(a protocol.Append, data []byte) (protocol.Reply, error) {
	if w := c.p.w; w.chance(w.weather.failure / 16) {
		return protocol.Reply{}, store.ErrBusy
	}
	if err := c.Health(); err != nil {
		return protocol.Reply{}, err
	}
	return c.append(a, string(data)), nil
}

func (c *diskCopy) append(a protocol.Append, data string) protocol.Reply {
	s := &c.state
	change, reply := s.Append(a)
	if change.Begin && a.Start.Blank() {
		s.content = content{}
	} else if change.Begin {
		c.p.reachIf(s.end() > a.Start.At.Length, tailCut)
		s.content = s.cut(a.Start.At.Length)
	}
	s.wal += data[uint64(len(data))-change.Write:]
	c.keep(change)
	return reply
}

func (c *diskCopy) Commit(epoch protocol.Epoch, changes wal.Changes) (head protocol.Position, changed bool, err error) {
	_ = c.read(context.Background())
	s, write := &c.state, changes.(change)
	switch head = s.Lineage.Head(); {
	case c.Health() != nil:
		return head, false, c.Health()
	case !s.Confirms(epoch) || head.Epoch != epoch:
		return head, false, store.ErrFenced
	case s.Damaged:
		return head, false, wal.ErrDamaged
	}
	c.db.written[epoch] = s.whole() + write.text
	write.request.committed()
	return c.append(protocol.Append{Start: s.Lineage.Newest(), Offset: head.Length, Size: uint64(len(write.text))}, write.text).Position, true, nil
}

func (c *diskCopy) Lay(l protocol.Lay) (protocol.Reply, bool) {
	change, refusal, proceed := c.state.Lay(l)
	c.keep(change)
	return refusal, proceed
}

func (c *diskCopy) Promise(epoch protocol.Epoch) protocol.Answer {
	change, answer := c.state.Promise(epoch)
	answer.Node = c.p.id
	c.keep(change)
	c.p.reachIf(answer.Abstains, abstained)
	if w := c.p.w; change.Fence && w.chance(w.weather.ambush/2) {
		// A fence that has just voted is the one that an eviction must not take along.
		c.p.after(w.within(50*time.Millisecond), func() { evictCopy(c.p, c.db) })
	}
	return answer
}

func (c *diskCopy) Forget(bucket protocol.Position) (bool, error) {
	had := !c.state.Lineage.Empty()
	if !c.state.Forget(bucket) {
		return false, nil
	}
	if c.state.content = (content{}); had {
		c.p.logf("forgets its copy of %s", c.db.name)
		c.p.reach(copyEvicted)
		c.store()
		c.db.temptDeposed()
	}
	return true, nil
}

func (c *diskCopy) holds(from, to uint64) error {
	switch s := &c.state; {
	case s.Damaged:
		return wal.ErrDamaged
	case s.Lineage.Empty() || from < s.from || to > s.end():
		return store.ErrNotHeld
	}
	return nil
}

func (c *diskCopy) RecentWAL(from, to uint64) ([]byte, bool) {
	if c.holds(from, to) != nil || from < to && c.p.w.chance(0.1) {
		return nil, false
	}
	return []byte(c.state.slice(from, to)), true
}

func (c *diskCopy) ReadWAL(from, to uint64) ([]byte, error) {
	c.await(time.Millisecond, c.p.w.weather.slowDisk)
	if err := c.holds(from, to); err != nil {
		return nil, err
	}
	c.p.reach(flightReadFromDisk)
	return []byte(c.state.slice(from, to)), nil
}

func (c *diskCopy) View(length uint64) (wal.View, error) {
	_ = c.read(context.Background())
	if err := c.holds(length, length); err != nil {
		c.p.reachIf(length < c.state.from, readPastFold)
		return nil, err
	}
	return view{c.state.Lineage.Head().Epoch, length, c.state.at(length)}, nil
}

// view is a wal.View of one page: the epoch, and then as many bytes of text as it has Pages.
type view struct {
	epoch  protocol.Epoch
	length uint64
	text   string
}

func (v view) Pages() uint32  { return uint32(len(v.text)) }
func (v view) Length() uint64 { return v.length }
func (view) Release()         {}

func (v view) ReadPage(_ uint32, page []byte) error {
	binary.BigEndian.PutUint64(page, uint64(v.epoch))
	copy(page[8:], v.text)
	return nil
}

func (c *diskCopy) Snapshot() wal.Snapshot {
	if c.state.Damaged || c.state.Lineage.Empty() {
		return nil
	}
	return snapshot{c.state.Lineage, c.state.content, c.read}
}

// Stage takes from src only what the copy lacks.
func (c *diskCopy) Stage(ctx context.Context, src wal.Source, upTo protocol.Position) (wal.Snapshot, error) {
	w, own := c.p.w, c.state
	if !src.Lineage().Holds(upTo) {
		return nil, store.ErrNotHeld
	}
	whole, err := readWhole(ctx, src)
	if err != nil {
		return nil, err
	}
	staged := snapshot{whole.lineage.Until(upTo), whole.cut(upTo.Length), c.read}
	if grafted, keep, ok := own.Lineage.Graft(staged.lineage); ok && !own.Damaged {
		c.p.reach(copyGrafted)
		source := staged.content
		staged.lineage, staged.content = grafted, own.cut(keep)
		if staged.wal += source.slice(keep, grafted.Length); !grafted.Valid() || staged.whole() != source.whole() {
			w.fail(WrongData, "%s grafted %q from %q", c.p.id, staged.whole(), source.whole())
		}
	}
	w.ambush(c.p, c.db)
	c.await(5*time.Millisecond, 2*w.weather.slowDisk)
	return staged, nil
}

func (c *diskCopy) Begin(staged wal.Snapshot, start protocol.Start, _ time.Time) wal.Snapshot {
	if c.begun = start.At.Epoch; start.Blank() {
		return snapshot{lineage: protocol.NewLineage(start)}
	}
	s := staged.(snapshot)
	return snapshot{s.lineage.Begin(start), s.cut(start.At.Length), s.read}
}

func (c *diskCopy) Install(l protocol.Lay, staged wal.Snapshot) (protocol.Reply, error) {
	_ = c.read(context.Background())
	wasDamaged := c.state.Damaged
	change, reply := c.state.Install(l, staged.Lineage())
	if change.Install {
		c.state.content = staged.(snapshot).content
	}
	c.keep(change)
	c.p.logf("installs %v of %s: %t, %v", staged.Lineage().Head(), c.db.name, change.Install, reply.Kind)
	c.p.checkReply(c.db.name, reply)
	c.p.reachIf(change.Install && wasDamaged, damageMended)
	c.p.reachIf(reply.Kind == protocol.Fenced, installFenced)
	c.p.reachIf(!change.Install && reply.Kind == protocol.Acknowledged, installOutdated)
	return reply, nil
}

func (c *diskCopy) Fold(_ context.Context, at protocol.Position, want *wal.Hash) error {
	w := c.p.w
	if c.await(5*time.Millisecond, 2*w.weather.slowDisk); w.chance(w.weather.failure / 2) {
		c.p.reach(foldFailed)
		return errDisk
	}
	if c.state.Fold(at) {
		c.p.logf("folds %s up to %v", c.db.name, at)
		c.state.content = c.state.folded(at.Length)
		if c.store(); want != nil && *want != c.Snapshot().Base().Digest() {
			w.fail(WrongData, "the base of %s at %v on %s differs from its owner's", c.db.name, at, c.p.id)
		}
	}
	return nil
}
