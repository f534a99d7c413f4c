package protocol

import "slices"

// miss ends a vote that too few answered, unless a loss may be accepted (T8).
func (t *Takeover) miss(verdict Verdict) {
	if !t.claim.AcceptLoss {
		absent := slices.DeleteFunc(slices.Clone(t.manifest.Set.Members), func(id NodeID) bool {
			a, ok := t.answerOf(id)
			return ok && a.counts()
		})
		t.finish(Missed{verdict, absent})
		return
	}
	t.missed = &verdict
	t.salvage()
}

// salvage goes towards the old owner's packs. A pack never conflicts, so an owner
// that is only cut off must be told, once the manifest has a fence for it to find (P5).
func (t *Takeover) salvage() {
	switch {
	case !t.manifest.MayBePacked():
		t.acceptLoss(PacksRead{Lineage: t.manifest.Lineage})
	case !t.fenced:
		t.fenceBucket()
	default:
		t.phase = notifying
		t.emit(Notify{t.manifest.Packer})
	}
}

// acceptLoss goes on from the packs, or from a copy that is more complete (P3).
func (t *Takeover) acceptLoss(packs PacksRead) {
	copies := later(t.missed.Candidate, t.manifest.standing(t.copyOf(t.missed.MostComplete).Head()))
	target := later(copies, packs.Lineage.Head())
	if target.Length < packs.DamagedUpTo && !t.claim.AcceptDamage {
		t.finish(PacksDamaged{})
		return
	}
	t.kept = packs.Lineage
	t.evidence = Evidence{From: t.manifest, Answers: t.answers, Verdict: Tally(t.manifest, target, t.answers)}
	t.fetch(target)
}
