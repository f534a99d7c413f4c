package protocol_test

import (
	"testing"
	"time"

	. "github.com/coveydb/covey/internal/protocol"
)

const lease = 10 * time.Second

// heldFor is the node that a hold-off sends calls to, or empty.
func heldFor(h *HoldOff, now Time) NodeID {
	to, _ := h.Active(now)
	return to
}

func refused() *HoldOff {
	h := &HoldOff{}
	h.Observe(0, StandAside{To: b}, lease)
	return h
}

func TestT5ARefusalAsksForAHoldOffAndAQuorumMissDoesNot(t *testing.T) {
	want(t, "after a refusal", heldFor(refused(), 0), b)
	h := &HoldOff{}
	h.Observe(0, Missed{Verdict: Verdict{MostComplete: b}}, lease)
	want(t, "after a miss", heldFor(h, 0), "")
}

func TestT5OneRefusalFundsOneHoldOffOfTwoLeaseLifetimes(t *testing.T) {
	h := refused()
	for now := Time(0); now < 2*lease; now += time.Second {
		want(t, "while calls keep coming", heldFor(h, now), b)
	}
	want(t, "just before the end", heldFor(h, 2*lease-1), b)
	want(t, "at the end", heldFor(h, 2*lease), "")

	h.Observe(2*lease, GaveUp{}, lease)
	want(t, "after a takeover with no refusal", heldFor(h, 2*lease), "")
	h.Observe(3*lease, StandAside{To: c}, lease)
	want(t, "after a second refusal", heldFor(h, 5*lease-1), c)
}

func TestT5SeeingAnotherHolderClearsTheHoldOff(t *testing.T) {
	h := refused()
	h.SawHolder()
	want(t, "hold-off", heldFor(h, 0), "")
}

func TestT5ACandidateCatchesUpWhenTheReplicaCannotTakeTheObject(t *testing.T) {
	h := refused()
	h.CannotTake(d)
	want(t, "after news of another node", heldFor(h, 0), b)
	h.CannotTake(b)
	want(t, "after news of B", heldFor(h, 0), "")

	s := shortCandidate(t)
	s.settings.CatchupBytes = 0
	x := s.claim(c, func(claim *Claim) { claim.Unable = h.Unable() })
	x.ask(b, c)
	want(t, "head", x.finish().Head(), at(2, 2, 101))
}

func TestT5ACandidateThatAlwaysWinsTheLeaseCannotStarveTheEligibleReplica(t *testing.T) {
	s := shortCandidate(t)
	s.settings.CatchupBytes = 0
	holdOffs := map[NodeID]*HoldOff{b: {}, c: {}}
	var claimants []NodeID
	for range 10 {
		// Both want the lease, and C gets it whenever it tries.
		winner := c
		if heldFor(holdOffs[c], s.now) != "" {
			winner = b
		}
		claimants = append(claimants, winner)
		x := s.claim(winner)
		x.ask(b, c)
		x.wait()
		aside, stoodAside := take[StandAside](x.actor)
		if !stoodAside {
			want(t, "head", x.finish().Head(), at(2, 2, 101))
			break
		}
		holdOffs[winner].Observe(s.now, aside, lease)
		// B is slow: it needs a whole lease lifetime to get there.
		s.now += lease
	}
	want(t, "claimants", claimants, []NodeID{c, b})
}
