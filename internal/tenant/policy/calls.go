package policy

import (
	"time"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/sql/engine"
)

// sweepTime is how long after a block a call that was admitted before it may still reach the engine.
const sweepTime = 2 * time.Second

// Admit implements router.Policy.
func (s *Store) Admit(request *call.Request) error {
	return admit(request, s.resolve(request.GetObject()))
}

func admit(request *call.Request, v values) error {
	if v.block() == client.BlockAll && !request.OnlyCloses() {
		return call.Fail(call.CodeBlocked, "%s is blocked by its operator (block=all)", request.GetObject())
	}
	return nil
}

// MayCreate implements router.Policy.
func (s *Store) MayCreate(object string) bool { return s.resolve(object).block() == client.BlockNone }

// Rules returns what the engine enforces for an object.
func (s *Store) Rules(object string) engine.Rules {
	v := s.resolve(object)
	return engine.Rules{
		BlockWrites: v.block() != client.BlockNone, MaxBytes: or(v.MaxSizeMB, 0) << 20, BeginImmediate: or(v.Begin, "") == client.BeginImmediate,
		Capture: or(v.Capture, false),
	}
}

// blocksDiffer reports whether a has a block that b does not.
func blocksDiffer(a, b *shard) bool {
	for name, v := range a.Settings {
		if v.Block != nil && *v.Block != or(b.Settings[name].Block, "") {
			return true
		}
	}
	return false
}

// endBlocked ends the calls and transactions that this node has for objects with block=all.
func (s *Store) endBlocked() {
	n := s.node.Load()
	if n == nil {
		return
	}
	for _, activity := range n.Engine.Activities("") {
		if s.resolve(activity.Object).block() == client.BlockAll {
			n.Engine.Cancel(activity.ID)
		}
	}
}

func (s *Store) sweep() {
	if until := s.sweepUntil.Load(); until != nil {
		if time.Now().After(*until) {
			s.sweepUntil.CompareAndSwap(until, nil)
		}
		s.endBlocked()
	}
}
