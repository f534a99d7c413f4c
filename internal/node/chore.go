package node

import (
	"context"
	"maps"
	"time"

	"github.com/coveydb/covey/internal/clock"
	"github.com/coveydb/covey/internal/protocol"
)

const (
	// choreTick is how often the membership is looked at, which costs no request.
	choreTick = 250 * time.Millisecond
	// frozenTime is a delay of the tick in which a node may have come and gone unseen.
	frozenTime = time.Second
)

// Membership is what a Node knows of the others.
type Membership interface {
	Nodes() []NodeStatus
	Responsible(chore string) bool
}

// WatchChore calls changed whenever this node takes on a chore and, while it has it, whenever
// another node may have gone with what it knew. It returns when ctx ends.
func WatchChore(ctx context.Context, m Membership, chore string, changed func()) {
	type incarnation struct {
		id                    protocol.NodeID
		started, registration int64
	}
	var seen map[incarnation]bool
	for {
		// Left empty while it is not responsible, so that becoming so is a change too.
		reachable := map[incarnation]bool{}
		if m.Responsible(chore) {
			for _, n := range m.Nodes() {
				reachable[incarnation{n.ID, n.Started.UnixNano(), n.Registration}] = n.Reachable
			}
			if !maps.Equal(reachable, seen) {
				changed()
			}
		}
		seen = reachable
		// The wall clock, since the monotonic one stops in a suspended machine.
		slept := time.Now().Round(0)
		if !clock.Sleep(ctx, clock.Real, choreTick) {
			return
		}
		if time.Since(slept) > choreTick+frozenTime {
			seen = nil
		}
	}
}
