package balance

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/coveydb/covey/internal/protocol"
)

// grown returns objects that were placed on the first nodes of a fleet, whose i-th node is in zone i%zones.
func grown(r *rand.Rand, objects, first, nodes, zones int) ([]placed, protocol.Fleet) {
	fleet := protocol.Fleet{Zones: map[protocol.NodeID]string{}}
	for i := range nodes {
		id := protocol.NodeID(fmt.Sprint("n", i))
		fleet.Live, fleet.Zones[id] = append(fleet.Live, id), fmt.Sprint(i%zones)
	}
	early := protocol.Fleet{Live: fleet.Live[:first], Zones: fleet.Zones}
	var all []placed
	for i := range objects {
		name := fmt.Sprint("o", i)
		all = append(all, placed{name, protocol.PickSet(name, early.Live[r.IntN(1+r.IntN(first))], early, 3).Members})
	}
	return all, fleet
}

func spread(counts map[protocol.NodeID]int, nodes []protocol.NodeID) int {
	var all []int
	for _, id := range nodes {
		all = append(all, counts[id])
	}
	return slices.Max(all) - slices.Min(all)
}

func TestAPlanIsEvenKeepsTheZonesAndIsFinal(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	for range 300 {
		zones := []int{1, 3, 4}[r.IntN(3)]
		nodes := max(zones, 3) * (1 + r.IntN(4))
		first := max(zones, 3) + r.IntN(nodes-max(zones, 3)+1)
		before, fleet := grown(r, r.IntN(400), first, nodes, zones)
		after, what := plan(before, fleet.Live, fleet.Zones), fmt.Sprintf("%d objects from %d to %d nodes in %d zones", len(before), first, nodes, zones)

		owned, copies := count(after)
		if spread(owned, fleet.Live) > 1 || spread(copies, fleet.Live) > 2 {
			t.Fatalf("%s: owners %v, copies %v", what, owned, copies)
		}
		for _, o := range after {
			// An owner changes any set that it is given to one that spans the zones.
			if set := (protocol.Set{Members: o.set, Quorum: 2}); !set.Repaired(o.name, o.set[0], fleet, 3).Equal(set) {
				t.Fatalf("%s: %v would not be kept", what, o)
			}
		}
		if again := plan(after, fleet.Live, fleet.Zones); fmt.Sprint(again) != fmt.Sprint(after) {
			t.Fatalf("%s: a second plan moves more", what)
		}
	}
}

func TestAPlanCopiesLittleMoreThanTheNewNodesLack(t *testing.T) {
	before, fleet := grown(rand.New(rand.NewPCG(1, 1)), 900, 3, 9, 1)
	copied := 0
	for i, o := range plan(before, fleet.Live, fleet.Zones) {
		copied += len(slices.DeleteFunc(o.set, func(id protocol.NodeID) bool { return slices.Contains(before[i].set, id) }))
	}
	if least := 6 * 300; copied < least || copied > least+least/20 {
		t.Errorf("%d copies were made, and %d are needed", copied, least)
	}
}

func TestANodeThatTakesNothingGetsNothing(t *testing.T) {
	before, fleet := grown(rand.New(rand.NewPCG(1, 1)), 100, 3, 5, 1)
	_, copies := count(plan(before, fleet.Live[:4], fleet.Zones))
	if got := slices.Sorted(maps.Keys(copies)); !slices.Equal(got, fleet.Live[:4]) {
		t.Errorf("the copies are on %v", got)
	}
}
