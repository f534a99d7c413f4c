package sim

import (
	"strconv"
	"strings"
	"time"

	"github.com/coveydb/covey/internal/protocol"
)

// owner drives a protocol.Residency.
type owner struct {
	*tenant
	machine *protocol.Residency
	alarm   alarm
	session session
	// database is what the engine sees: every commit, released or not.
	database content
	uploaded content

	tickets []ticket
	reads   []pendingRead
}

type ticket struct {
	length uint64
	call   *call
}

type pendingRead struct {
	round  protocol.Round
	answer func(watermark protocol.Position)
}

func (t *tenant) reside(a protocol.Activated, s session) {
	machine, effects := protocol.NewResidency(t.w.now, protocol.Tenure{
		Object: t.object.name, Self: t.node.id, Settings: t.node.settings, Activated: a,
		Lineage: t.memory.Lineage, BaseBytes: uint64(len(t.memory.base)), Segments: len(a.Manifest.Lineage.Starts) - 1,
	})
	t.owner = &owner{tenant: t, machine: machine, session: s, database: t.memory.content}
	t.object.written[machine.Epoch()] = &t.owner.database
	t.owner.carryOut("the object", effects)
}

func (o *owner) step(event protocol.Event) {
	if o.owner != o {
		return
	}
	before := o.machine.Watermark().Length
	effects := o.machine.Step(o.w.now, event)
	o.w.reachIf(event == protocol.Swapped{} && o.machine.Watermark().Length > before, releasedByBucket)
	o.carryOut(event, effects)
}

func (o *owner) carryOut(cause any, effects []protocol.Effect) {
	o.logStep("owner", cause, effects)
	for _, effect := range effects {
		if o.owner == o {
			o.do(effect)
		}
	}
	at, wanted := o.machine.Deadline(o.w.now)
	if wanted && at != o.alarm.at && o.w.chance(0.03) {
		// A read that comes between a deadline and its Tick must not make the machine forget it.
		o.node.after(max(0, at-o.w.now), func() {
			if o.owner == o {
				o.read(o.object.newCall(readCall))
			}
		})
	}
	o.alarm.set(o.node, at, wanted, func() { o.step(protocol.Tick{}) })
}

func (o *owner) do(effect protocol.Effect) {
	self := o.node.id
	switch e := effect.(type) {
	case protocol.Sync:
		o.node.whenSynced(func() { o.step(protocol.Synced(e)) })
	case protocol.SendAppend:
		if o.keepsCopy() {
			data := o.memory.slice(e.Append.Offset, e.Append.Offset+e.Append.Size)
			o.tell(e.To, func(peer *tenant) { peer.reply(self, peer.append(e.Append, data)) })
		}
	case protocol.SendLay:
		if o.keepsCopy() {
			o.tell(e.To, func(peer *tenant) { peer.lay(self, e.Lay) })
		}
	case protocol.SendFold:
		o.tell(e.To, func(peer *tenant) { peer.fold(e.At) })
	case protocol.SendConfirm:
		o.tell(e.To, func(peer *tenant) { peer.confirm(self, e) })
	case protocol.CheckBucketFence:
		o.checkBucketFence(e.Round)
	case protocol.Released:
		o.release(e.Watermark)
	case protocol.Confirmed:
		o.answerReads(e.Round)
	case protocol.Rotate:
		o.node.after(o.w.latency(time.Millisecond, o.w.weather.slowDisk), o.rotate)
	case protocol.BuildBase:
		o.node.after(o.stagingTime(), func() { o.buildBase(e.At) })
	case protocol.ReadManifest:
		o.session.read(o.tenant, o.step)
	case protocol.Swap:
		o.ship(e.Manifest)
	case protocol.Shipped:
	case protocol.Ended:
		o.w.reachIf(e.Sealed, sealed)
		o.leave()
	default:
		o.w.fail(Panicked, "a residency asked for %T", effect)
	}
}

func (o *owner) tell(to protocol.NodeID, deliver func(peer *tenant)) {
	o.send(to, deliver, func() { o.step(protocol.Unreachable{Node: to}) })
}

// leave drops the residency. Its waiting calls get no answer.
func (o *owner) leave() {
	if o.owner == o {
		o.logf("owner leaves")
		o.owner = nil
		o.freeLease()
	}
}

// keepsCopy ends the residency if its copy is damaged or a newer epoch has
// taken it. A higher fence alone does not: the machine must cope with that.
func (o *owner) keepsCopy() bool {
	if o.memory.image().lineage.Head().Epoch != o.machine.Epoch() {
		o.leave()
	}
	return o.owner == o
}

