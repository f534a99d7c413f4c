package sim

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/coveydb/covey/internal/cluster/placement"
)

// placementClient is one process's way to the placement store, whose state is
// each node's registration and each database's lease.
type placementClient struct{ *process }

var errPlacement = errors.New("the placement store does not answer")

// register frees the leases of the node's last run.
func (p *process) register() {
	serial := p.w.nextSerial()
	p.registration = placement.Node{
		ID: p.id, Name: string(p.id), PeerAddr: fmt.Sprint(p.machine), Zone: p.zone(), Registration: int64(serial), Started: time.Unix(int64(serial), 0),
		State: placement.State{Starting: p.starting},
	}
	p.w.announceMembership()
}

// fallSilent lets the node's registration lapse, unless it is back in time.
func (n *node) fallSilent() {
	silent := n.registration.Registration
	n.w.after(leaseTTL, func() {
		p := n.process
		if n.registration.Registration != silent || silent == 0 || p != nil && !p.paused() {
			return
		}
		n.w.logf("the registration of %s lapses", n.id)
		n.registration = placement.Node{}
		if n.w.announceMembership(); p != nil {
			p.after(0, func() {
				p.register()
				p.Go(p.objects.RetakeLeases)
			})
		}
	})
}

func (w *world) announceMembership() {
	for _, p := range w.running() {
		p.after(w.latency(5*time.Millisecond, w.weather.staleMembership), p.refreshMembership)
	}
}

func (p *process) refreshMembership() {
	var registered []placement.Node
	for _, n := range p.w.everyNode {
		if n.registration.Registration != 0 {
			registered = append(registered, n.registration)
		}
	}
	p.objects.Registered(registered)
}

// liveLease is the lease, or zero if its holder's registration is gone.
func (db *database) liveLease() placement.Lease {
	if db.lease.Holder == "" || db.w.byID[db.lease.Holder].registration.Registration != db.lease.Registration {
		return placement.Lease{}
	}
	return db.lease
}

// request does something to the store at some moment between now and the answer.
func (c placementClient) request(ctx context.Context, do func()) error {
	if err := c.sleep(ctx, c.w.within(time.Millisecond)); err != nil || !c.Healthy() {
		return errPlacement
	}
	do()
	return c.sleep(ctx, c.w.within(time.Millisecond))
}

func (c placementClient) Healthy() bool { return c.w.now >= c.placementCutUntil }

func (c placementClient) Refresh(ctx context.Context) error {
	return c.request(ctx, func() { c.after(0, c.refreshMembership) })
}

func (c placementClient) SetDraining(ctx context.Context, draining bool) error {
	return c.request(ctx, func() {
		c.registration.Draining = draining
		c.w.announceMembership()
	})
}

func (c placementClient) Holder(ctx context.Context, name string) (lease placement.Lease, err error) {
	err = c.request(ctx, func() { lease = c.w.database(name).liveLease() })
	return lease, err
}

func (c placementClient) Claim(ctx context.Context, name string, from placement.Lease) (lease placement.Lease, err error) {
	db := c.w.database(name)
	registered := false
	err = c.request(ctx, func() {
		// As in etcd, a lease hangs on its holder's registration.
		if registered = c.registration.Registration != 0; !registered {
			return
		}
		if lease = db.liveLease(); lease.Holder == "" || lease == from {
			c.reachIf(lease.Holder != "" && lease.Holder != c.id, leaseTakenEarly)
			c.logf("takes the lease of %s", name)
			lease = placement.Lease{Holder: c.id, Registration: c.registration.Registration, Revision: int64(c.w.nextSerial()), First: db.lease.Holder == ""}
			db.lease = lease
		}
	})
	if !registered {
		err = errPlacement
	}
	return lease, err
}

func (c placementClient) Free(ctx context.Context, name string, lease placement.Lease) error {
	return c.request(ctx, func() {
		if db := c.w.database(name); db.lease == lease {
			c.logf("frees the lease of %s", name)
			db.lease = placement.Lease{}
		}
	})
}

func (c placementClient) Forsake(ctx context.Context, name string, lease placement.Lease) error {
	return c.request(ctx, func() {
		if db := c.w.database(name); db.lease == lease {
			c.logf("forsakes the lease of %s", name)
			db.lease.Registration = -1
		}
	})
}

func (c placementClient) FreeDead(ctx context.Context, name string) error {
	return c.request(ctx, func() { c.w.database(name).lease = c.w.database(name).liveLease() })
}

func (c placementClient) Sweep(ctx context.Context) (dead []string, err error) {
	err = c.request(ctx, func() {
		for _, db := range c.w.databases {
			if db.lease != db.liveLease() {
				dead = append(dead, db.name)
			}
		}
	})
	return dead, err
}
