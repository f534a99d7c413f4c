package policy

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/background"
	"github.com/coveydb/covey/internal/clock"
	"github.com/coveydb/covey/internal/node"
	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/router"
	"github.com/coveydb/covey/internal/sql/engine"
)

const (
	// tick is how often a node looks at what it knows, which costs no request.
	tick = 250 * time.Millisecond
	// pollInterval is how often it lists the shards while a notice could not reach it.
	pollInterval = 500 * time.Millisecond
	// retryInterval spaces out the tries at a bucket or a node that has failed.
	retryInterval  = 500 * time.Millisecond
	partingTimeout = 2 * time.Second
	// frozenTime is a delay of the tick after which the others may have taken this node for dead.
	frozenTime = time.Second
)

// Cluster is what a Store needs of a [node.Node].
type Cluster interface {
	ID() protocol.NodeID
	Nodes() []node.NodeStatus
	Ask(ctx context.Context, node protocol.NodeID, topic string, question, result any) error
	Answer(topic string, answerer router.Answerer)
}

// Engine is what a Store needs of an [engine.Engine].
type Engine interface {
	Activities(object string) []engine.Activity
	Cancel(id uint64) bool
}

// Node is the node that a Store belongs to, which is started with the Store already loaded.
type Node struct {
	Cluster  Cluster
	Engine   Engine
	Failures *background.Failures
}

// Join has the store hear of other nodes' changes, and tell them of its own.
func (s *Store) Join(n Node) {
	s.node.Store(&n)
	n.Cluster.Answer(topic, s.heed)
}

// Run makes up for notices that were lost, until ctx ends. It comes after Join.
func (s *Store) Run(ctx context.Context) {
	n := s.node.Load()
	var loops sync.WaitGroup
	every := func(interval time.Duration, step func()) {
		loops.Go(func() {
			for clock.Sleep(ctx, clock.Real, interval) {
				step()
			}
		})
	}
	every(retryInterval, func() { s.tell(ctx) })
	every(retryInterval, func() { n.Failures.Note("write the settings again", "", s.rewrite(ctx)) })
	every(tick, s.sweep)
	every(meterLifetime, s.forgetIdleMeters)
	s.follow(ctx, n)
	loops.Wait()
	// This may be the last copy of a shard whose key was deleted.
	if slices.ContainsFunc(everyShard(), func(i int) bool { return s.shards[i].Load().Serial > 0 }) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), partingTimeout)
		defer cancel()
		n.Failures.Note("check the settings before stopping", "", s.Mend(ctx))
	}
}

// Mend writes again each shard whose key is missing, or has gone back. One that is damaged is
// watched from now on, and is written once its key has been deleted.
func (s *Store) Mend(ctx context.Context) error {
	return errors.Join(s.readAll(ctx, true), s.rewrite(ctx))
}

// follow reads the bucket whenever a change may have been made whose notice will not come.
func (s *Store) follow(ctx context.Context, n *Node) {
	var seen map[incarnation]bool
	var lastRead time.Time
	for owed := true; ; {
		reachable, cutOff := map[incarnation]bool{}, false
		for _, other := range n.Cluster.Nodes() {
			bothWays := other.Reachable && !other.Unheard
			reachable[incarnationOf(other)], cutOff = bothWays, cutOff || !bothWays
		}
		changed := !maps.Equal(reachable, seen)
		seen, owed = reachable, owed || changed
		if changed || (owed || cutOff || s.anyUnread()) && time.Since(lastRead) >= pollInterval {
			lastRead = time.Now()
			err := s.readAll(ctx, owed)
			// A shard that failed is remembered by itself, so the others need not be read with it again.
			_, oneShard := errors.AsType[*bucket.KeyError](err)
			if owed = owed && err != nil && !oneShard; err != nil && ctx.Err() == nil {
				err = unreadable(err)
			}
			n.Failures.Note("read the settings", "", err)
		}
		// The wall clock, because the monotonic one stops in a suspended machine.
		slept := time.Now().Round(0)
		if !clock.Sleep(ctx, clock.Real, tick) {
			return
		}
		owed = owed || time.Since(slept) > tick+frozenTime
	}
}

func (s *Store) anyUnread() bool {
	for i := range s.slots {
		if s.slots[i].unread.Load() {
			return true
		}
	}
	return false
}
