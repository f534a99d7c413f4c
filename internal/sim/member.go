package sim

import (
	"time"

	"github.com/coveydb/covey/internal/protocol"
)

// append gives an Append to the Member, and carries out its Change.
func (t *tenant) append(a protocol.Append, data string) protocol.Reply {
	m := &t.memory
	change, reply := m.Append(a)
	if change.Begin && a.Start.Blank() {
		m.content = content{}
	} else if change.Begin {
		t.w.reachIf(m.end() > a.Start.At.Length, tailCut)
		m.content = m.cut(a.Start.At.Length)
	}
	m.wal += data[uint64(len(data))-change.Write:]
	t.commit(change)
	t.w.reachIf(reply.Kind == protocol.Fenced, appendFenced)
	t.w.reachIf(reply.Kind == protocol.Gap, appendGap)
	if t.tracing() {
		t.logf("member <- %v+%q at %d: %v %v", a.Start.At, data, a.Offset, reply.Kind, reply.Position)
	}
	return reply
}

func (t *tenant) commit(change protocol.Change) {
	if change != (protocol.Change{}) {
		t.store()
		t.checkCopy()
	}
}

func (t *tenant) reply(to protocol.NodeID, reply protocol.Reply) {
	t.checkReply(reply)
	t.node.whenSynced(func() {
		t.send(to, func(peer *tenant) {
			if peer.owner != nil {
				peer.owner.step(protocol.Replied{From: t.node.id, Reply: reply})
			}
		}, nil)
	})
}

// lay copies from the owner. Each Lay stages a copy of its own, so that several
// can be under way and finish in any order.
func (t *tenant) lay(owner protocol.NodeID, l protocol.Lay) {
	change, refusal, proceed := t.memory.Lay(l)
	t.commit(change)
	if t.tracing() {
		t.logf("member <- Lay of epoch %d: proceeds %t", l.Epoch, proceed)
	}
	if !proceed {
		t.reply(owner, refusal)
		return
	}
	t.fetch(owner, func(source image) {
		if source.lineage.Empty() {
			return
		}
		staged := t.stage(source)
		t.w.ambush(t)
		t.node.after(t.stagingTime(), func() {
			installed, reply := t.install(l, staged)
			t.w.reachIf(installed, copyLaid)
			t.w.reachIf(reply.Kind == protocol.Fenced, installFenced)
			t.w.reachIf(!installed && reply.Kind == protocol.Acknowledged, installOutdated)
			t.reply(owner, reply)
		})
	})
}

// fetch reads another node's copy. The answer may come twice or never.
func (t *tenant) fetch(from protocol.NodeID, got func(image)) {
	life := t.node.life
	t.send(from, func(peer *tenant) {
		source := peer.memory.image()
		peer.send(t.node.id, func(*tenant) {
			if t.node.life == life {
				got(source)
			}
		}, nil)
	}, nil)
}

// stage builds source beside the node's copy, taking from source only what that copy lacks.
func (t *tenant) stage(source image) image {
	own := t.memory.image()
	grafted, keep, ok := own.lineage.Graft(source.lineage)
	if !ok {
		return source
	}
	t.w.reach(copyGrafted)
	staged := image{grafted, own.cut(keep)}
	staged.wal += source.slice(keep, grafted.Length)
	if !grafted.Valid() || staged.whole() != source.whole() {
		t.w.fail(WrongData, "%s grafted %q from %q", t.node.id, staged.whole(), source.whole())
	}
	return staged
}

func (t *tenant) stagingTime() time.Duration {
	return t.w.latency(5*time.Millisecond, 2*t.w.weather.slowDisk)
}

func (t *tenant) install(l protocol.Lay, staged image) (installed bool, reply protocol.Reply) {
	wasDamaged := t.memory.Damaged
	change, reply := t.memory.Install(l, staged.lineage)
	if change.Install {
		t.memory.content = staged.content
		t.w.reachIf(wasDamaged, damageMended)
	}
	t.commit(change)
	if t.tracing() {
		t.logf("member <- Install %v: installed %t, %v %v", staged.lineage.Head(), change.Install, reply.Kind, reply.Position)
	}
	return change.Install, reply
}

func (t *tenant) promise(claimant *tenant, epoch protocol.Epoch) {
	change, answer := t.memory.Promise(epoch)
	answer.Node = t.node.id
	t.commit(change)
	t.w.reachIf(answer.Abstains, abstained)
	if change.Fence && t.w.chance(t.w.weather.ambush/2) {
		// A fence that has just voted is the one that an eviction must not take along.
		t.node.after(t.w.within(50*time.Millisecond), t.evict)
	}
	if t.tracing() {
		t.logf("member <- Ask of epoch %d: fence %d, holds %v", epoch, answer.Fence, answer.Lineage.Head())
	}
	t.node.whenSynced(func() {
		t.send(claimant.node.id, func(peer *tenant) {
			if peer.claimant != nil {
				peer.claimant.step(protocol.Answered{Answer: answer})
			}
		}, nil)
	})
}

// confirm answers from memory. A fence that a crash could lose has backed no vote.
func (t *tenant) confirm(owner protocol.NodeID, c protocol.SendConfirm) {
	answer := protocol.ConfirmAnswered{From: t.node.id, Epoch: c.Epoch, Round: c.Round, Fence: t.memory.Fence}
	t.send(owner, func(peer *tenant) {
		if peer.owner != nil {
			peer.owner.step(answer)
		}
	}, nil)
}

func (t *tenant) fold(at protocol.Position) {
	if t.memory.Fold(at) {
		t.logf("member folds up to %v", at)
		t.memory.content = t.memory.folded(at.Length)
		t.store()
		t.checkCopy()
	}
}

// evict is M1. What it has seen of the bucket may be old by the time it acts.
func (t *tenant) evict() {
	t.readBucket(func(seen stored, ok bool) {
		if !ok || t.owner != nil || t.claimant != nil || t.memory.Lineage.Empty() {
			return
		}
		if t.memory.Forget(seen.manifest.Position()) {
			t.logf("member forgets its copy")
			t.w.reach(copyEvicted)
			t.memory.content = content{}
			t.store()
			t.object.temptDeposed()
		}
	})
}
