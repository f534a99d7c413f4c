package catalog

import (
	"context"
	"slices"
	"time"

	"github.com/coveydb/covey/internal/node"
)

// peer is what a catalog has heard from one run of a node, which may be its own.
type peer struct {
	node.NodeStatus
	cursor cursor
	live   map[string]live

	// pending is nil unless a question is out. It outlasts a sync that does not wait for it.
	pending chan node.Reply[news]
	// asked is the number of the pull that put the last question, and answered that of the last one with an answer.
	asked, answered uint64
	heardAt         time.Time
	// silent spares later syncs the wait, until the node answers again.
	silent bool
}

// pull takes the news of every node that answers in time, and reports whether all did.
func (s *syncer) pull(ctx context.Context, thorough bool) (complete bool) {
	s.pulls++
	s.followMembership()
	patience := s.timing.patience
	if thorough {
		patience = s.timing.ask
	}
	waiting, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for _, p := range s.peers {
		// An answer to an earlier pull's question may predate this one's callers.
		if len(p.pending) > 0 {
			s.hear(p, <-p.pending)
		}
		s.ask(ctx, p)
	}
	complete = true
	for _, p := range s.peers {
		for p.pending != nil && p.Reachable && (thorough || !p.silent) && s.await(waiting, p) && p.asked != s.pulls {
			s.ask(ctx, p)
		}
		if p.answered != s.pulls {
			p.silent, complete = true, false
		}
	}
	return complete
}

// followMembership calls for a listing at any change, since a node that has left cannot tell of its last swaps.
func (s *syncer) followMembership() {
	nodes := s.node.Nodes()
	for id, p := range s.peers {
		if !slices.ContainsFunc(nodes, func(n node.NodeStatus) bool { return n.ID == id && n.Started.Equal(p.Started) }) {
			s.forgetLive(p)
			delete(s.peers, id)
			s.mustList = true
		}
	}
	for _, n := range nodes {
		if s.peers[n.ID] == nil {
			s.peers[n.ID], s.mustList = &peer{live: map[string]live{}}, true
		}
		s.peers[n.ID].NodeStatus = n
	}
}

func (s *syncer) ask(ctx context.Context, p *peer) {
	if p.pending != nil {
		return
	}
	pending, status, since := make(chan node.Reply[news], 1), p.NodeStatus, p.cursor
	p.pending, p.asked = pending, s.pulls
	s.asking.Go(func() { pending <- node.AskOne[news](ctx, s.node, status, s.timing.ask, topic, since) })
}

// await reports whether a reply came. One that is there counts, even if another node has used up the time.
func (s *syncer) await(ctx context.Context, p *peer) bool {
	select {
	case reply := <-p.pending:
		s.hear(p, reply)
	case <-ctx.Done():
		if len(p.pending) == 0 {
			return false
		}
		s.hear(p, <-p.pending)
	}
	return true
}

func (s *syncer) hear(p *peer, reply node.Reply[news]) {
	if p.pending, p.silent = nil, reply.Err != nil; p.silent {
		return
	}
	n := reply.Answer
	p.cursor, p.answered, p.heardAt = n.Next, p.asked, time.Now()
	if n.Gap {
		s.forgetLive(p)
		s.mustList = true
	}
	for _, name := range n.Swapped {
		s.manifests.markDue(name)
	}
	for _, name := range n.Ended {
		delete(p.live, name)
		s.touched.add(name)
	}
	for _, l := range n.Live {
		p.live[l.Name] = l
		s.touched.add(l.Name)
	}
}

func (s *syncer) forgetLive(p *peer) {
	for name := range p.live {
		s.touched.add(name)
	}
	p.live = map[string]live{}
}

// longSilent reports whether only a listing would show what some node has been doing.
func (s *syncer) longSilent() bool {
	for _, p := range s.peers {
		if time.Since(p.heardAt) >= s.timing.silence {
			return true
		}
	}
	return false
}
