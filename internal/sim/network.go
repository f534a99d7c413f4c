package sim

import (
	"time"

	"github.com/coveydb/covey/internal/protocol"
)

// send carries a message to the same object on another node, where deliver
// runs: late, twice or never. A message can outlive a restart at either end,
// but never reaches a node with another id. If the connection is refused,
// refused (which may be nil) runs at the sender.
func (t *tenant) send(to protocol.NodeID, deliver func(peer *tenant), refused func()) {
	w, peer := t.w, t.w.byID[to].tenants[t.object.index]
	arrive := func() { deliver(peer) }
	if peer == t {
		t.node.after(0, arrive)
		return
	}
	cutFor := max(0, w.cutUntil[t.node.machine][peer.node.machine]-w.now)
	switch {
	case !peer.node.up || cutFor > 0 && w.chance(0.7):
		if refused != nil && !w.chance(0.3) {
			t.node.after(w.within(time.Millisecond), refused)
		}
		return
	case w.chance(w.weather.lost):
		t.logf("    (a message to %s is lost)", to)
		return
	case w.chance(w.weather.repeated):
		w.schedule(&step{at: w.now + cutFor + w.aWhile(), node: peer.node, do: arrive})
	}
	// What a partition does not drop, it holds back until it ends.
	w.schedule(&step{at: w.now + cutFor + w.latency(time.Millisecond, w.weather.late), node: peer.node, do: arrive})
}

// hears reports whether messages from other reach n.
func (n *node) hears(other *node) bool {
	return other.running() && n.w.cutUntil[other.machine][n.machine] <= n.w.now
}
