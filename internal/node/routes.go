package node

import (
	"sync"

	"github.com/coveydb/covey/internal/protocol"
)

// maxRoutes bounds one half of the table.
const maxRoutes = 100_000

// routes remembers who was last known to own an object, and the hold-offs of
// T5. A wrong route costs a hop. An entry that is not used between two calls
// of age is dropped.
type routes struct {
	mu           sync.RWMutex
	recent, aged map[string]route
}

type route struct {
	owner   protocol.NodeID
	holdOff *protocol.HoldOff
}

func (t *routes) owner(object string) protocol.NodeID {
	t.mu.RLock()
	r, recent := t.recent[object]
	t.mu.RUnlock()
	if !recent {
		t.update(object, func(found *route) { r = *found })
	}
	return r.owner
}

func (t *routes) setOwner(object string, owner protocol.NodeID) {
	if t.owner(object) != owner {
		t.update(object, func(r *route) { r.owner = owner })
	}
}

// holdOff lets visit read and change an object's hold-off.
func (t *routes) holdOff(object string, visit func(*protocol.HoldOff)) {
	t.update(object, func(r *route) {
		if r.holdOff == nil {
			r.holdOff = new(protocol.HoldOff)
		}
		visit(r.holdOff)
	})
}

func (t *routes) update(object string, change func(*route)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	r, ok := t.recent[object]
	if !ok {
		r = t.aged[object]
	}
	change(&r)
	if t.recent == nil || len(t.recent) >= maxRoutes {
		if t.recent != nil {
			t.aged = t.recent
		}
		t.recent = map[string]route{}
	}
	t.recent[object] = r
}

func (t *routes) age() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.recent, t.aged = nil, t.recent
}
