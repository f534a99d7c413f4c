package protocol

import "fmt"

// Outcome is the result of a vote.
type Outcome string

// The outcomes of a vote.
const (
	Promoted              Outcome = "Promoted"
	CandidateBehindVoters Outcome = "CandidateBehindVoters"
	// QuorumMiss is no verdict: too few members answered.
	QuorumMiss Outcome = "QuorumMiss"
)

// Verdict is a counted vote.
type Verdict struct {
	Outcome Outcome `json:"outcome"`
	// Candidate is the position that the claimant stood on.
	Candidate Position `json:"candidate"`
	// LeaderBehind is set if that is the bucket's position, because the
	// claimant's own copy is below it.
	LeaderBehind bool `json:"leader_behind,omitempty"`
	Answers      int  `json:"answers"`
	Votes        int  `json:"votes"`
	Required     int  `json:"required"`
	// MostComplete is the member with the highest copy, if any has one.
	MostComplete NodeID `json:"most_complete,omitempty"`
}

func (v Verdict) String() string {
	return fmt.Sprintf("%s with %d of %d votes from %d answers", v.Outcome, v.Votes, v.Required, v.Answers)
}

// Evidence is all that a takeover's verdict rested on (T9).
type Evidence struct {
	// From is the manifest that was voted on.
	From    Manifest `json:"from"`
	Answers []Answer `json:"answers"`
	// Refusal is the verdict that the claimant caught up from, if it had to.
	Refusal *Verdict `json:"refusal,omitempty"`
	Verdict Verdict  `json:"verdict"`
	// Source is the node whose copy was taken up, or empty for the bucket's.
	Source NodeID `json:"source,omitempty"`
}

// Tally counts the vote for a claimant whose copy is at own (T4). There is at
// most one answer from each node.
func Tally(m Manifest, own Position, answers []Answer) Verdict {
	v := Verdict{Candidate: m.standing(own), Required: m.Set.Votes()}
	v.LeaderBehind = v.Candidate != own
	var highest Position
	for _, a := range answers {
		if !m.Set.Has(a.Node) || !a.counts() {
			continue
		}
		v.Answers++
		head := a.Lineage.Head()
		if !v.Candidate.Before(m.standing(head)) {
			v.Votes++
		}
		if head.Epoch <= m.Epoch && highest.Before(head) {
			highest, v.MostComplete = head, a.Node
		}
	}
	switch {
	case v.Votes >= v.Required:
		v.Outcome = Promoted
	case v.Answers >= v.Required:
		v.Outcome = CandidateBehindVoters
	default:
		v.Outcome = QuorumMiss
	}
	return v
}

// standing is what a copy at p is worth: only a copy under the manifest's
// epoch can hold anything beyond the bucket.
func (m Manifest) standing(p Position) Position {
	if p.Epoch != m.Epoch {
		return m.Position()
	}
	return later(p, m.Position())
}

func (a Answer) refuses() bool { return a.Fence > a.Epoch }

func (a Answer) counts() bool { return !a.refuses() && !a.Abstains }
