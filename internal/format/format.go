// Package format numbers the sets of formats that a cluster may write. Nodes
// upgrade one at a time, so code that writes a new format asks for the
// cluster's level first. Package upgrade raises it.
package format

import (
	"fmt"
	"sync/atomic"

	"github.com/coveydb/covey/internal/call"
)

// Level names a set of formats. A node reads those of every level up to Newest.
type Level int

const (
	// First is the level of the release that knew no other.
	First Level = 1
	// Packed has packs, inline data in manifests, lazy bases and receipts. From here on each
	// record in the bucket has the level as its version, so that a node which would
	// drop some of its fields refuses it instead.
	Packed Level = 2
	// Newest is the highest level that this build reads.
	Newest = Packed
)

// Check refuses a level that this build cannot read.
func (l Level) Check() error {
	if l > Newest {
		return fmt.Errorf("the cluster is at format level %d, and this Covey reads up to %d: upgrade it", l, Newest)
	}
	return nil
}

// Current is the highest level that a node has seen its cluster reach.
type Current struct{ level atomic.Int64 }

// At returns a Current that starts at a level.
func At(level Level) *Current {
	c := new(Current)
	c.Raise(level)
	return c
}

// Level returns the level.
func (c *Current) Level() Level { return Level(c.level.Load()) }

// Require refuses work, such as "a TTL", until the cluster has reached a level.
func (c *Current) Require(needed Level, work string) error {
	if level := c.Level(); level < needed {
		return call.Fail(call.CodeBadRequest, "%s needs format level %d, and the cluster is at %d: it rises once every node is upgraded, and none has a lower --max-format-level", work, needed, level)
	}
	return nil
}

// Raise never lowers the level.
func (c *Current) Raise(to Level) {
	for from := c.level.Load(); from < int64(to) && !c.level.CompareAndSwap(from, int64(to)); {
		from = c.level.Load()
	}
}
