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
	fetch wal.ChunkFetcher
	// rotten is set while the copy has damage that no read has met.
	rotten bool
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

// markDamaged is what a failed checksum does (M3).
func (c *diskCopy) markDamaged() {
	c.p.logf("finds its copy of %s damaged", c.db.name)
	c.rotten, c.state.Damaged, c.state.content = false, true, c.state.garbled()
	c.store()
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
	c.p.reachIf(c.state.missing(), lazyCopyVoted)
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
	return view{c, c.state.Lineage.Head().Epoch, c.state.cut(length)}, nil
}

func (c *diskCopy) ViewOf(staged wal.Snapshot) (wal.View, error) {
	return view{c, staged.Lineage().Head().Epoch, staged.(snapshot).content}, nil
}

// view is a wal.View of one page: the epoch, and then as many bytes of text as it has Pages.
type view struct {
	copy  *diskCopy
	epoch protocol.Epoch
	content
}

func (v view) Pages() uint32  { return uint32(len(v.base) + len(v.wal)) }
func (v view) Length() uint64 { return v.end() }
func (view) Release()         {}

func (v view) ReadPage(_ uint32, page []byte) error {
	if v.copy.rotten {
		v.copy.markDamaged()
		return wal.ErrDamaged
	}
	if err := v.copy.fetchPart(v.content); err != nil {
		return err
	}
	binary.BigEndian.PutUint64(page, uint64(v.epoch))
	copy(page[8:], v.whole())
	return nil
}

func (c *diskCopy) Snapshot() wal.Snapshot {
	if c.state.Damaged || c.state.Lineage.Empty() {
		return nil
	}
	return c.snapshot(c.state.Lineage, c.state.content)
}

func (c *diskCopy) snapshot(l protocol.Lineage, held content) snapshot {
	return snapshot{l, held, c.read, c.fetchBase}
}

func (c *diskCopy) Stage(ctx context.Context, src wal.Source, upTo protocol.Position) (wal.Snapshot, error) {
	return c.stage(ctx, src, upTo, func(staged *content) error {
		base, err := src.ReadChunk(ctx, 0)
		staged.base = string(base)
		return err
	})
}

// stage takes from src only what the copy lacks. It calls setBase if the copy's own will not do.
func (c *diskCopy) stage(ctx context.Context, src wal.Source, upTo protocol.Position, setBase func(*content) error) (wal.Snapshot, error) {
	w, own := c.p.w, c.state
	if !src.Lineage().Holds(upTo) {
		return nil, store.ErrNotHeld
	}
	whole, err := readWAL(ctx, src)
	if err != nil {
		return nil, err
	}
	staged := c.snapshot(whole.lineage.Until(upTo), whole.cut(upTo.Length))
	if grafted, keep, ok := own.Lineage.Graft(staged.lineage); ok && !own.Damaged {
		c.p.reach(copyGrafted)
		source := staged.content
		source.base = c.db.bases[src.Base().Chunks[0]]
		staged.lineage, staged.content = grafted, own.cut(keep)
		if staged.wal += source.slice(keep, grafted.Length); !grafted.Valid() || staged.whole() != source.whole() {
			w.fail(WrongData, "%s grafted %q from %q", c.p.id, staged.whole(), source.whole())
		}
	} else if err := setBase(&staged.content); err != nil {
		return nil, err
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
	if db := c.db; db.amended[start.From.Epoch] && !c.state.Damaged {
		_, _, grafted := c.state.Lineage.Graft(s.lineage)
		c.p.reachIf(grafted, continuedPastAmendment)
	}
	return c.snapshot(s.lineage.Begin(start), s.cut(start.At.Length))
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
	// A fold with no WAL to apply reads nothing.
	for s := &c.state; s.CanFold(at) && s.missing() && s.from < at.Length; {
		if err := c.fetchBase(context.Background(), s.content); err != nil {
			return err
		}
	}
	if lazy, unchanged := c.state.lazy, c.state.from == at.Length; c.state.Fold(at) {
		c.p.logf("folds %s up to %v", c.db.name, at)
		if c.state.content = c.state.folded(at.Length); unchanged {
			c.state.lazy = lazy
		}
		c.db.bases[c.state.hash()] = c.state.base
		if c.store(); want != nil && *want != c.Snapshot().Base().Digest() {
			w.fail(WrongData, "the base of %s at %v on %s differs from its owner's", c.db.name, at, c.p.id)
		}
	}
	return nil
}
