package protocol_test

import (
	"testing"
	"time"

	. "github.com/coveydb/covey/internal/protocol"
)

// shortCandidate leaves 101 released on A and B, 100 on C, and nothing in the bucket.
func shortCandidate(t *testing.T) *story {
	s := newStory(t, a, b, c)
	o := s.create()
	o.write(100, b, c)
	o.write(1, b)
	want(t, "watermark", o.Watermark(), at(1, 1, 101))
	return s
}

func (s *story) answers(ids ...NodeID) (answers []Answer) {
	for _, id := range ids {
		_, answer := s.members[id].Promise(s.bucket.Fence + 1)
		answer.Node = id
		answers = append(answers, answer)
	}
	return answers
}

func acceptingLoss(claim *Claim) { claim.AcceptLoss = true }

func TestT4RefusesTheShortCandidateAndPromotesBOnTheSameAnswers(t *testing.T) {
	s := shortCandidate(t)
	answers := s.answers(b, c)
	want(t, "C's verdict", Tally(s.bucket, s.head(c), answers), Verdict{
		Outcome: CandidateBehindVoters, Candidate: at(1, 1, 100), Answers: 2, Votes: 1, Required: 2, MostComplete: b,
	})
	want(t, "B's verdict", Tally(s.bucket, s.head(b), answers), Verdict{
		Outcome: Promoted, Candidate: at(1, 1, 101), Answers: 2, Votes: 2, Required: 2, MostComplete: b,
	})
}

func TestT4PromotesAtFiveReplicasAlthoughOneMemberIsAhead(t *testing.T) {
	s := newStory(t, a, b, c, d, e)
	old := s.create()
	old.write(100, b, c, d, e)
	old.write(1, b)
	want(t, "watermark with two copies of five", old.Watermark(), at(1, 1, 100))

	o := s.takeOver(c, b, d, e)
	want(t, "verdict", o.evidence.Verdict, Verdict{
		Outcome: Promoted, Candidate: at(1, 1, 100), Answers: 4, Votes: 3, Required: 3, MostComplete: b,
	})
	want(t, "B after the question (T3)", s.head(b), at(1, 1, 101))
	o.fly(b)
	want(t, "B after the first flight (T7)", s.head(b), at(2, 2, 100))
}

func TestT4ALeaderBehindStandsOnTheBucket(t *testing.T) {
	s := newStory(t, a, b, c)
	old := s.create()
	old.write(60, b, c)
	old.write(40, b)
	old.flush()

	o := s.takeOver(c, b)
	want(t, "verdict", o.evidence.Verdict, Verdict{
		Outcome: Promoted, Candidate: at(1, 1, 100), LeaderBehind: true, Answers: 2, Votes: 2, Required: 2, MostComplete: b,
	})
	want(t, "source, a live replica before the bucket (T6)", o.evidence.Source, b)
	want(t, "head", o.Head(), at(2, 2, 100))
}

func TestT4ALongerCopyFromAnOldEpochCountsForNothing(t *testing.T) {
	s := newStory(t, a, b, c)
	first := s.create()
	first.write(100, b, c)
	first.write(400)
	second := s.takeOver(b, c)
	second.write(10, c)

	third := s.takeOver(a, c)
	want(t, "A's refusal", *third.evidence.Refusal, Verdict{
		Outcome: CandidateBehindVoters, Candidate: at(2, 2, 100), LeaderBehind: true,
		Answers: 2, Votes: 1, Required: 2, MostComplete: c,
	})
	want(t, "head", third.Head(), at(3, 3, 110))
}

func TestT4CountsCopiesThatAreGenerationsAheadOfTheManifest(t *testing.T) {
	s := newStory(t, a, b, c)
	old := s.create()
	old.write(1001, b, c)
	old.rotate()
	old.write(9, b)
	want(t, "head", s.takeOver(c, b).Head(), at(2, 3, 1010))
	want(t, "the bucket has the older WAL too (T6)", s.bucket.Lineage.Holds(at(1, 1, 1001)), true)
}

func TestT4IgnoresStrangersAndM3DamagedCopies(t *testing.T) {
	s := shortCandidate(t)
	s.members[b].Damaged = true
	verdict := Tally(s.bucket, s.head(c), s.answers(b, c, d))
	want(t, "verdict", verdict.String(), "QuorumMiss with 1 of 2 votes from 1 answers")
}

func TestT5ACandidateThatLacksLittleCatchesUp(t *testing.T) {
	s := shortCandidate(t)
	x := s.claim(c)
	x.ask(c, b)
	x.wait()
	want(t, "stage", x.stage(), Stage{From: b, UpTo: at(1, 1, 101)})
	x.swap()
	o := x.reside()
	want(t, "refusal", o.evidence.Refusal.String(), "CandidateBehindVoters with 1 of 2 votes from 2 answers")
	want(t, "second count", o.evidence.Verdict.String(), "Promoted with 2 of 2 votes from 2 answers")
}

