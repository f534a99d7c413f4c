// Package share divides something that a node has only so much of between its objects:
// memory, temporary disk, calls in flight.
//
// Whoever is about to use some takes a [Lease] on it first. While there is room, anyone
// gets any amount. Once there is none, the object that holds the most loses its largest
// lease to one that holds far less, and an object that holds about as much as any waits
// or is refused. The last eighth is kept for small leases, so that they need not wait
// for anyone to let go, and half of that for modest objects: those that hold little,
// and have not just been refused or evicted.
package share

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/clock"
	"github.com/coveydb/covey/internal/tenant/cpu"
)

const (
	// youth is how long a small lease of a modest object is safe from eviction.
	youth = time.Second
	// strainTime is how long an object is not modest after a refusal or an eviction.
	strainTime = 5 * time.Second
	// lightPatiences lets a small call outwait a pool that is full of young ones.
	lightPatiences = 10
)

// Options describe a Pool. Amounts are in any one unit.
type Options struct {
	Limit int64
	// Small is the most that a small lease holds.
	Small int64
	// Patience is how long Grow waits for room.
	Patience time.Duration
	// Exhausted says what has run out, and names its setting.
	Exhausted string
	// Clock is the real one by default.
	Clock clock.Clock
}

// Pool is one resource. A nil Pool has no limit.
type Pool struct {
	Options
	lanes               *cpu.Lanes
	reclaim             atomic.Pointer[func() bool]
	refusals, evictions atomic.Uint64

	mu sync.Mutex
	// leaving is the part of used that evicted leases have yet to give back.
	used, leaving int64
	byObject      map[string]*account
	// accounts has the same in a fixed order, so that a seed replays.
	accounts []*account
	// strained has when each object will count as modest again, and forgiving when that is next tidied.
	strained              map[string]time.Duration
	forgiving             time.Duration
	waiters, lightWaiters []*waiter
}

// New returns a pool of which nothing is used.
func New(options Options) *Pool {
	if options.Clock == nil {
		options.Clock = clock.Real
	}
	return &Pool{Options: options, byObject: map[string]*account{}, strained: map[string]time.Duration{}}
}

// ReclaimWith gives the pool a cache to empty before it turns on anyone. Each
// call of reclaim releases a lease, or reports that there is none to spare.
func (p *Pool) ReclaimWith(reclaim func() bool) {
	if p != nil {
		p.reclaim.Store(&reclaim)
	}
}

// Stats is a snapshot of a pool.
type Stats struct {
	Used, Limit         int64
	Refusals, Evictions uint64
}

// Stats returns the current figures.
func (p *Pool) Stats() Stats {
	if p == nil {
		return Stats{}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return Stats{p.used, p.Limit, p.refusals.Load(), p.evictions.Load()}
}

// Held is the sum of an object's leases.
func (p *Pool) Held(object string) int64 {
	if p == nil {
		return 0
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if a := p.byObject[object]; a != nil {
		return a.held + a.leaving
	}
	return 0
}

// acquire grows a lease, and waits for room for as long as patience.
func (p *Pool) acquire(ctx context.Context, l *Lease, amount int64, patience time.Duration) error {
	for began := time.Duration(0); ; {
		if done, err := p.lockIfShort(l, amount); done {
			return err
		}
		began = cmp.Or(began, p.Clock.Now())
		victims, granted, light := p.contend(l, amount)
		evict := func() {
			for _, victim := range victims {
				p.evictions.Add(1)
				victim.holder.Evict(p.eviction(victim.object))
			}
		}
		left := began + patience - p.Clock.Now()
		if light {
			left += (lightPatiences - 1) * patience
		}
		if !granted && left > 0 && ctx.Err() == nil {
			// Leases age, so what is safe from eviction now may not be shortly.
			p.await(ctx, light, min(left, youth/2), evict)
			continue
		}
		p.mu.Unlock()
		if evict(); granted {
			return nil
		} else if err := ctx.Err(); err != nil {
			return err
		}
		p.refusals.Add(1)
		return call.Fail(call.CodeUnavailable, "%s is used up, and %s is among its largest users; try again shortly", p.Exhausted, l.object)
	}
}

// lockIfShort deals with a request that is at nobody's cost, or is hopeless. Otherwise it returns with the lock held.
func (p *Pool) lockIfShort(l *Lease, amount int64) (done bool, err error) {
	for reclaim := p.reclaim.Load(); ; {
		p.mu.Lock()
		switch {
		case l.closed:
			done, err = true, context.Canceled
		case l.evicted:
			done, err = true, p.eviction(l.object)
		case p.used+amount <= p.ordinary():
			p.add(l, amount)
			done = true
		case l.held+amount > p.ordinary():
			p.refusals.Add(1)
			done, err = true, call.Fail(call.CodeLimitExceeded, "the call needs more than the %d MB that one can have of %s: send, compute or ask for less at once", p.ordinary()>>20, p.Exhausted)
		case reclaim == nil:
			return false, nil
		}
		if p.mu.Unlock(); done {
			return true, err
		}
		if !(*reclaim)() {
			reclaim = nil
		}
	}
}

func (p *Pool) eviction(object string) *call.Failure {
	return call.Fail(call.CodeUnavailable, "%s is used up, and %s was its largest user, so this was ended to make room; try again shortly", p.Exhausted, object)
}

// ordinary is how much may be used without regard to who asks.
func (p *Pool) ordinary() int64 { return p.Limit - p.Limit/8 }

// contend decides a request that does not fit: who must leave, and whether it may go ahead meanwhile.
func (p *Pool) contend(l *Lease, amount int64) (victims []*Lease, granted, light bool) {
	now, own := p.Clock.Now(), p.byObject[l.object]
	wanted := amount
	if own != nil {
		wanted += own.held
	}
	small := l.held+amount <= p.Small
	light = small && p.modest(l.object, wanted, now)
	// Equals would only take turns at ending each other's work.
	above := 2 * wanted
	if light {
		above = wanted
	}
	// Evicting a large lease for a small one would waste its work.
	room := p.ordinary()
	if small {
		room = p.Limit - p.Limit/16
	}
	for p.used-p.leaving+amount > room {
		victim := p.victim(above, now)
		if victim == nil {
			break
		}
		p.condemn(victim)
		victims = append(victims, victim)
	}
	if light {
		// The fuller the pool, the less an object may hold and still get more.
		room = max(p.Limit-(wanted-amount), room)
	} else if small && p.used-p.leaving+amount <= room {
		room = p.Limit - p.Limit/24
	}
	if granted = p.used+amount <= room; granted {
		p.add(l, amount)
	} else if !light && len(victims) == 0 {
		p.strain(l.object)
	}
	return victims, granted, light
}

// victim returns the largest lease of the largest object that holds more than an amount.
func (p *Pool) victim(above int64, now time.Duration) (victim *Lease) {
	for _, a := range p.accounts {
		if a.held <= above {
			continue
		}
		if l := a.largest(p.Small, p.modest(a.object, a.held, now), now); l != nil {
			victim, above = l, a.held
		}
	}
	return victim
}
