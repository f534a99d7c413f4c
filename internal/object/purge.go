package object

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/archive/pack"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/clock"
	"github.com/coveydb/covey/internal/cluster/peer"
	"github.com/coveydb/covey/internal/cluster/peer/pb"
	"github.com/coveydb/covey/internal/cluster/placement"
	"github.com/coveydb/covey/internal/protocol"
)

const (
	// purgeRetryInterval is also how long a node has to answer.
	purgeRetryInterval = time.Second
	// purgeGatherTime lets a run of purges share messages.
	purgeGatherTime = 250 * time.Millisecond
	// latePurgeTime is past the second rewrite of the bucket's packs (P7).
	latePurgeTime = 40 * time.Second
	// maxPurges bounds those that a node remembers, and maxPurgesAtOnce those in one message.
	maxPurges, maxPurgesAtOnce = 100_000, 2_000
)

// purger takes purged objects off the node's disk, and passes the word on until every node has it (P8).
type purger struct {
	table *Table
	wake  chan struct{}

	mu sync.Mutex
	// recent is in the order of its serials. known has the newest epoch of each of its objects.
	recent []*purge
	known  map[string]protocol.Epoch
	serial uint64

	// told has the last serial that each run of a node has answered. It belongs to run.
	told map[nodeRun]uint64
}

type purge struct {
	pack.Purged
	serial uint64
	// until is when a copy that the word has not reached is idle, and so goes anyway (M1).
	until time.Duration
	// done belongs to run.
	done bool
}

// nodeRun tells a node's runs apart: one that has restarted may not have acted on what it was told.
type nodeRun struct {
	id      protocol.NodeID
	started int64
}

func runOf(n placement.Node) nodeRun { return nodeRun{n.ID, n.Started.UnixNano()} }

// Purge has every node take off its disk what an object held before the epoch of its purge,
// which must have landed. It waits a short while, so that the word outlives this node.
func (t *Table) Purge(ctx context.Context, name string, before protocol.Epoch) {
	p, word := t.purger, &pb.Purge{Object: name, Before: uint64(before), LifetimeMillis: uint64(t.purgeLifetime().Milliseconds())}
	t.HearPurges([]*pb.Purge{word})
	nodes := t.Members.Nodes()
	clock.Each(t.Clock, len(nodes), nodes, func(n placement.Node) { p.tell(ctx, n.ID, []*pb.Purge{word}) })
}

// HearPurges takes word of purges from another node. It never waits.
func (t *Table) HearPurges(all []*pb.Purge) {
	for _, m := range all {
		if call.IsObjectName(m.GetObject()) {
			lifetime := time.Duration(min(m.GetLifetimeMillis(), uint64(t.purgeLifetime().Milliseconds()))) * time.Millisecond
			t.purger.add(m.GetObject(), protocol.Epoch(m.GetBefore()), lifetime)
		}
	}
}

func (s *shared) purgeLifetime() time.Duration { return s.Settings.ReplicaIdle + 2*maxScanInterval }

// noticePurge acts on a purge that m shows, of which no word may come. held is the epoch of the node's copy.
func (o *Object) noticePurge(m *archive.Manifest, held protocol.Epoch) {
	if m.Purged != 0 && held < m.LastDeletion {
		o.purger.add(o.name, m.LastDeletion, o.purgeLifetime())
	}
}

func (p *purger) add(name string, before protocol.Epoch, lifetime time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if before <= p.known[name] {
		return
	}
	p.serial++
	p.known[name] = before
	p.recent = append(p.recent, &purge{Purged: pack.Purged{Object: name, Epoch: before}, serial: p.serial, until: p.table.Clock.Now() + lifetime})
	select {
	case p.wake <- struct{}{}:
	default:
	}
}

