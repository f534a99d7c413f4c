package protocol_test

import (
	"reflect"
	"slices"
	"testing"
	"time"

	. "github.com/coveydb/covey/internal/protocol"
)

// story is a cluster in which nothing happens unless the test says so: effects
// wait until a helper carries them out. Disks are synced at once.
type story struct {
	*testing.T
	now      Time
	settings Settings
	live     []NodeID
	members  map[NodeID]*Member
	bucket   Manifest
	revision int
	claims   uint64
}

const a, b, c, d, e NodeID = "A", "B", "C", "D", "E"

// newStory has as many replicas as live nodes. The nodes left out can join later.
func newStory(t *testing.T, live ...NodeID) *story {
	return &story{
		T: t, live: live, members: map[NodeID]*Member{a: {}, b: {}, c: {}, d: {}, e: {}},
		settings: Settings{
			Replicas: len(live), ShipInterval: 5 * time.Second, RotateBytes: 1000, RotateFraction: 0.125, MaxSegments: 64,
			CatchupBytes: 1000, BacklogBytes: 100_000, UnreleasedBytes: 10_000, FlightBytes: 10_000,
		},
	}
}

func at(epoch Epoch, generation Generation, length uint64) Position {
	return Position{Epoch: epoch, Generation: generation, Length: length}
}

func want[T any](t testing.TB, what string, got, wanted T) {
	t.Helper()
	if !reflect.DeepEqual(got, wanted) {
		t.Fatalf("%s: got %+v, want %+v", what, got, wanted)
	}
}

func (s *story) head(id NodeID) Position { return s.members[id].Lineage.Head() }

// actor is a machine on one node, with the effects that wait to be carried out.
type actor struct {
	*story
	id       NodeID
	machine  func(Time, Event) []Effect
	pending  []Effect
	lastRead int
}

func (x *actor) step(event Event) { x.pending = append(x.pending, x.machine(x.now, event)...) }

// take removes the oldest waiting effect of a type, among those that match.
func take[T Effect](x *actor, matches ...func(T) bool) (effect T, found bool) {
	for i, waiting := range x.pending {
		if effect, ok := waiting.(T); ok && (len(matches) == 0 || matches[0](effect)) {
			x.pending = slices.Delete(x.pending, i, i+1)
			return effect, true
		}
	}
	return effect, false
}

func expect[T Effect](x *actor, matches ...func(T) bool) T {
	x.Helper()
	effect, found := take(x, matches...)
	if !found {
		x.Fatalf("%s: no such %T among %+v", x.id, effect, x.pending)
	}
	return effect
}

func expectNo[T Effect](x *actor) {
	x.Helper()
	if effect, found := take[T](x); found {
		x.Fatalf("%s: unexpected %T%+v", x.id, effect, effect)
	}
}

func (x *actor) readManifest() {
	x.Helper()
	expect[ReadManifest](x)
	x.lastRead = x.revision
	x.step(ManifestRead{Manifest: x.bucket})
}

// land makes the CAS, and tells the machine nothing.
func (x *actor) land(swap Swap) bool {
	if x.lastRead != x.revision {
		return false
	}
	x.bucket = swap.Manifest
	x.revision++
	return true
}

func (x *actor) swap() (landed bool) {
	x.Helper()
	if landed = x.land(expect[Swap](x)); !landed {
		x.step(SwapConflicted{})
		return false
	}
	x.lastRead = x.revision
	x.step(Swapped{})
	return true
}

type claimant struct {
	*actor
	*Takeover
	staged Lineage
}

// claim begins a takeover, and lets it read the manifest.
func (s *story) claim(id NodeID, options ...func(*Claim)) *claimant {
	s.claims++
	claim := Claim{Object: "x", Self: id, Settings: s.settings, Fleet: Fleet{Live: s.live}, Nonce: s.claims << 32}
	for _, option := range options {
		option(&claim)
	}
	takeover, effects := NewTakeover(claim)
	x := &claimant{actor: &actor{story: s, id: id, machine: takeover.Step, pending: effects}, Takeover: takeover}
	x.readManifest()
	return x
}

func askTo(id NodeID) func(Ask) bool { return func(ask Ask) bool { return ask.To == id } }

// ask delivers the question to some members, and their answers back.
func (x *claimant) ask(ids ...NodeID) {
	x.Helper()
	for _, id := range ids {
		_, answer := x.members[id].Promise(expect(x.actor, askTo(id)).Epoch)
		answer.Node = id
		x.step(Answered{Answer: answer})
	}
}

