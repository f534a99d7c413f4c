// Package usage is one node's book of what objects have used, and the accountant who carries it to others.
//
// An object's owner keeps its total, and the manifest has it as of the last swap. The
// book has the two things that lie between nodes: the totals that owners have told, for
// the next owner to start from, and the reads that this node has served as a replica, until
// an owner takes them. Those are handed over at most once. So no total is ever too high,
// and of two totals the higher is the better.
package usage

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/protocol"
)

const (
	// keepTime is how long an account outlives the last word of it, as when its object waits for recovery.
	keepTime = 24 * time.Hour
	// sealedKeepTime serves whoever read the manifest just before the seal.
	sealedKeepTime = time.Minute
)

// Entry is an amount of one object's usage. Its epoch tells the object from an earlier one of that name.
type Entry struct {
	Object string         `json:"object"`
	Epoch  protocol.Epoch `json:"epoch"`
	Usage  call.Usage     `json:"usage"`
	// Sealed marks the last total of a residency, which the manifest has too.
	Sealed bool `json:"sealed,omitempty"`
}

// Letter is what one node has for another.
type Letter struct {
	// Served is for the receiver to add, as the owner. Totals are the sender's, as the owner.
	Served, Totals []Entry
}

// Highest takes the higher of each count.
func Highest(a, b call.Usage) call.Usage {
	return call.Usage{Calls: max(a.Calls, b.Calls), RowsWritten: max(a.RowsWritten, b.RowsWritten), PagesRead: max(a.PagesRead, b.PagesRead), Run: max(a.Run, b.Run)}
}

// Book is safe for concurrent use, and never waits. Its times are a clock.Clock's.
type Book struct {
	mu       sync.Mutex
	accounts map[string]*account
	// owing has the accounts with something owed and an owner to take it.
	owing  map[string]*account
	outbox map[protocol.NodeID]map[string]Entry
	// changed is set while Saved would return something new.
	changed bool
}

type account struct {
	total     Entry
	keepUntil time.Duration
	// owed has an entry for each epoch.
	owed []Entry
	// owner is empty if none is known. offeredUnder is its epoch at the last Take.
	owner                    protocol.NodeID
	ownerEpoch, offeredUnder protocol.Epoch
}

// NewBook returns an empty book.
func NewBook() *Book {
	return &Book{accounts: map[string]*account{}, owing: map[string]*account{}, outbox: map[protocol.NodeID]map[string]Entry{}}
}

func (b *Book) account(now time.Duration, object string) *account {
	a := b.accounts[object]
	if a == nil {
		a = new(account)
		b.accounts[object] = a
	}
	a.keepUntil = now + keepTime
	return a
}

// direct says who takes what is owed, unless a later owner is known.
func (b *Book) direct(object string, a *account, owner protocol.NodeID, epoch protocol.Epoch) {
	if epoch >= a.ownerEpoch {
		a.owner, a.ownerEpoch = owner, epoch
	}
	if a.owner != "" && len(a.owed) > 0 {
		b.owing[object] = a
	} else {
		delete(b.owing, object)
	}
}

// Hear takes a total. owner is empty if it comes second hand.
func (b *Book) Hear(now time.Duration, owner protocol.NodeID, e Entry) {
	b.mu.Lock()
	defer b.mu.Unlock()
	a := b.account(now, e.Object)
	if e.Epoch < a.total.Epoch {
		e, owner = a.total, ""
	} else if e.Epoch == a.total.Epoch {
		e.Usage, e.Sealed = Highest(e.Usage, a.total.Usage), e.Sealed || a.total.Sealed
	}
	b.changed, a.total = b.changed || e != a.total, e
	switch {
	case e.Sealed:
		b.direct(e.Object, a, "", e.Epoch)
		if len(a.owed) == 0 {
			a.keepUntil = now + sealedKeepTime
		}
	case owner != "":
		b.direct(e.Object, a, owner, e.Epoch)
	}
}