// current drops the purges that are done and old, and returns the rest.
func (p *purger) current() []*purge {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := p.table.Clock.Now()
	p.recent = slices.DeleteFunc(p.recent, func(x *purge) bool {
		old := x.done && now >= x.until || p.serial-x.serial >= maxPurges
		if old && p.known[x.Object] == x.Epoch {
			delete(p.known, x.Object)
		}
		return old
	})
	return slices.Clone(p.recent)
}

func (p *purger) run() {
	t := p.table
	for clock.Sleep(t.ctx, t.Clock, purgeGatherTime) {
		recent := p.current()
		if len(recent) == 0 {
			_ = t.Clock.Wait(t.ctx, p.wake)
			continue
		}
		p.passOn(recent)
		p.carryOut(slices.DeleteFunc(recent, func(x *purge) bool { return x.done }))
		t.Clock.WaitFor(t.ctx, purgeRetryInterval, p.wake)
	}
}

// passOn waits while it tells each node what that has not answered yet.
func (p *purger) passOn(recent []*purge) {
	t, nodes := p.table, p.table.Members.Nodes()
	told, now := make([]uint64, len(nodes)), t.Clock.Now()
	var behind []int
	for i, n := range nodes {
		if told[i] = p.told[runOf(n)]; n.ID != t.Self && told[i] < recent[len(recent)-1].serial {
			behind = append(behind, i)
		}
	}
	clock.Each(t.Clock, len(behind), behind, func(i int) {
		first := slices.IndexFunc(recent, func(x *purge) bool { return x.serial > told[i] })
		for some := range slices.Chunk(recent[first:], maxPurgesAtOnce) {
			var word []*pb.Purge
			for _, x := range some {
				word = append(word, &pb.Purge{Object: x.Object, Before: uint64(x.Epoch), LifetimeMillis: uint64(max(x.until-now, 0).Milliseconds())})
			}
			if !p.tell(t.ctx, nodes[i].ID, word) {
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
func (p *purger) tell(ctx context.Context, to protocol.NodeID, word []*pb.Purge) (answered bool) {
	t := p.table
	if to == t.Self || t.Members.Suspects(to) {
		return false
	}
	ctx, cancel := t.Clock.WithTimeout(ctx, purgeRetryInterval)
	defer cancel()
	order := &pb.Control{Kind: pb.Control_KIND_PURGE, Purges: word}
	_, err := t.Peers.Request(ctx, to, peer.CallLane, &pb.Message{Body: &pb.Message_Control{Control: order}})
	return err == nil
}

// carryOut waits for the disk. What it cannot finish stays for the next time.
func (p *purger) carryOut(due []*purge) {
	t := p.table
	clock.Each(t.Clock, scanWorkers, due, func(x *purge) {
		if o, err := t.visit(x.Object); err == nil {
			defer o.Release()
			defer o.contain(nil)
			x.done = o.purge(x.Epoch)
		}
	})
	var done []pack.Purged
	for _, x := range due {
		if x.done {
			done = append(done, x.Purged)
		}
	}
	if len(done) > 0 {
		t.Packs.Drop(done)
		t.Clock.AfterFunc(latePurgeTime, func() { t.Packs.Drop(done) })
	}
}

// purge waits while it lets go of all that the node has from before an epoch, and reports whether it could.
// The files go as their last holders do.
func (o *Object) purge(before protocol.Epoch) (done bool) {
	if o.awaitCopy(o.ctx) != nil {
		return false
	}
	o.handle(func() {
		o.closeReaders(func(rd *reader) bool { return rd.epoch < before })
		// With no fence, the node has never held a byte of it.
		if done = o.copy.Member().Fence == 0; done {
			return
		}
		// The manifest has this fence. Without it, a late flight or lay could bring the bytes back.
		o.copy.Promise(before)
		if o.residency != nil {
			o.residency.checkCopy()
		}
		held := o.copy.Member().Lineage
		if done = held.Empty() || held.Head().Epoch >= before || o.forget(protocol.Position{Epoch: before}, false); done {
			o.Disk.Wipe()
		}
	})
	return done
}
