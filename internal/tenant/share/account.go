package share

import "time"

// account is one object's leases. It exists while they hold anything. The pool's lock guards it.
type account struct {
	// held leaves out what evicted leases have yet to give back, which is leaving.
	held, leaving int64
	// leases has those that are not evicted.
	leases []*Lease
	index  int
	// first spares most accounts a second allocation.
	first [2]*Lease
}

func (a *account) onlyYoung(now time.Duration) bool {
	if a == nil {
		return true
	}
	for _, l := range a.leases {
		if l.age(now) >= youth {
			return false
		}
	}
	return true
}

// largest returns the lease to evict: of equals the newest, which has done the least.
func (a *account) largest(small int64, now time.Duration) (largest *Lease) {
	modest := a.held <= modestLeases*small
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

func (p *Pool) add(l *Lease, amount int64) {
	if l.account == nil {
		a := p.byObject[l.object]
		if a == nil {
			a = &account{index: len(p.accounts)}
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
	if p.freed != nil && p.used < p.Limit-p.Limit/16 && (amount > p.Small/8 || p.used == 0) {
		close(p.freed)
		p.freed = nil
	}
}
