package catalog

import (
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/tenant/follow"
)

// State says where an object is.
type State string

// The states.
const (
	// Resident has an owner.
	Resident State = "resident"
	// Sealed has none, and the bucket holds every write.
	Sealed State = "sealed"
	// Orphan has none, and is not sealed. Its figures are the manifest's, which may be behind.
	Orphan State = "orphan"
	// Damaged has a manifest that fails its checks.
	Damaged State = "damaged"
	// Unreadable has a manifest that the bucket does not give, or that a later release wrote.
	Unreadable State = "unreadable"
)

// Entry is one object. What is not known, or does not apply, is zero.
type Entry struct {
	Name  string
	State State
	// Owner is a node's name.
	Owner                       string
	SizeBytes                   uint64
	Created, LastWrite, Expires time.Time
	// Labels is a JSON object.
	Labels string
	Parent string
	// Migration is shared, and must not be changed.
	Migration *archive.Migration
	Usage     call.Usage
	// Released is how far its change feed reaches.
	Released follow.Mark
}

// Known reports whether the object's manifest was read. If not, only its name, labels and owner's report are there.
func (e Entry) Known() bool { return e.State != Damaged && e.State != Unreadable }

// entries is what the syncs have made.
type entries struct {
	mu sync.Mutex
	// An Entry is never changed in place.
	byName map[string]*Entry
	// changed has the names that the table has yet to take. It is nil while there is no table.
	changed map[string]struct{}
}

func newEntries() *entries { return &entries{byName: map[string]*Entry{}} }

// change is a new entry for a name, or nil if it has none any more.
type change struct {
	name  string
	entry *Entry
}

// apply makes one sync's changes visible together.
func (e *entries) apply(changes []change) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, c := range changes {
		switch old := e.byName[c.name]; {
		case old == c.entry, old != nil && c.entry != nil && *old == *c.entry:
			continue
		case c.entry == nil:
			delete(e.byName, c.name)
		default:
			e.byName[c.name] = c.entry
		}
		if e.changed != nil {
			e.changed[c.name] = struct{}{}
		}
	}
}

// take returns, in order, what has changed since the last time, or else everything.
func (e *entries) take(everything bool) (changes []change) {
	e.mu.Lock()
	if everything {
		for name, entry := range e.byName {
			changes = append(changes, change{name, entry})
		}
	} else {
		for name := range e.changed {
			changes = append(changes, change{name, e.byName[name]})
		}
	}
	e.changed = map[string]struct{}{}
	e.mu.Unlock()
	slices.SortFunc(changes, func(a, b change) int { return strings.Compare(a.name, b.name) })
	return changes
}

func (e *entries) under(prefix string) (found []Entry) {
	e.mu.Lock()
	for name, entry := range e.byName {
		if strings.HasPrefix(name, prefix) {
			found = append(found, *entry)
		}
	}
	e.mu.Unlock()
	slices.SortFunc(found, func(a, b Entry) int { return strings.Compare(a.Name, b.Name) })
	return found
}
