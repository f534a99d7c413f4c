package protocol_test

import (
	"testing"
	"time"

	. "github.com/coveydb/covey/internal/protocol"
)

// These are faults that have cost other replicated stores their data.

func TestT3AFenceMessageIsDroppedAndTheOldOwnersAppendArrivesLate(t *testing.T) {
	s := newStory(t, a, b, c, d, e)
	old := s.create()
	old.write(100, b, c, d, e)
	old.write(1)
	o := s.takeOver(b, c, d)

	old.fly(e)
	want(t, "E, which was never fenced", s.head(e), at(1, 1, 101))
	old.fly(c)
	want(t, "the old owner's watermark", old.Watermark(), at(1, 1, 100))
	expect[Ended](old.actor)

	o.write(5, c, e)
	want(t, "E under the new epoch", s.head(e), at(2, 2, 105))
}

func TestT6ASecondTakeoverOvertakesTheFirst(t *testing.T) {
	s := shortCandidate(t)
	slow := s.claim(b)
	slow.ask(b, c)
	slow.stage()
	quick := s.takeOver(c, b)
	quick.write(9, b)
	want(t, "the quick one's watermark", quick.Watermark(), at(2, 2, 110))

	want(t, "the slow one's CAS, for the same epoch", slow.swap(), false)
	expectNo[Activated](slow.actor)
	slow.readManifest()
	slow.swap()
	slow.ask(b, c)
	want(t, "head", slow.finish().Head(), at(3, 3, 110))
}

func TestT4ASecondTakeoverComesBeforeTheFirstHasLaidAnyCopy(t *testing.T) {
	s := shortCandidate(t)
	s.takeOver(b, c)
	o := s.takeOver(c, a)
	want(t, "head", o.Head(), at(3, 3, 101))
	want(t, "source", o.evidence.Source, "")
}

func TestT6AWriteThatOneNodeHeldStaysOnceItHasBeenRead(t *testing.T) {
	s := newStory(t, a, b, c)
	old := s.create()
	old.write(100, b, c)
	old.write(1)
	restarted := s.takeOver(a, b)
	want(t, "what a read now sees", restarted.Watermark(), at(2, 2, 101))
	want(t, "head after a takeover without A", s.takeOver(b, c).Head(), at(3, 3, 101))
}

func TestR3AnOldConfirmationRepeatedAfterAPauseCountsForNothing(t *testing.T) {
	s := newStory(t, a, b, c)
	old := s.create()
	repeated := old.confirmation(b, old.read(""))
	old.step(repeated)
	expect[Confirmed](old.actor)
	s.takeOver(b, c).write(1, c)

	round := old.read("")
	old.step(repeated)
	expectNo[Confirmed](old.actor)
	old.step(old.confirmation(b, round))
	expectNo[Confirmed](old.actor)
	expect[Ended](old.actor)
}

func TestR3AReadNeverJoinsARoundThatBeganBeforeIt(t *testing.T) {
	s := newStory(t, a, b, c)
	old := s.create()
	late := old.confirmation(b, old.read(""))
	s.takeOver(b, c).write(1, c)
	round := old.read("")
	old.step(late)
	want(t, "the later read is still waiting", expect[Confirmed](old.actor).Round < round, true)
	expectNo[Confirmed](old.actor)
}

func TestG3TheBucketIsAwayAndThenTheOwnerDies(t *testing.T) {
	s := newStory(t, a, b, c)
	old := s.create()
	old.write(10, b, c)
	old.flush()
	for range 2 {
		old.write(1001, b, c)
		old.rotate()
		old.fly(b, c)
	}
	expect[Swap](old.actor)
	for old.step(BucketFailed{}); s.now < 2*time.Second; old.step(BucketFailed{}) {
		old.tick()
		expect[ReadManifest](old.actor)
	}
	expectNo[BuildBase](old.actor)
	expectNo[SendFold](old.actor)

	s.takeOver(b, c)
	want(t, "the bucket's history", s.bucket.Lineage, Lineage{
		Starts: []Start{first, at(1, 1, 1011).Next(1), at(1, 2, 2012).Next(1), at(1, 3, 2012).Next(2)}, Length: 2012,
	})
}

func TestG3AFailedBaseUploadKeepsTheOldBaseAndIsTriedAgain(t *testing.T) {
	s := newStory(t, a, b, c)
	o := s.create()
	o.write(1001, b, c)
	start := o.rotate()
	o.swap()
	expect[BuildBase](o.actor)
	s.members[a].Fold(start)
	o.step(Folded{At: start})
	o.step(BaseFailed{})

	o.write(9, b, c)
	o.flush()
	want(t, "the bucket", s.bucket.Lineage, Lineage{Starts: []Start{first, at(1, 1, 1001).Next(1)}, Length: 1010})
	expectNo[BuildBase](o.actor)
	o.tick()
	o.step(BaseUploaded(expect[BuildBase](o.actor)))
	o.swap()
	want(t, "the bucket's base", s.bucket.Lineage.Base(), start)
}