// appendOwn writes to the owner's copy on the same terms as to any other (F3).
func (o *owner) appendOwn(start protocol.Start, data string) (ok bool) {
	a := protocol.Append{Start: start, Offset: o.memory.Lineage.Length, Size: uint64(len(data)), Watermark: o.machine.Watermark()}
	if o.append(a, data).Kind != protocol.Acknowledged {
		o.leave()
	}
	return o.owner == o
}

func (o *owner) write(c *call) {
	if !o.machine.Serving() || !o.keepsCopy() {
		return
	}
	if !o.machine.MayWrite() {
		o.w.reach(writerHeldBack)
		return
	}
	data := "w" + strconv.Itoa(o.w.nextSerial()) + strings.Repeat(".", o.w.rng.IntN(4)) + ","
	o.database.wal += data
	if o.appendOwn(o.memory.Lineage.Newest(), data) {
		o.tickets = append(o.tickets, ticket{o.database.end(), c})
		o.step(protocol.Committed{Length: o.database.end()})
	}
}

func (o *owner) release(watermark protocol.Position) {
	o.object.show(watermark.Epoch, o.database.at(watermark.Length))
	for len(o.tickets) > 0 && o.tickets[0].length <= watermark.Length {
		o.w.reach(writeAcknowledged)
		o.tickets[0].call.answered = true
		o.tickets = o.tickets[1:]
		o.object.temptDeposed()
	}
}

// vouch calls answer with the watermark, once a read that has just arrived may be served (R3).
func (o *owner) vouch(asker protocol.NodeID, answer func(watermark protocol.Position)) {
	round, effects, admitted := o.machine.Read(o.w.now, o.memory.Fence, asker)
	if admitted && round == 0 {
		answer(o.machine.Watermark())
	} else if admitted {
		o.reads = append(o.reads, pendingRead{round, answer})
	}
	o.carryOut("a read", effects)
}

func (o *owner) read(c *call) {
	o.vouch("", func(watermark protocol.Position) {
		o.w.reach(ownerRead)
		o.answerRead(c, watermark.Epoch, o.database.at(watermark.Length))
	})
}

func (o *owner) answerReads(confirmed protocol.Round) {
	reads := o.reads
	o.reads = nil
	for _, r := range reads {
		if r.round <= confirmed {
			r.answer(o.machine.Watermark())
		} else {
			o.reads = append(o.reads, r)
		}
	}
}

func (o *owner) checkBucketFence(round protocol.Round) {
	o.readBucket(func(seen stored, _ bool) {
		waiting := len(o.reads)
		o.step(protocol.BucketFenceChecked{Round: round, Fence: seen.manifest.Fence})
		o.w.reachIf(len(o.reads) < waiting, confirmedByBucket)
	})
}

func (o *owner) rotate() {
	if !o.keepsCopy() {
		return
	}
	if o.w.chance(o.w.weather.failure / 2) {
		o.step(protocol.RotateFailed{})
		return
	}
	if start := o.machine.Head().Next(o.machine.Epoch()); o.appendOwn(start, "") {
		o.w.reach(rotated)
		o.step(protocol.Rotated{Start: start})
	}
}

func (o *owner) buildBase(at protocol.Position) {
	failed := func(chance float64) bool {
		if !o.w.chance(chance) && !o.node.bucketAway() {
			return false
		}
		o.w.reach(baseFailed)
		o.step(protocol.BaseFailed{})
		return true
	}
	if !o.keepsCopy() || failed(o.w.weather.failure/2) {
		return
	}
	o.fold(at)
	if o.memory.Lineage.Base() != at {
		o.w.fail(WrongData, "%s cannot build a base at %v from %v", o.node.id, at, o.memory.Lineage)
	}
	base := o.memory.cut(at.Length)
	o.step(protocol.Folded{At: at, BaseBytes: uint64(len(base.base))})
	o.node.after(o.w.bucketTime(), func() {
		if !failed(o.w.weather.failure) {
			o.uploaded = base
			o.step(protocol.BaseUploaded{At: at})
		}
	})
}

func (o *owner) ship(m protocol.Manifest) {
	if !o.keepsCopy() {
		return
	}
	changesSet := !m.Set.Equal(o.machine.Manifest().Set)
	o.w.reachIf(changesSet && o.object.beingClaimed(), setChangeRacedTakeover)
	o.session.write(o.tenant, o.session.known.next(m, o.memory.content, o.uploaded), o.step)
	if changesSet || m.Sealed {
		o.w.ambush(o.tenant)
	}
}
