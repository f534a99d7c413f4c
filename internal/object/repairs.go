package object

import (
	"slices"
	"time"

	"github.com/coveydb/covey/internal/clock"
	"github.com/coveydb/covey/internal/protocol"
)

// A repair is three swaps, a fold and a lay. Thousands at once would starve the nodes that are left
// until etcd gave some of them up for dead too, and each of those would start thousands more.
const (
	maxRepairs = 4
	// repairTime is how long one keeps its turn. A large copy is then laid beside the next repairs.
	repairTime                      = 2 * time.Second
	firstRepairPoll, lastRepairPoll = 2 * time.Millisecond, 100 * time.Millisecond
)

// nudge wakes a chore, or has it run once more.
func nudge(wanted chan<- struct{}) {
	select {
	case wanted <- struct{}{}:
	default:
	}
}

// runRepairs checks every set against the live nodes, whenever those have changed (S3).
func (t *Table) runRepairs() {
	for t.Clock.Wait(t.ctx, t.repairsWanted) == nil {
		// Not Residencies, which leaves out one whose claim has yet to report it.
		var all []*Residency
		for _, o := range t.all() {
			o.handleCalmly(func() {
				if o.residency != nil {
					all = append(all, o.residency)
				}
			})
		}
		clock.Each(t.Clock, maxRepairs, all, (*Residency).repair)
	}
}

// repair waits. It goes by the nodes as they are at its turn, so one that is back by then keeps its copy.
func (r *Residency) repair() {
	o, changes := r.o, false
	o.handle(func() {
		fleet, set := o.Members.Fleet(), r.machine.Manifest().Set
		changes = !set.Repaired(o.name, o.Self, fleet, o.Settings.Replicas).Equal(set)
		r.step(protocol.MembershipChanged{Fleet: fleet})
	})
	for pause, ends := firstRepairPoll, o.Clock.Now()+repairTime; changes && o.Clock.Now() < ends && clock.Sleep(r.ctx, o.Clock, pause); pause = min(2*pause, lastRepairPoll) {
		o.handle(func() {
			lags := func(id protocol.NodeID) bool { return !r.machine.InStep(id) && !o.Members.Suspects(id) }
			changes = r.machine.Changing() || slices.ContainsFunc(r.machine.Manifest().Set.Members, lags)
		})
	}
}