func TestT5ACandidateThatLacksMuchStandsAsideAndTheEpochStaysGrantable(t *testing.T) {
	s := shortCandidate(t)
	s.settings.CatchupBytes = 0
	x := s.claim(c)
	x.ask(c, b)
	x.wait()
	want(t, "stands aside for", expect[StandAside](x.actor).To, b)
	want(t, "B's head", s.takeOver(b, c).Head(), at(2, 2, 101))
}

func TestT2AClaimantThatLosesTheRaceFencesTheBucketAndVotesAgain(t *testing.T) {
	s := newStory(t, a, b, c)
	old := s.create()
	old.write(100, b, c)
	x := s.claim(b)
	x.ask(b, c)
	x.stage()
	old.write(1)
	old.flush()
	want(t, "released by the bucket (F4)", old.Watermark(), at(1, 1, 101))
	want(t, "the CAS against the revision voted on (T6)", x.swap(), false)

	x.readManifest()
	x.swap()
	want(t, "fence and epoch", []Epoch{s.bucket.Fence, s.bucket.Epoch}, []Epoch{2, 1})
	old.write(1)
	old.step(Flush{})
	want(t, "the old owner's CAS", old.swap(), false)
	old.readManifest()
	want(t, "the old owner (F7)", expect[Ended](old.actor), Ended{})

	x.ask(b, c)
	want(t, "head", x.finish().Head(), at(2, 2, 101))
}

func TestT3ALostQuestionIsAskedAgainBeforeAQuorumMiss(t *testing.T) {
	s := shortCandidate(t)
	x := s.claim(c, acceptingLoss)
	x.ask(c)
	expect(x.actor, askTo(b))
	for s.now < time.Second {
		s.now, _ = x.Deadline()
		x.step(Tick{})
	}
	x.ask(b)
	want(t, "head", x.finish().Head(), at(2, 2, 101))
	want(t, "loss accepted", s.bucket.LossAccepted, false)
}

func TestT6FallsBackToTheBucketWhenAReplicaCannotSupplyTheCopy(t *testing.T) {
	s := shortCandidate(t)
	o := s.takeOver(b, c)
	o.fly(c)
	x := s.claim(d)
	x.ask(d, b, c)
	x.wait()
	for range 2 {
		want(t, "a replica is tried first", expect[Stage](x.actor).From != "", true)
		x.step(StageFailed{})
	}
	want(t, "stage", x.stage(), Stage{UpTo: at(2, 2, 101)})
}

func TestT8TooFewAnswersAreAMissUnlessALossIsAccepted(t *testing.T) {
	s := shortCandidate(t)
	x := s.claim(c)
	x.ask(c)
	x.wait()
	missed := expect[Missed](x.actor)
	want(t, "outcome", missed.Verdict.Outcome, QuorumMiss)
	want(t, "absent", missed.Absent, []NodeID{a, b})

	x = s.claim(c, acceptingLoss)
	x.ask(c)
	want(t, "head", x.finish().Head(), at(2, 2, 100))
	want(t, "loss accepted", s.bucket.LossAccepted, true)
}

func TestT1ASealedObjectNeedsNoVote(t *testing.T) {
	s := newStory(t, a, b, c)
	old := s.create()
	old.write(100, b)
	old.step(Seal{})
	old.swap()
	want(t, "end", expect[Ended](old.actor), Ended{Sealed: true})
	o := s.takeOver(b)
	want(t, "head", o.Head(), at(2, 2, 100))
	want(t, "evidence", o.evidence, nil)
}

func TestB2OnlyItsWriterReadsAnActivationBack(t *testing.T) {
	s := newStory(t, a, b, c)
	// Even two claimants on one node, whose manifests differ only in the nonce.
	winner, loser := s.claim(a), s.claim(a)
	for _, x := range []*claimant{winner, loser} {
		x.land(expect[Swap](x.actor))
		x.step(BucketFailed{})
		x.readManifest()
	}
	want(t, "the winner's epoch (B3)", winner.reside().Epoch(), 1)
	expectNo[Activated](loser.actor)
}

func TestB2AReplacementTakesAnEpochThatNoCopyContinues(t *testing.T) {
	s := newStory(t, a, b, c)
	old := s.create()
	old.write(100, b, c)
	old.step(Seal{})
	old.swap()
	s.bucket = s.bucket.Replaced(d, 7)
	want(t, "fence", s.bucket.Fence, 2)
	_, _, shares := s.members[b].Lineage.Graft(s.bucket.Lineage)
	want(t, "the old copy shares a state with it", shares, false)
}

func TestATakeoverGivesUpOnABucketThatKeepsConflicting(t *testing.T) {
	x := newStory(t, a).claim(a)
	for range 7 {
		expect[Swap](x.actor)
		x.step(SwapConflicted{})
		x.readManifest()
	}
	x.step(SwapConflicted{})
	expect[GaveUp](x.actor)
}
