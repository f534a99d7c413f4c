package peer

import (
	"slices"
	"time"

	"github.com/coveydb/covey/internal/cluster/peer/pb"
	"github.com/coveydb/covey/internal/protocol"
)

const (
	// beatsPerSilence is how many heartbeats, at least, must go missing before a node is suspected.
	beatsPerSilence = 5
	// maxBeatInterval keeps the count of objects that they carry fresh.
	maxBeatInterval = 250 * time.Millisecond
)

func (n *Network) clock() time.Duration { return time.Since(n.began) }

// Refused reports whether the last try to connect to a node failed.
func (n *Network) Refused(id protocol.NodeID) bool {
	r := n.remote(id)
	return r != nil && r.refused.Load()
}

// Linked reports whether a call could be sent to a node now.
func (n *Network) Linked(id protocol.NodeID) bool {
	return n.pipe(id, CallLane) != nil && n.pipe(id, ProtocolLane) != nil
}

// Suspects reports whether this node finds another's connection refused, has
// not heard from it for too long, is not heard by it, or does not know it.
func (n *Network) Suspects(id protocol.NodeID) bool {
	r := n.remote(id)
	return id != n.Self && (r == nil || n.suspects(r))
}

func (n *Network) suspects(r *remote) bool {
	return r.refused.Load() || r.deaf.Load() || n.clock()-time.Duration(r.heard.Load()) > n.Silence
}

// Unheard reports whether another node's own messages have stopped coming. It may still answer this node's.
func (n *Network) Unheard(id protocol.NodeID) bool {
	r := n.remote(id)
	return r != nil && n.unheard(r, n.clock())
}

func (n *Network) unheard(r *remote, now time.Duration) bool {
	return now-time.Duration(r.reached.Load()) > n.Silence
}

// Accuses reports whether witness, which may be this node, suspects id (T11).
// The word of a witness that is itself suspected is too old to count.
func (n *Network) Accuses(witness, id protocol.NodeID) bool {
	if witness == n.Self {
		return n.Suspects(id)
	}
	r := n.remote(witness)
	if r == nil || n.suspects(r) {
		return false
	}
	return slices.Contains(r.said.Load().GetSuspects(), string(id))
}

// ReachedBy reports whether another node has a link to this one, and trusts it.
func (n *Network) ReachedBy(id protocol.NodeID) bool {
	r := n.remote(id)
	return r != nil && r.said.Load() != nil && !slices.Contains(r.said.Load().GetSuspects(), string(n.Self))
}

// Owns returns how many objects another node last said that it owns, if it has said.
func (n *Network) Owns(id protocol.NodeID) (objects int, known bool) {
	if r := n.remote(id); r != nil {
		if said := r.said.Load(); said != nil && said.Owned != nil {
			return int(said.GetOwned()), true
		}
	}
	return 0, false
}

func (n *Network) opinionChanged() {
	select {
	case n.reconsider <- struct{}{}:
	default:
	}
}

// beat tells every node that this one is alive, and whom it suspects.
func (n *Network) beat() {
	interval := min(n.Silence/beatsPerSilence, maxBeatInterval)
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for last := n.clock(); ; {
		select {
		case <-ticker.C:
		case <-n.reconsider:
		case <-n.ctx.Done():
			return
		}
		peers, now := *n.peers.Load(), n.clock()
		// If this node was itself held up, the silence that it found is its own.
		heldUp := now-last > n.Silence/2
		last = now
		heartbeat := &pb.Heartbeat{}
		if n.Owned != nil {
			heartbeat.Owned = new(uint32(n.Owned()))
		}
		for id, r := range peers {
			if heldUp {
				r.forgive(now)
			}
			if n.suspects(r) {
				heartbeat.Suspects = append(heartbeat.Suspects, string(id))
			}
			if n.unheard(r, now) {
				heartbeat.Unheard = append(heartbeat.Unheard, string(id))
			}
		}
		for id := range peers {
			n.Send(id, &pb.Message{Body: &pb.Message_Heartbeat{Heartbeat: heartbeat}})
		}
	}
}
