package protocol_test

import (
	"testing"
	"time"

	. "github.com/coveydb/covey/internal/protocol"
)

func TestF1WritersWaitForReleasesAndForTheBucket(t *testing.T) {
	s := newStory(t, a, b, c)
	s.settings.UnreleasedBytes, s.settings.BacklogBytes = 10, 30
	o := s.create()
	o.write(10)
	want(t, "may write with 10 unreleased", o.MayWrite(), false)
	o.fly(b)
	want(t, "may write once released", o.MayWrite(), true)
	o.write(20, b)
	want(t, "may write with 30 not in the bucket", o.MayWrite(), false)
	o.swap()
	want(t, "may write once shipped", o.MayWrite(), true)
}

func TestF3TheOwnersCopyCountsOnlyOnceSynced(t *testing.T) {
	o := newStory(t, a, b, c).create()
	o.step(Committed{Length: 10})
	o.fly(b)
	want(t, "watermark", o.Watermark().Length, 0)
	o.sync()
	want(t, "watermark", o.Watermark().Length, 10)
}

func TestF4WithNoQuorumAtHandTheBucketReleases(t *testing.T) {
	o := newStory(t, a, b, c).create()
	o.write(10)
	o.step(Unreachable{Node: b})
	expectNo[Swap](o.actor)
	o.step(Unreachable{Node: c})
	o.swap()
	want(t, "watermark", o.Watermark().Length, 10)
}

func TestF5ShipsAfterTheIntervalAndThenWantsNoTick(t *testing.T) {
	s := newStory(t, a, b, c)
	o := s.create()
	o.write(10, b, c)
	o.write(10, b, c)
	expectNo[Swap](o.actor)
	o.tick()
	want(t, "time", s.now, s.settings.ShipInterval)
	o.swap()
	want(t, "bucket", s.bucket.Position(), at(1, 1, 20))
	_, wanted := o.Deadline(s.now)
	want(t, "an idle owner has a deadline", wanted, false)
}

func TestF5ADeadlineThatHasPassedIsStillOwedItsTick(t *testing.T) {
	s := newStory(t, a, b, c)
	o := s.create()
	o.write(10, b, c)
	s.now = s.settings.ShipInterval + time.Millisecond
	o.read(b)
	o.tick()
	expect[Swap](o.actor)
}

func TestF6AStragglerDelaysNothingAndIsResentFromItsLength(t *testing.T) {
	s := newStory(t, a, b, c)
	o := s.create()
	o.write(10, b, c)
	for range 5 {
		o.write(10, b)
	}
	want(t, "watermark", o.Watermark().Length, 60)
	expect(o.actor, appendTo(c))
	expectNo[SendAppend](o.actor)
	o.tick()
	o.fly(c)
	want(t, "C", s.head(c), at(1, 1, 60))
}

func TestF6AReconnectedMemberIsResentToAtOnce(t *testing.T) {
	o := newStory(t, a, b, c).create()
	o.write(10, b, c)
	o.write(10, b)
	expect(o.actor, appendTo(c))
	o.step(Reconnected{c})
	expect(o.actor, appendTo(c))
}

// trailing returns an owner whose last flight went to every member, and reached B first.
func trailing(t *testing.T, live ...NodeID) *owner {
	s := newStory(t, live...)
	s.settings.TrailTime = 5 * time.Millisecond
	o := s.create()
	s.now += s.settings.TrailTime
	o.write(10, live...)
	return o
}

func TestF9AMemberThatTheQuorumCanDoWithoutTrails(t *testing.T) {
	o := trailing(t, a, b, c)
	began := o.now
	o.write(10, b)
	o.write(10, b)
	want(t, "watermark", o.Watermark().Length, 30)
	expectNo[SendAppend](o.actor)
	o.tick()
	want(t, "the wait", o.now-began, o.settings.TrailTime)
	want(t, "the one flight's size", expect(o.actor, appendTo(c)).Append.Size, 20)
}

func TestF9AQuietObjectsWriteGoesToEveryMemberAtOnce(t *testing.T) {
	o := trailing(t, a, b, c)
	o.now += o.settings.TrailTime
	o.write(10, b, c)
	want(t, "C", o.head(c), at(1, 1, 20))
}

