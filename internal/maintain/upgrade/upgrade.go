// Package upgrade raises the cluster's format level once every live node allows
// it, and keeps older nodes out from then on. Every node runs a Keeper.
//
// A rise is decided in etcd, where it can be made to depend on who is registered.
// It is then recorded in the bucket, which outlives etcd and which a node reads
// before anything else. Only after that does a node write the newer formats.
package upgrade

import (
	"context"
	"log/slog"
	"time"

	"github.com/coveydb/covey/internal/background"
	"github.com/coveydb/covey/internal/cluster/placement"
	"github.com/coveydb/covey/internal/format"
)

const checkInterval = 500 * time.Millisecond

// Placement is what a Keeper asks of a [placement.Store].
type Placement interface {
	Nodes() []placement.Node
	Level() format.Level
	Adopt(ctx context.Context) error
	RaiseLevel(ctx context.Context, to format.Level) error
	Expel(ctx context.Context, node placement.Node) error
}

// Keeper keeps one node's level in step with the cluster's.
type Keeper struct {
	Level     *format.Current
	Placement Placement
	// Record makes the bucket say that the cluster has reached a level.
	Record func(context.Context, format.Level) error
	// Patience is how long all nodes must have allowed a level, so that an older
	// node which is only restarting or registering again is not shut out.
	Patience time.Duration
	Failures *background.Failures
	Log      *slog.Logger

	// allowed is what every node has allowed since that time.
	allowed format.Level
	since   time.Time
}

// Run returns nil when ctx ends, or an error once the cluster has risen past this build.
func (k *Keeper) Run(ctx context.Context) error {
	for tick := time.Tick(checkInterval); ; {
		if err := k.Placement.Level().Check(); err != nil {
			return err
		}
		k.Failures.Note("keep the cluster's format level up to date", "", k.step(ctx))
		select {
		case <-tick:
		case <-ctx.Done():
			return nil
		}
	}
}

func (k *Keeper) step(ctx context.Context) error {
	level, decided := k.Level.Level(), k.Placement.Level()
	switch {
	case decided > format.Newest:
		return nil
	case decided > level:
		if err := k.Record(ctx, decided); err != nil {
			return err
		}
		k.Level.Raise(decided)
		k.Log.Info("the cluster's format level has risen: older releases can no longer join", "level", decided)
		return nil
	case decided < level:
		return k.Placement.Adopt(ctx)
	}
	allowed := format.Newest
	for _, node := range k.Placement.Nodes() {
		allowed = min(allowed, node.Allows())
		// It passed the check at its start just before the rise, or while etcd had lost the level.
		if node.Reads() < level {
			k.Log.Warn("shutting out a node that is too old for the cluster's format level", "peer", node.Name, "level", level)
			return k.Placement.Expel(ctx, node)
		}
	}
	if allowed != k.allowed {
		k.allowed, k.since = allowed, time.Now()
	}
	if allowed <= level || time.Since(k.since) < k.Patience {
		return nil
	}
	return k.Placement.RaiseLevel(ctx, allowed)
}
