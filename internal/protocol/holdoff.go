package protocol

import (
	"slices"
	"time"
)

// HoldOff is what a node remembers of standing aside for one object (T5). It
// keeps a refused claimant from winning the lease again and again while the
// replica that could take the object never gets it.
type HoldOff struct {
	to     NodeID
	until  Time
	unable []NodeID
}

// Observe learns from a takeover's last effect. Only a refusal starts a
// hold-off: a quorum miss names nobody who could do better.
func (h *HoldOff) Observe(now Time, last Effect, lease time.Duration) {
	if aside, ok := last.(StandAside); ok {
		h.to, h.until = aside.To, now+2*lease
		return
	}
	*h = HoldOff{}
}

// Active returns the replica that calls go to while this node must not claim.
func (h *HoldOff) Active(now Time) (to NodeID, active bool) {
	if h.to == "" || now >= h.until {
		return "", false
	}
	return h.to, true
}

// SawHolder ends the hold-off, because another node has the lease.
func (h *HoldOff) SawHolder() { *h = HoldOff{} }

// CannotTake records that a replica will not take the object. If the hold-off
// was for it, the hold-off ends, and the next takeover catches up instead.
func (h *HoldOff) CannotTake(node NodeID) {
	if h.to == node {
		h.to = ""
	}
	if !slices.Contains(h.unable, node) {
		h.unable = append(h.unable, node)
	}
}

// Unable lists the replicas that the next takeover must not stand aside for.
func (h *HoldOff) Unable() []NodeID { return slices.Clone(h.unable) }
