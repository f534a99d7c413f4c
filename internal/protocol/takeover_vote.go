package protocol

import "slices"

// ask has each member raise its fence and report its copy (T3). The claimant asks itself too.
func (t *Takeover) ask(now Time) {
	t.phase, t.voteEnds, t.nextAsk = voting, now+voteTimeout, now+askInterval
	t.nextAskAll = now + askAllInterval
	for _, id := range t.silent() {
		t.emit(Ask{id, t.epoch})
	}
}

func (t *Takeover) askAgain(now Time) {
	if now < t.nextAsk {
		return
	}
	t.nextAsk = now + askInterval
	all := now >= t.nextAskAll
	if all {
		t.nextAskAll = now + askAllInterval
	}
	for _, id := range t.silent() {
		if all || slices.Contains(t.unreachable, id) {
			t.emit(Ask{id, t.epoch})
		}
	}
	t.unreachable = nil
}

// silent lists the nodes that the takeover asks and that have not answered.
func (t *Takeover) silent() []NodeID {
	asked := []NodeID{t.claim.Self}
	for _, id := range t.manifest.Set.Members {
		if id != t.claim.Self && !t.manifest.Sealed {
			asked = append(asked, id)
		}
	}
	return slices.DeleteFunc(asked, func(id NodeID) bool { _, ok := t.answerOf(id); return ok })
}

func (t *Takeover) answerOf(id NodeID) (Answer, bool) {
	for _, a := range t.answers {
		if a.Node == id {
			return a, true
		}
	}
	return Answer{}, false
}

// copyOf is what a node's answer offers as a source.
func (t *Takeover) copyOf(id NodeID) Lineage {
	if a, ok := t.answerOf(id); ok && a.counts() {
		return a.Lineage
	}
	return Lineage{}
}

func (t *Takeover) answered(now Time, a Answer) {
	if !slices.Contains(t.silent(), a.Node) || !a.Lineage.Valid() {
		return
	}
	if a.refuses() {
		// Only a newer manifest can have minted a higher epoch.
		t.restart()
		return
	}
	t.answers = append(t.answers, a)
	t.count(now)
}

// count tallies the vote (T4), and decides as soon as more answers could not make things cheaper.
func (t *Takeover) count(now Time) {
	if _, ok := t.answerOf(t.claim.Self); !ok {
		if now >= t.voteEnds {
			t.finish(GaveUp{"this node could not store its fence"})
		}
		return
	}
	if t.manifest.Sealed {
		t.fetch(t.manifest.Position())
		return
	}

	own := t.copyOf(t.claim.Self)
	verdict := Tally(t.manifest, own.Head(), t.answers)
	silent := t.silent()
	if verdict.Outcome == QuorumMiss {
		if now >= t.voteEnds || len(silent) == 0 {
			t.miss(verdict)
		}
		return
	}
	t.voteEnds = min(t.voteEnds, now+voteGrace)
	needsNothing := verdict.Outcome == Promoted && (!verdict.LeaderBehind || t.lacks(own, t.manifest.Lineage) == 0)
	mayHearMore := now < t.voteEnds &&
		slices.ContainsFunc(silent, func(id NodeID) bool { return !slices.Contains(t.unreachable, id) })
	if needsNothing || !mayHearMore {
		t.remedy(verdict)
	}
}

// remedy has a claimant that lacks something catch up, or stand aside (T5).
func (t *Takeover) remedy(verdict Verdict) {
	best := t.copyOf(verdict.MostComplete)
	target, whole := verdict.Candidate, t.manifest.Lineage
	if verdict.Outcome == CandidateBehindVoters {
		target, whole = best.Head(), best
	}
	if verdict.Outcome == CandidateBehindVoters || verdict.LeaderBehind {
		lacking := t.lacks(t.copyOf(t.claim.Self), whole)
		able := !t.claim.AcceptLoss && !slices.Contains(t.claim.Unable, verdict.MostComplete) &&
			slices.Contains(t.claim.Fleet.Live, verdict.MostComplete)
		if lacking > t.claim.Settings.CatchupBytes && able && t.lacks(best, whole) < lacking {
			t.finish(StandAside{verdict.MostComplete, verdict})
			return
		}
	}
	t.evidence = Evidence{From: t.manifest, Answers: t.answers, Verdict: verdict}
	if verdict.Outcome == CandidateBehindVoters {
		t.evidence.Refusal = &verdict
		t.evidence.Verdict = Tally(t.manifest, target, t.answers)
	}
	t.fetch(target)
}

// lacks estimates the bytes that must travel to turn have into want.
func (t *Takeover) lacks(have, want Lineage) uint64 {
	if _, keep, ok := have.Graft(want); ok {
		return want.Length - keep
	}
	return t.baseBytes + want.Length - want.Base().Length
}

// fetch lists the sources of target, nearest first, and tries the first.
func (t *Takeover) fetch(target Position) {
	self, m := t.claim.Self, t.manifest
	t.target, t.sources = target, nil
	own := t.copyOf(self)
	if own.Holds(target) {
		t.sources = append(t.sources, self)
	}
	inBucket := target == t.kept.Head()
	// A large base is served from the bucket at once, but from a peer only once it is copied (Q2).
	_, _, hasBase := own.Graft(m.Lineage)
	lazy := inBucket && !hasBase && t.claim.Settings.Packed && t.baseBytes > t.claim.Settings.CatchupBytes
	if lazy {
		t.sources = append(t.sources, "")
	}
	// A copy with every byte needs only the names of generations from the bucket.
	if !inBucket || t.lacks(own, m.Lineage) > 0 {
		for _, id := range m.Set.Members {
			mayHold := m.Sealed && slices.Contains(t.claim.Fleet.Live, id) || t.copyOf(id).Holds(target)
			if id != self && mayHold {
				t.sources = append(t.sources, id)
			}
		}
	}
	if inBucket && !lazy {
		t.sources = append(t.sources, "")
	}
	t.stage()
}
