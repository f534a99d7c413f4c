package peer

import (
	"slices"
	"time"

	"github.com/coveydb/covey/internal/cluster/peer/pb"
	"github.com/coveydb/covey/internal/protocol"
)

// beatsPerSilence is how many heartbeats must go missing before a node is suspected.
const beatsPerSilence = 5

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
	suspects := r.suspects.Load()
	return suspects != nil && slices.Contains(*suspects, string(id))
}

func (n *Network) opinionChanged() {
	select {
	case n.reconsider <- struct{}{}:
	default:
	}
}

// beat tells every node that this one is alive, and whom it suspects.
func (n *Network) beat() {
	interval := n.Silence / beatsPerSilence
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
		for id, r := range peers {
			if heldUp {
				r.forgive(now)
			}
			if n.suspects(r) {
				heartbeat.Suspects = append(heartbeat.Suspects, string(id))
			}
			if now-time.Duration(r.reached.Load()) > n.Silence {
				heartbeat.Unheard = append(heartbeat.Unheard, string(id))
			}
		}
		for id := range peers {
			n.Send(id, &pb.Message{Body: &pb.Message_Heartbeat{Heartbeat: heartbeat}})
		}
	}
}
