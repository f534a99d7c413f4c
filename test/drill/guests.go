package main

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/api/auth"
)

// Guests are clients whose tokens do not allow what they try, or will soon be revoked.
// Their calls are in the history of this object, so one that ran in spite of its refusal shows too.
const guestObject = "hot-2"

// The counts of guests.
const (
	guestsAdmitted   = "calls before a revocation"
	guestsTurnedAway = "calls that had to be refused, and were"
	tokensRevoked    = "tokens revoked"
)

// guest is one token, with every way to every node.
type guest struct {
	token string
	doors []door

	mu sync.Mutex
	// barred has, by node, why that must refuse the token.
	barred map[string]string
	// revoked is when the revocation was acknowledged.
	revoked time.Time
}

func (d *drill) newGuest(ctx context.Context, scope auth.Scope) (g *guest, err error) {
	g = &guest{barred: map[string]string{}}
	if g.token, err = auth.Mint(d.key, scope); err != nil {
		return nil, err
	}
	for _, h := range d.hosts {
		own, err := d.openDoors(ctx, h, g.token)
		if err != nil {
			return nil, err
		}
		context.AfterFunc(ctx, own.closeDoors)
		g.doors = append(g.doors, own.http, own.socket, door{own.driver, h.Name + " driver", h})
	}
	return g, nil
}

// bar says why a node must refuse the token from now on.
func (g *guest) bar(node, reason string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.barred[node] = reason
}

func (g *guest) barredAt(h *host) (reason string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.revoked.IsZero() && h.launched.Load().After(g.revoked) {
		return "the node has started since the revocation"
	}
	return g.barred[h.Name]
}

// knock is one call, through any door.
func (d *drill) knock(ctx context.Context, g *guest, kinds ...string) {
	door := g.doors[rand.N(len(g.doors))]
	op := &operation{Via: door.name, Object: guestObject, Kind: kinds[rand.N(len(kinds))], Guest: true, Barred: g.barredAt(door.host)}
	switch err := d.load.perform(ctx, door, op); {
	case err == nil:
		d.tally(d.report.guests, guestsAdmitted, 1)
	case op.Barred != "" && slices.Contains(refusalCodes, op.Code):
		d.tally(d.report.guests, guestsTurnedAway, 1)
	case op.Code == client.CodeUnauthorized:
		g.bar(door.host.Name, "the node has refused the token before")
	}
}

func (d *drill) startTrespassers(ctx, stop context.Context) error {
	if !d.profile.has(withTLS) {
		return nil
	}
	for reason, t := range map[string]struct {
		scope auth.Scope
		kinds []string
	}{
		"the token is for another object": {auth.Scope{Object: hotObjects[0]}, []string{opAppend, opTail}},
		"the token is for another prefix": {auth.Scope{Prefix: "cold-"}, []string{opAppend, opTail}},
		"the token is read-only":          {auth.Scope{Prefix: "hot-", ReadOnly: true}, []string{opAppend}},
	} {
		g, err := d.newGuest(ctx, t.scope)
		if err != nil {
			return err
		}
		for _, h := range d.hosts {
			g.bar(h.Name, reason)
		}
		d.repeat(ctx, stop, 600*time.Millisecond, func(ctx context.Context) { d.knock(ctx, g, t.kinds...) })
	}
	return nil
}

const (
	// guestStay is how long a token is used before its revocation is ordered, so that it is on open connections.
	guestStay = 4 * time.Second
	// maxGuests bounds the connections that stay open.
	maxGuests = 16
)

