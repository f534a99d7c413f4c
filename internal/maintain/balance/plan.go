package balance

import (
	"cmp"
	"slices"

	"github.com/coveydb/covey/internal/protocol"
)

// placed is a resident object, and its set with the owner first.
type placed struct {
	name string
	set  []protocol.NodeID
}

// planner evens out owners and copies, with few moves. It never narrows the zones that a set spans.
type planner struct {
	// takers are the nodes that share the objects. What any other has is left alone.
	takers        []protocol.NodeID
	zones         map[protocol.NodeID]string
	objects       []placed
	owned, copies map[protocol.NodeID]int
}

// plan returns the objects as they should be, in the same order.
func plan(objects []placed, takers []protocol.NodeID, zones map[protocol.NodeID]string) []placed {
	p := &planner{takers: takers, zones: zones}
	for _, o := range objects {
		p.objects = append(p.objects, placed{o.name, slices.Clone(o.set)})
	}
	if p.owned, p.copies = count(objects); len(takers) > 0 {
		// An heir that has a copy already costs no copying.
		p.evenOwners(func(o placed, id protocol.NodeID) bool { return slices.Contains(o.set, id) })
		p.evenOwners(func(placed, protocol.NodeID) bool { return true })
		// Only from the crowded at first, or copies would make way for each other.
		for p.evenCopies(p.total(p.copies) / len(takers)) {
		}
		for p.evenCopies(0) {
		}
	}
	return p.objects
}

func count(objects []placed) (owned, copies map[protocol.NodeID]int) {
	owned, copies = map[protocol.NodeID]int{}, map[protocol.NodeID]int{}
	for _, o := range objects {
		owned[o.set[0]]++
		for _, id := range o.set {
			copies[id]++
		}
	}
	return owned, copies
}

func (p *planner) total(counts map[protocol.NodeID]int) (sum int) {
	for _, id := range p.takers {
		sum += counts[id]
	}
	return sum
}

// lightest returns the taker with the least, among those that suit.
func (p *planner) lightest(counts map[protocol.NodeID]int, suits func(protocol.NodeID) bool) (found protocol.NodeID) {
	for _, id := range p.takers {
		if (found == "" || counts[id] < counts[found]) && suits(id) {
			found = id
		}
	}
	return found
}

func (p *planner) evenOwners(suits func(placed, protocol.NodeID) bool) {
	total := p.total(p.owned)
	low, high := total/len(p.takers), (total+len(p.takers)-1)/len(p.takers)
	for _, quota := range []int{high, low} {
		for _, o := range p.objects {
			owner := o.set[0]
			if p.owned[owner] <= quota || !slices.Contains(p.takers, owner) {
				continue
			}
			if heir := p.lightest(p.owned, func(id protocol.NodeID) bool { return suits(o, id) }); heir != "" && p.owned[heir] < quota {
				p.promote(o, heir)
			}
		}
	}
}

func (p *planner) promote(o placed, heir protocol.NodeID) {
	p.owned[o.set[0]]--
	p.owned[heir]++
	if !slices.Contains(o.set, heir) {
		// One member always makes way with no harm: one of the heir's zone, if there is any.
		leavers := slices.DeleteFunc(slices.Clone(o.set), func(id protocol.NodeID) bool { return !p.keepsZones(o, id, heir) })
		p.replace(o, slices.MaxFunc(leavers, func(a, b protocol.NodeID) int { return cmp.Compare(p.copies[a], p.copies[b]) }), heir)
	}
	i := slices.Index(o.set, heir)
	o.set[0], o.set[i] = o.set[i], o.set[0]
}

// evenCopies makes one pass, and takes copies only from nodes that have more than floor.
func (p *planner) evenCopies(floor int) (changed bool) {
	for _, o := range p.objects {
		for _, from := range o.set[1:] {
			if p.copies[from] <= floor || !slices.Contains(p.takers, from) {
				continue
			}
			to := p.lightest(p.copies, func(id protocol.NodeID) bool { return !slices.Contains(o.set, id) && p.keepsZones(o, from, id) })
			if to != "" && p.copies[from]-p.copies[to] > 1 {
				p.replace(o, from, to)
				changed = true
			}
		}
	}
	return changed
}

func (p *planner) keepsZones(o placed, from, to protocol.NodeID) bool {
	inZoneOf := func(node protocol.NodeID) (members int) {
		for _, id := range o.set {
			if p.zones[id] == p.zones[node] {
				members++
			}
		}
		return members
	}
	return p.zones[from] == p.zones[to] || inZoneOf(to) < inZoneOf(from)
}

func (p *planner) replace(o placed, from, to protocol.NodeID) {
	o.set[slices.Index(o.set, from)] = to
	p.copies[from]--
	p.copies[to]++
}
