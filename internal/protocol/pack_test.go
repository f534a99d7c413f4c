package protocol_test

import (
	"testing"
	"time"

	. "github.com/coveydb/covey/internal/protocol"
)

const packedBytes = 100

func newPackedStory(t *testing.T) (*story, *owner) {
	s := newStory(t, a, b, c)
	s.settings.Packed, s.settings.PackedBytes = true, packedBytes
	return s, s.create()
}

// pack lands whatever the owner has for a pack, and returns that as offsets.
func (o *owner) pack() (fromTo [2]uint64) {
	entry, some := o.Unpacked()
	if some {
		o.step(Packed{Entry: entry})
	}
	return [2]uint64{entry.From, entry.Lineage.Length}
}

func TestP1P4PacksHoldReleasedWALUntilTheManifestIsDue(t *testing.T) {
	s, o := newPackedStory(t)
	o.write(10, b, c)
	want(t, "the pack's time", expect[PackDue](o.actor).At, s.settings.ShipInterval)
	o.write(10, b, c)
	expectNo[PackDue](o.actor)
	want(t, "the pack", o.pack(), [2]uint64{0, 20})
	want(t, "kept", o.Kept(), at(1, 1, 20))
	want(t, "the next pack", o.pack(), [2]uint64{})

	o.tick()
	if s.now < 20*time.Minute || s.now > 40*time.Minute {
		t.Fatalf("the manifest is due after %v", s.now)
	}
	o.swap()
	_, wanted := o.Deadline(s.now)
	want(t, "an idle owner has a deadline", wanted, false)
}

func TestP1WALThatAFailedSwapWasToHoldIsPackedAtOnce(t *testing.T) {
	s, o := newPackedStory(t)
	o.write(10, b, c)
	expect[PackDue](o.actor)
	o.step(Flush{})
	expect[Swap](o.actor)
	o.write(10, b, c)
	want(t, "the pack beside the swap", o.pack(), [2]uint64{10, 20})
	want(t, "kept", o.Kept(), at(1, 1, 0))
	o.step(BucketFailed{})
	want(t, "the next pack's time", expect[PackDue](o.actor).At, s.now)
	want(t, "the next pack", o.pack(), [2]uint64{0, 20})
	want(t, "kept", o.Kept(), at(1, 1, 20))
}

func TestP1WALBeyondASwapThatLandedUnheardIsPacked(t *testing.T) {
	const large = 5 * packedBytes
	s, o := newPackedStory(t)
	o.write(large, b, c)
	expect[PackDue](o.actor)
	o.step(Flush{})
	swap := expect[Swap](o.actor)
	o.write(10, b, c)
	o.step(BucketFailed{})
	expect[PackDue](o.actor)
	want(t, "the pack while the swap is in doubt", o.pack(), [2]uint64{})
	o.tick()
	expect[ReadManifest](o.actor)
	o.step(ManifestRead{Manifest: swap.Manifest})
	want(t, "the next pack's time", expect[PackDue](o.actor).At, s.now)
	want(t, "the next pack", o.pack(), [2]uint64{large, large + 10})
}

func TestP4MuchWALIsLeftToAManifestUnlessThatIsHeldUp(t *testing.T) {
	s, o := newPackedStory(t)
	o.write(packedBytes, b, c)
	want(t, "the pack", o.pack(), [2]uint64{})
	o.tick()
	want(t, "time", s.now, s.settings.ShipInterval)
	o.swap()

	o.step(Noticed{})
	expect[ReadManifest](o.actor)
	o.step(BucketFailed{})
	o.write(packedBytes, b, c)
	want(t, "the pack while the manifest cannot be read", o.pack(), [2]uint64{packedBytes, 2 * packedBytes})
}

func TestU5OwnerPacksOnlyOnceAManifestNamesIt(t *testing.T) {
	s := newStory(t, a, b, c)
	s.settings.PackedBytes = packedBytes
	o := s.create()
	o.step(LevelRose{})
	o.write(10, b, c)
	expectNo[PackDue](o.actor)
	o.tick()
	o.swap()
	want(t, "packer", s.bucket.Packer, a)
	o.write(10, b, c)
	expect[PackDue](o.actor)
}

func TestP5LossIsAcceptedOnlyAfterAFenceAndANotice(t *testing.T) {
	s, o := newPackedStory(t)
	o.write(10, b, c)
	entry, _ := o.Unpacked()
	x := s.claim(d, func(c *Claim) { c.AcceptLoss = true })
	x.ask(d)
	s.now += time.Minute
	x.step(Tick{})
	expectNo[Notify](x.actor)
	x.swap()
	want(t, "the fence and the packer", []any{s.bucket.Fence, s.bucket.Packer}, []any{Epoch(2), a})
	want(t, "the notice's node", expect[Notify](x.actor).Node, a)
	x.step(Notified{})
	packed, _ := expect[ReadPacks](x.actor).Manifest.Continued([]PackEntry{entry})
	x.step(PacksRead{Lineage: packed})
	want(t, "the source", expect[Stage](x.actor), Stage{UpTo: at(1, 1, 10)})

	o.step(Noticed{})
	o.readManifest()
	want(t, "sealed", expect[Ended](o.actor).Sealed, false)
}
