package archive

import (
	"maps"
	"slices"
	"sync"

	"github.com/coveydb/covey/internal/protocol"
)

// maxChanges bounds the names in memory while no note can be written.
const maxChanges = 100_000

// mayLeaveGarbage reports whether a swap that lands retires an image, or fences an owner that may have had
// uploads under way. Any other only names more, so to wake, ship and seal costs collection nothing.
func mayLeaveGarbage(from, to protocol.Manifest) bool {
	return !from.Lineage.Empty() && to.Lineage.Base() != from.Lineage.Base() || !from.Settled() && to.Fence != from.Fence
}

// changes holds the objects in which this node may have left garbage or history, until a Collector takes them.
// A name is added once the attempt is over: an examination before that would miss what it did.
type changes struct {
	mu    sync.Mutex
	names map[string]struct{}
	// dropped counts the names that found no room.
	dropped uint64
}

func (c *changes) add(names ...string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.names == nil {
		c.names = map[string]struct{}{}
	}
	for _, name := range names {
		if len(c.names) < maxChanges {
			c.names[name] = struct{}{}
		} else if _, known := c.names[name]; !known {
			c.dropped++
		}
	}
}

func (c *changes) count() (held int, dropped uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.names), c.dropped
}

// handTo takes the names out for settle, and puts them back if that fails.
func (c *changes) handTo(settle func(names []string) error) error {
	c.mu.Lock()
	taken := c.names
	c.names = nil
	c.mu.Unlock()
	names := slices.Sorted(maps.Keys(taken))
	err := settle(names)
	if err != nil {
		c.add(names...)
	}
	return err
}