func TestF9TheMemberThatGetsFurthestLeads(t *testing.T) {
	o := trailing(t, a, b, c)
	o.write(10)
	o.tick()
	o.fly(c, b)
	want(t, "watermark", o.Watermark().Length, 20)
	o.write(10, c, b)
	o.write(10, c, b)
	want(t, "B and C", []Position{o.head(b), o.head(c)}, []Position{at(1, 1, 30), at(1, 1, 40)})
}

func TestF9OfFiveMembersTwoTrail(t *testing.T) {
	o := trailing(t, a, b, c, d, e)
	o.write(10, b, c)
	want(t, "watermark", o.Watermark().Length, 20)
	expectNo[SendAppend](o.actor)
}

func TestF9NobodyWaitsForAMemberThatTrails(t *testing.T) {
	for name, need := range map[string]func(*owner){
		"the leader is unreachable": func(o *owner) { o.step(Unreachable{Node: b}) },
		"it has a read to serve":    func(o *owner) { o.read(c) },
		"a seal begins":             func(o *owner) { o.step(Seal{}) },
		"it lacks much":             func(o *owner) { o.write(o.settings.FlightBytes/8, b) },
	} {
		t.Run(name, func(t *testing.T) {
			o := trailing(t, a, b, c)
			o.write(10, b)
			expectNo[SendAppend](o.actor)
			need(o)
			o.fly(c)
			want(t, "C", o.head(c), o.Head())
		})
	}
}

func TestG1RotatesPastTheFloor(t *testing.T) {
	o := newStory(t, a, b, c).create()
	o.write(1000, b)
	expectNo[Rotate](o.actor)
	o.write(1, b)
	expect[Rotate](o.actor)
}

func TestG1RotatesPastAFractionOfALargeBase(t *testing.T) {
	o := newStory(t, a, b, c).create()
	o.write(1001, b)
	o.step(Folded{At: o.rotate(), BaseBytes: 16_000})
	o.write(2000, b)
	expectNo[Rotate](o.actor)
	o.write(1, b)
	expect[Rotate](o.actor)
}

func TestG1RotatesAtMaxSegments(t *testing.T) {
	s := newStory(t, a, b, c)
	s.settings.MaxSegments = 3
	o := s.create()
	for range 3 {
		expectNo[Rotate](o.actor)
		o.write(1, b)
		o.flush()
	}
	expect[Rotate](o.actor)
}

func TestG1RotatesAfterManyTakeovers(t *testing.T) {
	s := newStory(t, a)
	o := s.create()
	for range 16 {
		expectNo[Rotate](o.actor)
		o = s.takeOver(a)
	}
	expect[Rotate](o.actor)
}

func TestG3NoReleaseWaitsForARotationAndNoWALGoesBeforeTheBucketHasIt(t *testing.T) {
	s := newStory(t, a, b, c)
	o := s.create()
	o.write(1001, b, c)
	start := o.rotate()
	o.write(9, b, c)
	want(t, "watermark", o.Watermark(), at(1, 2, 1010))
	expectNo[BuildBase](o.actor)

	o.swap()
	want(t, "base to build", expect[BuildBase](o.actor).At, start)
	expectNo[SendFold](o.actor)
	o.step(Folded{At: start})
	want(t, "fold", expect[SendFold](o.actor).At, start)
	o.step(BaseUploaded{At: start})
	o.swap()
	want(t, "the bucket's base", s.bucket.Lineage.Base(), start)
}

// replacingC is an owner that has begun to change its set from ABC to ABD.
func replacingC(t *testing.T) *owner {
	o := newStory(t, a, b, c).create()
	o.write(100, b, c)
	o.step(MembershipChanged{Fleet{Live: []NodeID{a, b, d}}})
	return o
}

func TestS3RepairWaitsForAnAnswerAndAJoinRotates(t *testing.T) {
	s := newStory(t, a, b, c)
	o := s.create()
	o.write(100)
	o.step(MembershipChanged{Fleet{Live: []NodeID{a, b, d}}})
	expectNo[Swap](o.actor)
	o.fly(b)
	o.swap()
	want(t, "set", s.bucket.Set.Equal(Set{Members: []NodeID{a, b, d}, Quorum: 2}), true)
	want(t, "the new set's manifest covers the watermark (S4)", s.bucket.Position(), at(1, 1, 100))
	o.rotate()
	o.fly(d)
	want(t, "D", s.head(d), at(1, 2, 100))
}

