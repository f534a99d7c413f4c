package placement

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/coveydb/covey/internal/clock"
)

const (
	// heirPatience is how long each heir leaves to the one before it.
	heirPatience    = 3 * time.Second
	handOverTimeout = time.Minute
)

var errHandedOver = errors.New("another node has taken the seat")

func (w *steward) seating() seating { return seating{w.voters, w.store.Nodes()} }

func (w *steward) seatsAreMoving() bool { return len(w.seating().line()) > 0 }

func (w *steward) isNextInLine() bool {
	place := slices.IndexFunc(w.seating().line(), func(n Node) bool { return n.SeatAddr == w.address })
	if place < 0 {
		w.neededSince = time.Time{}
		return false
	}
	if w.neededSince.IsZero() {
		w.neededSince = time.Now()
	}
	return time.Since(w.neededSince) >= time.Duration(place)*heirPatience
}

// shedSurplus is the leader's, so that two members never each remove one. A leader of
// the first release does not, so under it a retired member does.
func (w *steward) shedSurplus(ctx context.Context) error {
	if len(w.voters) <= wantedVoters || !w.member.leads() && !w.store.Self().Retired {
		return nil
	}
	if err := w.store.Refresh(ctx); err != nil {
		return err
	}
	answers := w.surveyor.survey(ctx, w.others(w.voters))
	for _, answer := range answers {
		if answer.Leads {
			return nil
		}
	}
	dead := func(address string) bool { return address != w.address && answers[address].Token != w.token }
	surplus := w.seating().surplus(w.address, dead)
	// A newcomer that is still starting may not vote yet, and the others must be a quorum without it.
	if !dead(surplus) && slices.ContainsFunc(w.others(w.voters), func(address string) bool { return answers[address].Voters == nil }) {
		return errors.New("an etcd member is still catching up")
	}
	if surplus == w.address && w.member.leads() {
		if err := w.member.etcd.Server.TryTransferLeadershipOnShutdown(); err != nil {
			return fmt.Errorf("hand etcd's lead over: %w", err)
		}
	}
	return w.unseat(ctx, surplus)
}

// unseat may run on any goroutine.
func (w *steward) unseat(ctx context.Context, address string) error {
	list, err := ask(ctx, w.pool, func(ctx context.Context, etcd *clientv3.Client) (*clientv3.MemberListResponse, error) {
		return etcd.MemberList(ctx)
	})
	if err != nil {
		return err
	}
	for _, m := range list.Members {
		if addressOf(m.PeerURLs) == address {
			return w.remove(ctx, m)
		}
	}
	return nil
}

// voters returns the addresses of embedded etcd's voters, as this node last saw them.
func (s *Store) voters() []string {
	if s.steward == nil || s.steward.seen.Load() == nil {
		return nil
	}
	return *s.steward.seen.Load()
}

// SeatAddr is where this node runs an embedded etcd member, or could. It is empty if it cannot.
func (s *Store) SeatAddr() string {
	if s.steward == nil {
		return ""
	}
	return s.steward.address
}

func (s *Store) unseatIfDead(ctx context.Context, address string) error {
	if address == "" || !slices.Contains(s.voters(), address) || s.steward.surveyor.survey(ctx, []string{address})[address].Token != "" {
		return nil
	}
	return s.steward.unseat(ctx, address)
}

// Heirs lists the nodes that could take a seat of embedded etcd.
func (s *Store) Heirs() []Node { return seating{s.voters(), s.Nodes()}.heirs() }

// AwaitHandOver waits until a retired node's seat has gone to another, and the bucket says so. If
// there is no heir, it returns at once, and the node keeps the seat.
func (s *Store) AwaitHandOver(ctx context.Context, address string) (kept bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, handOverTimeout)
	defer cancel()
	for {
		health := s.Check(ctx)
		voters := health.addresses()
		switch seated := health.Seats(address); {
		case !health.Quorum:
		case !seated && s.rosterOmits(ctx, address):
			return false, nil
		case seated && len(voters) <= wantedVoters && len(seating{voters, s.Nodes()}.heirs()) == 0:
			return true, nil
		}
		if !clock.Sleep(ctx, clock.Real, unsettledInterval/2) {
			return true, fmt.Errorf("no node has taken its etcd seat in %v; the logs of the others say why", handOverTimeout)
		}
	}
}

// rosterOmits is also true if the bucket is down. The leader then writes the roster later.
func (s *Store) rosterOmits(ctx context.Context, address string) bool {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	r, err := readRoster(ctx, s.steward.Bucket)
	return err != nil || !slices.Contains(r.Voters, address)
}
