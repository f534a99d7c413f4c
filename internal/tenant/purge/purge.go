// Package purge takes purged objects off a node's disk, and passes the word on until every node has it (P8).
package purge

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/coveydb/covey/internal/archive/pack"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/clock"
	"github.com/coveydb/covey/internal/cluster/membership"
	"github.com/coveydb/covey/internal/cluster/peer"
	"github.com/coveydb/covey/internal/cluster/peer/pb"
	"github.com/coveydb/covey/internal/cluster/placement"
	"github.com/coveydb/covey/internal/protocol"
)

const (
	// retryInterval is also how long a node has to answer.
	retryInterval = time.Second
	// gatherTime lets a run of purges share messages.
	gatherTime = 250 * time.Millisecond
	// lateTime is past the second rewrite of the bucket's packs (P7).
	lateTime = 40 * time.Second
	// maxRemembered bounds the purges that a node remembers, and maxAtOnce those in one message.
	maxRemembered, maxAtOnce = 100_000, 2_000
	erasers                  = 8
)

// Options are what a Purger needs of its node.
type Options struct {
	Self    protocol.NodeID
	Clock   clock.Clock
	Members *membership.Members
	Peers   peer.Requester
	Packs   *pack.Store
	// Lifetime is how long a copy that no word reaches can stay on a disk (M1).
	Lifetime time.Duration
	// Erase waits while it lets go of all that the node has of an object from before an epoch, and reports whether it could.
	Erase func(object string, before protocol.Epoch) bool
}

// Purger is one node's part in every purge.
type Purger struct {
	Options
	wake chan struct{}

	mu sync.Mutex
	// recent is in the order of its serials. known has the newest epoch of each of its objects.
	recent []*purge
	known  map[string]protocol.Epoch
	serial uint64

	// told has the last serial that each run of a node has answered. It belongs to Run.
	told map[nodeRun]uint64
}

type purge struct {
	pack.Purged
	serial uint64
	// until is when the word need go no further.
	until time.Duration
	// done belongs to Run.
	done bool
}

// nodeRun tells a node's runs apart: one that has restarted may not have acted on what it was told.
type nodeRun struct {
	id      protocol.NodeID
	started int64
}

func runOf(n placement.Node) nodeRun { return nodeRun{n.ID, n.Started.UnixNano()} }

// New returns a purger that only takes note until Run.
func New(options Options) *Purger {
	return &Purger{Options: options, wake: make(chan struct{}, 1), known: map[string]protocol.Epoch{}, told: map[nodeRun]uint64{}}
}

// Announce has every node take off its disk what an object held before the epoch of its purge,
// which must have landed. It waits a short while, so that the word outlives this node.
func (p *Purger) Announce(ctx context.Context, object string, before protocol.Epoch) {
	p.Notice(object, before)
	word, nodes := []*pb.Purge{wordOf(object, before, p.Lifetime)}, p.Members.Nodes()
	clock.Each(p.Clock, len(nodes), nodes, func(n placement.Node) { p.tell(ctx, n.ID, word) })
}

func wordOf(object string, before protocol.Epoch, lifetime time.Duration) *pb.Purge {
	return &pb.Purge{Object: object, Before: uint64(before), LifetimeMillis: uint64(max(lifetime, 0).Milliseconds())}
}

// Notice takes a purge that this node has learnt of by itself. It never waits.
func (p *Purger) Notice(object string, before protocol.Epoch) { p.add(object, before, p.Lifetime) }

// Hear takes word of purges from another node. It never waits.
func (p *Purger) Hear(all []*pb.Purge) {
	for _, m := range all {
		if call.IsObjectName(m.GetObject()) {
			lifetime := time.Duration(min(m.GetLifetimeMillis(), uint64(p.Lifetime.Milliseconds()))) * time.Millisecond
			p.add(m.GetObject(), protocol.Epoch(m.GetBefore()), lifetime)
		}
	}
}

func (p *Purger) add(name string, before protocol.Epoch, lifetime time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if before <= p.known[name] {
		return
	}
	p.serial++
	p.known[name] = before
	p.recent = append(p.recent, &purge{Purged: pack.Purged{Object: name, Epoch: before}, serial: p.serial, until: p.Clock.Now() + lifetime})
	select {
	case p.wake <- struct{}{}:
	default:
	}
}

// current drops the purges that are done and old, and returns the rest.
func (p *Purger) current() []*purge {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := p.Clock.Now()
	p.recent = slices.DeleteFunc(p.recent, func(x *purge) bool {
		old := x.done && now >= x.until || p.serial-x.serial >= maxRemembered
		if old && p.known[x.Object] == x.Epoch {
			delete(p.known, x.Object)
		}
		return old
	})
	return slices.Clone(p.recent)
}

// Run carries purges out, and passes them on, until ctx ends.
func (p *Purger) Run(ctx context.Context) {
	for clock.Sleep(ctx, p.Clock, gatherTime) {
		recent := p.current()
		if len(recent) == 0 {
			_ = p.Clock.Wait(ctx, p.wake)
			continue
		}
		p.passOn(ctx, recent)
		p.carryOut(slices.DeleteFunc(recent, func(x *purge) bool { return x.done }))
		p.Clock.WaitFor(ctx, retryInterval, p.wake)
	}
}

// passOn waits while it tells each node what that has not answered yet.
func (p *Purger) passOn(ctx context.Context, recent []*purge) {
	nodes := p.Members.Nodes()
	told, now := make([]uint64, len(nodes)), p.Clock.Now()
	var behind []int
	for i, n := range nodes {
		if told[i] = p.told[runOf(n)]; n.ID != p.Self && told[i] < recent[len(recent)-1].serial {
			behind = append(behind, i)
		}
	}
	clock.Each(p.Clock, len(behind), behind, func(i int) {
		first := slices.IndexFunc(recent, func(x *purge) bool { return x.serial > told[i] })
		for some := range slices.Chunk(recent[first:], maxAtOnce) {
			var word []*pb.Purge
			for _, x := range some {
				word = append(word, wordOf(x.Object, x.Epoch, x.until-now))
			}
			if !p.tell(ctx, nodes[i].ID, word) {
				return
			}
			told[i] = some[len(some)-1].serial
		}
	})
	clear(p.told)
	for i, n := range nodes {
		p.told[runOf(n)] = told[i]
	}
}

// tell waits for a node's answer. The first release refuses, and is told again once it has been upgraded.
func (p *Purger) tell(ctx context.Context, to protocol.NodeID, word []*pb.Purge) (answered bool) {
	if to == p.Self || p.Members.Suspects(to) {
		return false
	}
	ctx, cancel := p.Clock.WithTimeout(ctx, retryInterval)
	defer cancel()
	order := &pb.Control{Kind: pb.Control_KIND_PURGE, Purges: word}
	_, err := p.Peers.Request(ctx, to, peer.CallLane, &pb.Message{Body: &pb.Message_Control{Control: order}})
	return err == nil
}

// carryOut waits for the disk. What it cannot finish stays for the next time.
func (p *Purger) carryOut(due []*purge) {
	clock.Each(p.Clock, erasers, due, func(x *purge) { x.done = p.Erase(x.Object, x.Epoch) })
	var done []pack.Purged
	for _, x := range due {
		if x.done {
			done = append(done, x.Purged)
		}
	}
	if len(done) > 0 {
		p.Packs.Drop(done)
		p.Clock.AfterFunc(lateTime, func() { p.Packs.Drop(done) })
	}
}