// wait ticks at each deadline until the takeover stops waiting for answers.
func (x *claimant) wait() {
	for deadline, wanted := x.Deadline(); wanted; deadline, wanted = x.Deadline() {
		x.now = deadline
		x.step(Tick{})
	}
}

func (x *claimant) stage() Stage {
	x.Helper()
	stage, source := expect[Stage](x.actor), x.bucket.Lineage
	if stage.From != "" {
		source = x.members[stage.From].Lineage
	}
	x.staged = source.Until(stage.UpTo)
	x.step(Staged{Lineage: x.staged})
	return stage
}

// finish takes a claimant that has its answers all the way to owning the object.
func (x *claimant) finish() *owner {
	x.Helper()
	x.wait()
	x.stage()
	want(x, "the activation landed", x.swap(), true)
	return x.reside()
}

func (x *claimant) reside() *owner {
	x.Helper()
	activated, own := expect[Activated](x.actor), x.members[x.id]
	change, _ := own.Install(activated.Lay(), x.staged.Begin(activated.Start))
	want(x, "the owner installed its copy", change.Install, true)
	residency, effects := NewResidency(x.now, Beginning{
		Object: "x", Self: x.id, Settings: x.settings, Activated: activated, Lineage: own.Lineage,
	})
	o := &owner{&actor{x.story, x.id, residency.Step, effects, x.lastRead}, residency, activated.Evidence}
	o.sync()
	return o
}

// create makes the object on A, and gives every member an empty copy.
func (s *story) create() *owner {
	x := s.claim(a)
	x.swap()
	o := x.reside()
	o.fly(s.live...)
	return o
}

// takeOver has id take the object with the answers of itself and the others.
func (s *story) takeOver(id NodeID, others ...NodeID) *owner {
	s.Helper()
	x := s.claim(id)
	x.ask(append(others, id)...)
	return x.finish()
}

type owner struct {
	*actor
	*Residency
	evidence *Evidence
}

func (o *owner) sync() { o.step(Synced(expect[Sync](o.actor))) }

// write commits size bytes, and flies them to the given members alone.
func (o *owner) write(size uint64, to ...NodeID) {
	o.Helper()
	own := o.members[o.id]
	_, reply := own.Append(Append{Start: own.Lineage.Newest(), Offset: own.Lineage.Length, Size: size})
	want(o, "the owner's own append", reply.Kind, Acknowledged)
	o.step(Committed{Length: own.Lineage.Length})
	o.sync()
	o.fly(to...)
}

func appendTo(id NodeID) func(SendAppend) bool {
	return func(send SendAppend) bool { return send.To == id }
}

// fly delivers appends and lays to some members, until the owner has no more for them.
func (o *owner) fly(ids ...NodeID) {
	for _, id := range ids {
		for {
			var reply Reply
			if send, ok := take(o.actor, appendTo(id)); ok {
				_, reply = o.members[id].Append(send.Append)
			} else if send, ok := take(o.actor, func(send SendLay) bool { return send.To == id }); ok {
				_, reply = o.members[id].Install(send.Lay, o.members[o.id].Lineage)
			} else {
				break
			}
			o.step(Replied{From: id, Reply: reply})
		}
	}
}

func (o *owner) flush() {
	o.Helper()
	o.step(Flush{})
	want(o, "the flush landed", o.swap(), true)
}

// tick waits for the owner's next deadline.
func (o *owner) tick() {
	o.Helper()
	deadline, wanted := o.Deadline(o.now)
	want(o, "the owner has a deadline", wanted, true)
	o.now = deadline
	o.step(Tick{})
}

func (o *owner) rotate() Position {
	o.Helper()
	expect[Rotate](o.actor)
	start := o.Head().Next(o.Epoch())
	o.members[o.id].Append(Append{Start: start, Offset: start.At.Length})
	o.step(Rotated{Start: start})
	o.sync()
	return start.At
}

// read admits a read, and returns the round that it waits for.
func (o *owner) read(asker NodeID) Round {
	o.Helper()
	round, effects, admitted := o.Read(o.now, o.members[o.id].Fence, asker)
	want(o, "the read is admitted", admitted, true)
	o.pending = append(o.pending, effects...)
	return round
}

// confirmation is what a member would answer now.
func (o *owner) confirmation(id NodeID, round Round) ConfirmAnswered {
	return ConfirmAnswered{From: id, Epoch: o.Epoch(), Round: round, Fence: o.members[id].Fence}
}