// Total returns the newest total that was heard, or a zero Entry.
func (b *Book) Total(object string) Entry {
	b.mu.Lock()
	defer b.mu.Unlock()
	if a := b.accounts[object]; a != nil {
		return a.total
	}
	return Entry{}
}

// Tell puts a total in the next letter to a node.
func (b *Book) Tell(to protocol.NodeID, e Entry) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.outbox[to] == nil {
		b.outbox[to] = map[string]Entry{}
	}
	if e.Epoch >= b.outbox[to][e.Object].Epoch {
		b.outbox[to][e.Object] = e
	}
}

// Owe adds reads that this node has served, for that owner or a later one. With no usage it only names the owner.
func (b *Book) Owe(now time.Duration, owner protocol.NodeID, e Entry) {
	b.mu.Lock()
	defer b.mu.Unlock()
	a := b.account(now, e.Object)
	a.add(e)
	b.direct(e.Object, a, owner, e.Epoch)
}

func (a *account) add(e Entry) {
	if i := slices.IndexFunc(a.owed, func(owed Entry) bool { return owed.Epoch == e.Epoch }); i >= 0 {
		a.owed[i].Usage = a.owed[i].Usage.Plus(e.Usage)
	} else if e.Usage != (call.Usage{}) {
		a.owed = append(a.owed, e)
	}
}

// Due lists, sorted, the nodes that Take has a letter for.
func (b *Book) Due() []protocol.NodeID {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.outbox)+len(b.owing) == 0 {
		return nil
	}
	nodes := slices.Collect(maps.Keys(b.outbox))
	for _, a := range b.owing {
		if !slices.Contains(nodes, a.owner) {
			nodes = append(nodes, a.owner)
		}
	}
	slices.Sort(nodes)
	return nodes
}

// Take takes all that is for a node out of the book, in an order that lets a seed replay.
func (b *Book) Take(to protocol.NodeID) (l Letter) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, object := range slices.Sorted(maps.Keys(b.owing)) {
		if a := b.owing[object]; a.owner == to {
			l.Served, a.owed, a.offeredUnder = append(l.Served, a.owed...), nil, a.ownerEpoch
			delete(b.owing, object)
		}
	}
	for _, object := range slices.Sorted(maps.Keys(b.outbox[to])) {
		l.Totals = append(l.Totals, b.outbox[to][object])
	}
	delete(b.outbox, to)
	return l
}

// Return puts back reads that a node has surely not counted. Unless again is set, they wait for word of an owner.
func (b *Book) Return(now time.Duration, from protocol.NodeID, served []Entry, again bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, e := range served {
		a := b.account(now, e.Object)
		if a.add(e); !again && a.owner == from && a.ownerEpoch == a.offeredUnder {
			a.owner = ""
		}
		b.direct(e.Object, a, a.owner, a.ownerEpoch)
	}
}

// Expire drops the accounts that nothing has been heard of for long.
func (b *Book) Expire(now time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for object, a := range b.accounts {
		if now >= a.keepUntil {
			delete(b.accounts, object)
			delete(b.owing, object)
			b.changed = b.changed || !a.total.Sealed
		}
	}
	// A Go map never shrinks.
	if len(b.accounts) == 0 {
		b.accounts, b.owing = map[string]*account{}, map[string]*account{}
	}
}

// Saved returns what a restart should find, and whether that differs from the last time. What is
// owed is in it only if the node is stopping: after a crash, nobody could tell if it had been taken.
func (b *Book) Saved(stopping bool) (l Letter, changed bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.changed && !stopping {
		return l, false
	}
	for _, a := range b.accounts {
		if a.total.Epoch != 0 && !a.total.Sealed {
			l.Totals = append(l.Totals, a.total)
		}
		if stopping {
			l.Served = append(l.Served, a.owed...)
		}
	}
	changed, b.changed = b.changed || len(l.Served) > 0, false
	return l, changed
}

// Unsaved says that what Saved returned has not reached the disk.
func (b *Book) Unsaved() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.changed = true
}