func TestS4AChangeReleasesOnAQuorumOfBothSets(t *testing.T) {
	for _, order := range [][]NodeID{{c, d}, {d, c}} {
		o := replacingC(t)
		o.write(1, order[0])
		want(t, "watermark with one set", o.Watermark().Length, 100)
		o.fly(order[1])
		want(t, "watermark with both", o.Watermark().Length, 101)
	}
}

func TestS4AChangeConfirmsOnBothSetsUntilItIsKnownToHaveLanded(t *testing.T) {
	o := replacingC(t)
	o.land(expect[Swap](o.actor))
	o.step(BucketFailed{})
	round := o.read(c)
	o.step(o.confirmation(c, round))
	expectNo[Confirmed](o.actor)
	want(t, "D's read needs a round", o.read(d) != 0, true)

	for o.now < time.Second {
		o.tick()
	}
	o.readManifest()
	want(t, "D's round once the change is read back (B3)", o.read(d), 0)
}

func TestR3AMemberThatAsksIsTheSecondOfThree(t *testing.T) {
	o := newStory(t, a, b, c).create()
	want(t, "a member's round", o.read(b), 0)
	want(t, "a stranger's round", o.read(d), 1)
	o.step(o.confirmation(expect[SendConfirm](o.actor).To, 1))
	expectNo[SendConfirm](o.actor)
	want(t, "confirmed", expect[Confirmed](o.actor).Round, 1)
}

func TestR3WithNoQuorumAtHandTheManifestsFenceConfirms(t *testing.T) {
	o := newStory(t, a, b, c).create()
	o.step(Unreachable{Node: b})
	o.step(Unreachable{Node: c})
	round := o.read("")
	o.step(BucketFenceChecked{Round: expect[CheckBucketFence](o.actor).Round, Fence: 1})
	want(t, "confirmed", expect[Confirmed](o.actor).Round, round)

	o.read("")
	o.step(BucketFenceChecked{Round: expect[CheckBucketFence](o.actor).Round, Fence: 2})
	expectNo[Confirmed](o.actor)
	expect[Ended](o.actor)
}

func TestT7AnOwnerReportsALoudRefusal(t *testing.T) {
	o := newStory(t, a, b, c).create()
	o.step(Replied{From: b, Reply: Reply{Kind: TruncationBelowAcknowledged, Epoch: 1}})
	want(t, "incident from", expect[Incident](o.actor).From, b)
}

func TestT10ASealingOwnerNeitherReadsNorVouches(t *testing.T) {
	o := newStory(t, a, b, c).create()
	o.step(Seal{})
	for _, asker := range []NodeID{"", b} {
		_, _, admitted := o.Read(0, 1, asker)
		want(t, "admitted", admitted, false)
	}
}

func TestT10ASealWaitsForARotationThatIsUnderWay(t *testing.T) {
	s := newStory(t, a, b, c)
	o := s.create()
	o.write(1001, b, c)
	o.step(Seal{})
	o.rotate()
	o.fly(b, c)
	o.swap()
	want(t, "end", expect[Ended](o.actor), Ended{Sealed: true})
	want(t, "the sealed position", s.bucket.Position(), o.Watermark())
	want(t, "B may evict its copy", s.members[b].Forget(s.bucket.Position()), true)
}

func TestT10ASealGoesOnWhenThatRotationFails(t *testing.T) {
	o := newStory(t, a, b, c).create()
	o.write(1001, b, c)
	o.step(Seal{})
	o.step(RotateFailed{})
	want(t, "sealed", expect[Swap](o.actor).Manifest.Sealed, true)
}

func TestAnOwnerIgnoresRepliesThatAreOutOfPlace(t *testing.T) {
	o := newStory(t, a, b, c).create()
	o.write(10)
	for _, replied := range []Replied{
		{From: d, Reply: Reply{Kind: Acknowledged, Epoch: 1, Position: at(1, 1, 10)}},
		{From: b, Reply: Reply{Kind: Acknowledged, Epoch: 1, Position: at(1, 1, 11)}},
		{From: b, Reply: Reply{Kind: Acknowledged, Epoch: 2, Position: at(1, 1, 10)}},
		{From: b, Reply: Reply{Kind: Fenced, Epoch: 2}},
		{From: b, Reply: Reply{Kind: 99, Epoch: 1, Position: at(1, 1, 10)}},
	} {
		o.step(replied)
	}
	want(t, "watermark", o.Watermark().Length, 0)
	want(t, "serving", o.Serving(), true)
}
