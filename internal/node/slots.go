package node

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/coveydb/covey/internal/owner"
	"github.com/coveydb/covey/internal/placement"
	"github.com/coveydb/covey/internal/protocol"
)

var errStopping = errors.New("the node is stopping")

// slot is an object that this node is looking for, claiming, owning or
// holding sealed. There is one at a time for each object, so that all of its
// callers share one claim.
type slot struct {
	object string
	wants  wants
	// ready closes once location is set, and gone once the slot has left the table.
	ready, gone chan struct{}
	location
	lease atomic.Pointer[placement.Lease]
	// orphan is set while the object is resident only so that it can be sealed (T12).
	orphan atomic.Bool
	// sealing keeps the node from starting a second seal.
	sealing atomic.Bool
	// successor takes the slot's place when it goes.
	successor *slot
}

// wants is what a claim is allowed to do.
type wants struct{ create, acceptLoss bool }

// location is where an object's calls go. If it is empty, look again.
type location struct {
	resident *owner.Resident
	node     protocol.NodeID
	// declined is set if node is named because this one would not claim.
	declined bool
	err      error
}

func newSlot(object string, w wants) *slot {
	return &slot{object: object, wants: w, ready: make(chan struct{}), gone: make(chan struct{})}
}

// owned returns the slot's resident, if it has one by now.
func (s *slot) owned() *owner.Resident {
	if s == nil {
		return nil
	}
	select {
	case <-s.ready:
		return s.resident
	default:
		return nil
	}
}

func await(ctx context.Context, event <-chan struct{}) error {
	select {
	case <-event:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

type slots struct {
	mu     sync.RWMutex
	table  map[string]*slot
	closed bool
}

func (t *slots) get(object string) *slot {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.table[object]
}

func (t *slots) count() int {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return len(t.table)
}

// enter returns the object's slot. If it is fresh, the caller must fill it.
func (t *slots) enter(object string, w wants) (s *slot, fresh bool, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed {
		return nil, false, errStopping
	}
	if s := t.table[object]; s != nil {
		return s, false, nil
	}
	s = newSlot(object, w)
	t.put(s)
	return s, true, nil
}

// reserve returns a fresh slot that is in the table once before, which may be
// nil, has gone. No caller can claim the object in between.
func (t *slots) reserve(object string) (s, before *slot, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed {
		return nil, nil, errStopping
	}
	s, before = newSlot(object, wants{}), t.table[object]
	if before == nil {
		t.put(s)
		return s, nil, nil
	}
	for before.successor != nil {
		before = before.successor
	}
	before.successor = s
	return s, before, nil
}

func (t *slots) put(s *slot) {
	if t.table == nil {
		t.table = map[string]*slot{}
	}
	t.table[s.object] = s
}

func (t *slots) remove(s *slot) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.table, s.object)
	if s.successor != nil {
		t.put(s.successor)
	}
	// A Go map never shrinks, and a cold object must cost nothing.
	if len(t.table) == 0 {
		t.table = nil
	}
	close(s.gone)
}

func (t *slots) all() []*slot {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return slices.Collect(maps.Values(t.table))
}

func (t *slots) residents() []*slot {
	return slices.DeleteFunc(t.all(), func(s *slot) bool { return s.owned() == nil })
}

// close refuses new slots, and returns those that there are.
func (t *slots) close() []*slot {
	t.mu.Lock()
	t.closed = true
	t.mu.Unlock()
	return t.all()
}
