package share

import (
	"maps"
	"time"
)

// account is one object's leases. It exists while they hold anything. The pool's lock guards it.
type account struct {
	object string
	// held leaves out what evicted leases have yet to give back, which is leaving.
	held, leaving int64
	// leases has those that are not evicted.
	leases []*Lease
	index  int
	// first spares most accounts a second allocation.
	first [2]*Lease
}

// largest returns the lease to evict: of equals the newest, which has done the least.
func (a *account) largest(small int64, modest bool, now time.Duration) (largest *Lease) {
	for _, l := range a.leases {
		switch {
		case l.holder == nil, modest && l.held <= small && l.age(now) < youth:
		case largest == nil, l.held > largest.held, l.held == largest.held && l.age(now) <= largest.age(now):
			largest = l
		}
	}
	return largest
}

func (a *account) remove(l *Lease) {
	last := len(a.leases) - 1
	a.leases[l.index], a.leases[last].index = a.leases[last], l.index
	a.leases[last] = nil
	a.leases = a.leases[:last]
}

// modest reports whether an object that holds so much is no cause of the pressure.
func (p *Pool) modest(object string, held int64, now time.Duration) bool {
	return held <= max(p.Limit/16, p.Small) && now >= p.strained[object]
}

// strain notes that an object has been refused or evicted.
func (p *Pool) strain(object string) {
	now := p.Clock.Now()
	if now >= p.forgiving {
		maps.DeleteFunc(p.strained, func(_ string, until time.Duration) bool { return now >= until })
		p.forgiving = now + strainTime
	}
	p.strained[object] = now + strainTime
}

func (p *Pool) add(l *Lease, amount int64) {
	if l.account == nil {
		a := p.byObject[l.object]
		if a == nil {
			a = &account{object: l.object, index: len(p.accounts)}
			a.leases = a.first[:0]
			p.byObject[l.object], p.accounts = a, append(p.accounts, a)
		}
		l.account, l.index, a.leases = a, len(a.leases), append(a.leases, l)
		l.Renew()
	}
	l.held += amount
	l.account.held += amount
	p.used += amount
}

func (p *Pool) condemn(l *Lease) {
	a := l.account
	a.remove(l)
	p.strain(l.object)
	l.evicted, a.held, a.leaving = true, a.held-l.held, a.leaving+l.held
	p.leaving += l.held
}

func (p *Pool) subtract(l *Lease, amount int64) {
	a := l.account
	if amount = min(amount, l.held); amount <= 0 {
		return
	}
	l.held -= amount
	if p.used -= amount; l.evicted {
		a.leaving -= amount
		p.leaving -= amount
	} else {
		a.held -= amount
	}
	if l.held == 0 {
		if l.account = nil; !l.evicted {
			a.remove(l)
		}
	}
	if a.held+a.leaving == 0 {
		last := len(p.accounts) - 1
		p.accounts[a.index], p.accounts[last].index = p.accounts[last], a.index
		p.accounts[last] = nil
		p.accounts = p.accounts[:last]
		delete(p.byObject, l.object)
	}
	// Waking every waiter for each small call that ends would cost more than they could gain.
	p.wake(amount > p.Small/8 || p.used == 0)
}
