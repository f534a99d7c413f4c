package router

import (
	"sync"
	"time"

	"github.com/coveydb/covey/internal/clock"
	"github.com/coveydb/covey/internal/protocol"
)

const (
	// maxRoutes bounds one half of the table.
	maxRoutes     = 100_000
	routeLifetime = time.Minute
)

// routes remembers who was last known to own an object. A wrong route costs a
// hop. One that goes unused for one to two lifetimes is dropped.
type routes struct {
	clock clock.Clock

	mu           sync.RWMutex
	recent, aged map[string]protocol.NodeID
	// aging is set while a timer will call age.
	aging bool
}

func (t *routes) owner(object string) protocol.NodeID {
	t.mu.RLock()
	owner, recent := t.recent[object]
	if !recent {
		owner = t.aged[object]
	}
	t.mu.RUnlock()
	if !recent && owner != "" {
		t.put(object, owner)
	}
	return owner
}

// set records an owner, or with none forgets the last.
func (t *routes) set(object string, owner protocol.NodeID) {
	if t.owner(object) != owner {
		t.put(object, owner)
	}
}

func (t *routes) put(object string, owner protocol.NodeID) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.recent) >= maxRoutes {
		t.recent, t.aged = nil, t.recent
	}
	if t.recent == nil {
		t.recent = map[string]protocol.NodeID{}
	}
	if t.recent[object] = owner; !t.aging {
		t.aging = true
		t.clock.AfterFunc(routeLifetime, t.age)
	}
}

func (t *routes) age() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.recent, t.aged = nil, t.recent
	if t.aging = t.aged != nil; t.aging {
		t.clock.AfterFunc(routeLifetime, t.age)
	}
}
