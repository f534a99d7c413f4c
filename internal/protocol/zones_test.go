package protocol_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	. "github.com/coveydb/covey/internal/protocol"
)

// inZones puts node i into the zone that is the i-th letter of layout.
func inZones(layout string) Fleet {
	fleet := Fleet{Live: nodes(len(layout)), Zones: map[NodeID]string{}}
	for i, id := range fleet.Live {
		fleet.Zones[id] = layout[i : i+1]
	}
	return fleet
}

func zonesSpanned(ids []NodeID, fleet Fleet) int {
	zones := map[string]bool{}
	for _, id := range ids {
		zones[fleet.Zones[id]] = true
	}
	return len(zones)
}

func TestS1ASetSpansAsManyZonesAsItCanAndS3ThenStays(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	for i := range 5000 {
		layout := make([]byte, 1+r.IntN(9))
		for j := range layout {
			layout[j] = byte('x' + r.IntN(1+i%4))
		}
		fleet, replicas, object := inZones(string(layout)), 1+r.IntN(5), fmt.Sprint(i)
		old := Set{Members: slices.DeleteFunc(nodes(12), func(NodeID) bool { return r.IntN(3) > 0 })}
		set := old.Repaired(object, a, fleet, replicas)
		what := fmt.Sprintf("%v from %v in %s", set, old, layout)
		want(t, "the size of "+what, len(set.Members), min(replicas, len(layout)))
		want(t, "the zones of "+what, zonesSpanned(set.Members, fleet), min(replicas, zonesSpanned(fleet.Live, fleet)))
		want(t, "a second repair of "+what, set.Repaired(object, a, fleet, replicas).Equal(set), true)
	}
}

func TestS3AZoneThatReturnsTakesOneCopy(t *testing.T) {
	set := PickSet("x", a, inZones("xxyy"), 3)
	want(t, "in two zones", set.QuorumInOneZone(inZones("xxyy").Zones), true)
	fleet := inZones("xxyyz")
	repaired := set.Repaired("x", a, fleet, 3)
	want(t, "in three zones", repaired.QuorumInOneZone(fleet.Zones), false)
	want(t, "newcomers", slices.DeleteFunc(repaired.Members, set.Has), []NodeID{"E"})

	fleet = inZones("xxxyyyzzz")
	want(t, "five copies in three zones", PickSet("x", a, fleet, 5).QuorumInOneZone(fleet.Zones), false)
}

func TestS1ANodeThatIsShortOfDiskKeepsItsCopiesAndGetsNoMore(t *testing.T) {
	fleet := inZones("xyzy")
	fleet.Full = []NodeID{c}
	want(t, "a new set", PickSet("x", a, fleet, 3).Equal(Set{Members: []NodeID{a, b, d}, Quorum: 2}), true)
	old := Set{Members: []NodeID{a, b, c}, Quorum: 2}
	want(t, "an old set", old.Repaired("x", a, fleet, 3).Equal(old), true)
}

func TestS5AGuestIsSentEverythingAndCountsForNothing(t *testing.T) {
	s := newStory(t, a, b, c)
	o := s.create()
	o.write(100, b, c)
	o.step(Invite{Guests: []NodeID{d}})
	o.fly(d)
	want(t, "the guest", s.head(d), at(1, 1, 100))
	o.write(50, d)
	want(t, "the watermark with the owner and the guest", o.Watermark(), at(1, 1, 100))
	if o.read(d) == 0 {
		t.Error("a guest confirmed a read")
	}
	o.fly(b)
	want(t, "the watermark with a member", o.Watermark(), at(1, 1, 150))
	expectNo[Swap](o.actor)

	o.step(Rearrange{Members: []NodeID{a, b, d}, Fleet: Fleet{Live: nodes(4)}})
	o.swap()
	want(t, "the set", s.bucket.Set.Equal(Set{Members: []NodeID{a, b, d}, Quorum: 2}), true)
}

func TestS1ATakeoverKeepsTheReplicasWhateverTheirRank(t *testing.T) {
	s := newStory(t, a, b, c)
	s.create().write(100, b, c)
	s.live = nodes(20)
	s.takeOver(d, b, c)
	want(t, "the set", s.bucket.Set.Equal(Set{Members: []NodeID{d, b, c}, Quorum: 2}), true)
}

func TestAMemberThatHasEverythingIsInStepAfterALateFailure(t *testing.T) {
	o := newStory(t, a, b, c).create()
	o.write(100, b, c)
	o.step(Replied{From: c, Reply: Reply{Kind: Failed, Epoch: 1}})
	want(t, "with everything", o.InStep(c), true)
	o.write(50, b)
	want(t, "once it lacks a write", o.InStep(c), false)
}