// startRevoking has one guest after another come and be revoked. Each keeps trying until the end.
func (d *drill) startRevoking(ctx, stop context.Context) {
	if !d.profile.has(withTLS) {
		return
	}
	d.load.running.Go(func() {
		for n := 0; n < maxGuests && stop.Err() == nil; n++ {
			// The expiry tells it from the others.
			scope := auth.Scope{Prefix: guestObject, Expires: time.Now().Add(30*24*time.Hour + time.Duration(n)*time.Second)}
			// A revocation by name goes by the clocks.
			if n%2 == 1 && !d.profile.has(withClocks) {
				scope.Prefix, scope.Object = "", guestObject
			}
			g, err := d.newGuest(ctx, scope)
			if err != nil {
				d.problem(drillFailed, "%v", err)
				return
			}
			knock := func(ctx context.Context) { d.knock(ctx, g, opAppend, opTail) }
			d.repeat(ctx, stop, 2*time.Second, knock)
			busy, leave := context.WithCancel(stop)
			for range 2 {
				d.repeat(ctx, busy, 200*time.Millisecond, knock)
			}
			for sleep(stop, guestStay); stop.Err() == nil && !d.revoke(ctx, g, scope); {
				sleep(stop, 500*time.Millisecond)
			}
			if !g.revoked.IsZero() {
				d.revokedGuests = append(d.revokedGuests, g)
			}
			sleep(stop, max(guestStay, d.duration/maxGuests))
			leave()
		}
	})
}

// revoke bars the token at the nodes that were live throughout, and are not named as pending. The others follow when they can.
func (d *drill) revoke(ctx context.Context, g *guest, scope auth.Scope) (acknowledged bool) {
	ctx, cancel := context.WithTimeout(ctx, d.load.patience)
	defer cancel()
	h := d.anyHost()
	admin := h.driver.Admin()
	before, _ := admin.Nodes(ctx, client.NodesOptions{})
	order, subject := admin.RevokeToken, g.token
	if scope.Object != "" {
		order, subject = admin.RevokeObjectTokens, scope.Object
	}
	revoked, err := order(ctx, subject)
	d.note("revocation through %s: pending on %v, %v", h.Name, revoked.Pending, err)
	if d.checkOrder("revoke", err); err != nil {
		return false
	}
	g.mu.Lock()
	g.revoked = time.Now()
	g.mu.Unlock()
	d.tally(d.report.guests, tokensRevoked, 1)
	after, _ := admin.Nodes(ctx, client.NodesOptions{})
	for _, node := range confirmers(before, after, revoked.Pending) {
		g.bar(node, "the node has confirmed the revocation")
	}
	return true
}

func confirmers(before, after []client.NodeInfo, pending []string) (names []string) {
	for _, n := range before {
		stayed := slices.ContainsFunc(after, func(o client.NodeInfo) bool { return o.ID == n.ID && o.Started.Equal(n.Started) && o.Reachable })
		if stayed && n.Reachable && !slices.Contains(pending, n.Name) {
			names = append(names, n.Name)
		}
	}
	return names
}

// checkRevocations waits until every node of the healed cluster refuses every revoked token.
func (d *drill) checkRevocations(ctx context.Context) {
	admitting := map[door]bool{}
	for _, g := range d.revokedGuests {
		for _, door := range g.doors {
			admitting[door] = true
		}
	}
	err := persist(ctx, "see every revoked token refused", func(ctx context.Context) (last error) {
		maps.DeleteFunc(admitting, func(door door, _ bool) bool {
			_, err := door.exec(ctx, &operation{Object: guestObject}, selectTail)
			if client.ErrorCode(err) == client.CodeUnauthorized {
				return true
			}
			last = fmt.Errorf("%s gives the error %q", door.name, fmt.Sprint(err))
			return false
		})
		return last
	})
	if err != nil {
		d.problem(notRefused, "%v", err)
	}
}

// refusalCodes are those that a guest may get for its token.
var refusalCodes = []string{client.CodeUnauthorized, client.CodeForbidden}

// checkGuests needs no more than each operation by itself, and the final logs for the writes that got no answer.
func (p problems) checkGuests(operations []*operation, final state) {
	written := map[int64]bool{}
	for _, row := range final.Log {
		written[row[1]] = true
	}
	for _, op := range operations {
		if op.Barred != "" && (op.Outcome == done || op.Kind == opAppend && written[op.Value]) {
			p.add(notRefused, "%v", op)
		}
	}
}
