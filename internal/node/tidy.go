package node

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/coveydb/covey/internal/bucket"
	"github.com/coveydb/covey/internal/protocol"
)

const (
	tidyInterval = 250 * time.Millisecond
	// orphanLinger lets calls that were waiting out a failover reach an adopted
	// object before it is sealed, and has to be opened a second time.
	orphanLinger = 8 * time.Second
	// bucketTrust is how long one write to the bucket vouches for the next.
	bucketTrust = 2 * tidyInterval
)

// tidy does the node's routine chores.
func (n *Node) tidy() {
	var seals errgroup.Group
	seals.SetLimit(maxSeals)
	defer func() { _ = seals.Wait() }()
	dead := map[protocol.NodeID]bool{}
	// A route must outlive a hold-off.
	routeLifetime, aged := max(time.Minute, 2*n.settings.NodeTTL), time.Now()

	for pause(n.ctx, tidyInterval) {
		dead = n.noticeDeaths(dead)
		n.replica.CloseIdleReaders()
		if time.Since(aged) > routeLifetime {
			n.routes.age()
			aged = time.Now()
		}
		if due := n.dueForSeal(); len(due) > 0 && n.bucketTakesWrites() {
			for _, candidate := range due {
				seals.Go(func() error {
					// Time has passed, and a call may have come.
					if candidate.resident.Idle() >= candidate.idle && n.ctx.Err() == nil {
						n.seal(candidate.slot)
					}
					return nil
				})
			}
		}
	}
}

// noticeDeaths looks for orphans as soon as a node is surely dead, rather than when its leases lapse.
func (n *Node) noticeDeaths(known map[protocol.NodeID]bool) map[protocol.NodeID]bool {
	dead := map[protocol.NodeID]bool{}
	for _, node := range n.members.current.Load().nodes {
		if n.surelyDead(node.ID) {
			if dead[node.ID] = true; !known[node.ID] {
				n.requestScan()
			}
		}
	}
	return dead
}

func (n *Node) surelyDead(id protocol.NodeID) bool {
	return n.members.current.Load().replaced[id] || n.network.Refused(id) && n.accusedByTwo(id)
}

type idleSlot struct {
	*slot
	idle time.Duration
}

// dueForSeal lists the objects that have been idle too long, the idlest of too
// many, and all of them if the disk is failing and another node could do better.
func (n *Node) dueForSeal() []idleSlot {
	handOver := n.store.Health() != nil &&
		slices.ContainsFunc(n.members.Live(), func(id protocol.NodeID) bool { return id != n.id && n.takesCalls(id) })
	var due, rest []idleSlot
	for _, s := range n.slots.residents() {
		switch idle := s.resident.Idle(); {
		case s.sealing.Load():
		case handOver:
			due = append(due, idleSlot{s, 0})
		case idle >= n.settings.Idle, s.orphan.Load() && idle >= orphanLinger:
			due = append(due, idleSlot{s, idle})
		default:
			rest = append(rest, idleSlot{s, idle})
		}
	}
	if surplus := len(rest) - n.settings.MaxResident; surplus > 0 {
		slices.SortFunc(rest, func(a, b idleSlot) int { return cmp.Compare(b.idle, a.idle) })
		due = append(due, rest[:surplus]...)
	}
	return due
}

// bucketTakesWrites keeps objects resident through an outage: a seal that cannot
// land would stop them, and nobody could open them again.
func (n *Node) bucketTakesWrites() bool {
	if time.Since(time.Unix(0, n.bucketWritten.Load())) < bucketTrust {
		return true
	}
	ctx, cancel := context.WithTimeout(n.ctx, n.settings.AckGate)
	defer cancel()
	return bucket.TakesWrites(ctx, n.bucket)
}

// bucketAnswered sees the outcome of every request to the bucket.
func (n *Node) bucketAnswered(op, _ string, bytes int, err error) {
	n.metrics.bucketRequest(op, bytes, err)
	switch {
	case op != bucket.OpSwap || errors.Is(err, bucket.ErrConflict):
	case err == nil:
		n.bucketWritten.Store(time.Now().UnixNano())
	default:
		n.bucketWritten.Store(0)
	}
}
