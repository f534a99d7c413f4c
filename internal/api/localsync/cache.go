package localsync

import (
	"math"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// entryBytes covers a key, and what a value has beside its lists.
const entryBytes = 512

// cache keeps the values that were used last, up to a number of bytes.
type cache[V any] struct {
	mu      sync.Mutex
	room    int
	entries *simplelru.LRU[string, weighed[V]]
}

type weighed[V any] struct {
	value V
	bytes int
}

func newCache[V any](bytes int) *cache[V] {
	c := &cache[V]{room: bytes}
	c.entries, _ = simplelru.NewLRU(math.MaxInt, func(_ string, e weighed[V]) { c.room += e.bytes }) // It fails only for a size of zero.
	return c
}

func (c *cache[V]) get(key string) (V, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e, found := c.entries.Get(key)
	return e.value, found
}

func (c *cache[V]) put(key string, value V, bytes int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.entries.Remove(key)
	c.entries.Add(key, weighed[V]{value, entryBytes + bytes})
	for c.room -= entryBytes + bytes; c.room < 0; {
		c.entries.RemoveOldest()
	}
}
